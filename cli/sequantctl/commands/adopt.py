"""`sequantctl adopt`: look after a pull request that a person opened."""

from typing import Annotated

from typer import Argument

from sequantctl import arguments
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import submit
from sequantd import protocol as p
from sequantd.model.options import Flags


@takes_run_flags
def adopt(
    pull: Annotated[str, Argument(metavar="PR", help="The pull request's number or URL.", show_default=False)],
    flags: Flags,
    wait: arguments.Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Look after a person's pull request: its checks, CI, reviews and conflicts. It only adds commits."""
    submit(p.AdoptRequest(pull, arguments.cwd(), flags, protocol=p.PROTOCOL), wait=wait, events="none", as_json=as_json)
