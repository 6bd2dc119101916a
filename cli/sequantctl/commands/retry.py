"""`sequantctl retry`: start a new run where the last one stopped."""

from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import submit
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model.options import FRESH, Flags


@takes_run_flags
def retry(
    issues: arguments.Issues,
    flags: Flags,
    step: Annotated[
        str | None,
        Option("--from", metavar="PHASE", help="Go back to a phase, `setup` or `checks`, keeping the files."),
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Start over from the base, keeping the old work under a backup ref.")
    ] = False,
    wait: arguments.Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Go on from the step that stopped. It has fresh limits, and the present settings and issue text."""
    start = None
    if step is not None:
        start = step.strip().lower()
        if fresh or start in (FRESH, ""):
            raise UserError("--from takes a step and keeps the work, and --fresh does neither", "Give one of them.")
    elif fresh:
        start = FRESH
    request = p.RetryRequest(tuple(issues), arguments.cwd(), flags, start, protocol=p.PROTOCOL)
    submit(request, wait=wait, events="none", as_json=as_json)
