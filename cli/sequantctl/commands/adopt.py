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
NOT_FOR_ADOPT = ("base", "pr", "draft", "testgen", "ignore_dependencies")


@partial(takes_run_flags, hidden=NOT_FOR_ADOPT)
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
