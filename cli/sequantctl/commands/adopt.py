"""`sequantctl adopt`: look after a pull request that a person opened."""

from functools import partial
from typing import Annotated

from typer import Argument

from sequantctl import arguments
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import submit
from sequantd import protocol as p
from sequantd.model.options import Flags

# The pull request is open already, with its base and its change.
OWN_HELP: dict[str, str | None] = {
    **dict.fromkeys(("base", "pr", "draft", "testgen", "ignore_dependencies")),
    "approve": "Pass `publish` to wait for your approval before each push.",
    "phases": "Run exactly these reviewing phases. Default: qa.",
    "rebase": "Merge the base branch in when there is a conflict. Default: on.",
    "security_review": "Also review it for security problems. Default: off.",
}


@partial(takes_run_flags, own_help=OWN_HELP)
def adopt(
    pull: Annotated[str, Argument(metavar="PR", help="The pull request's number or URL.", show_default=False)],
    flags: Flags,
    wait: arguments.Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Take care of an existing pull request.

    Checks and reviews it, then fixes failed CI, review comments and conflicts. Only adds commits.
    """
    submit(p.AdoptRequest(pull, arguments.cwd(), flags, protocol=p.PROTOCOL), wait=wait, events="none", as_json=as_json)
