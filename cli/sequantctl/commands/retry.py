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
        Option("--from", metavar="STEP", help="Redo this step and those after it: a phase, `setup` or `checks`."),
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Start over from the base branch. The old work is saved under a git ref.")
    ] = False,
    message: arguments.Message = None,
    wait: arguments.Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Retry from the failed step.

    Resets the iteration limit, and reloads the settings and the issue. Flags from the last run are kept, unless you
    pass new ones.
    """
    start = None
    if step is not None:
        start = step.strip().lower()
        if fresh or start in (FRESH, ""):
            raise UserError("--from needs a step, and cannot be combined with --fresh", "Use --from STEP or --fresh.")
    elif fresh:
        start = FRESH
    request = p.RetryRequest(tuple(issues), arguments.cwd(), flags, start, message, protocol=p.PROTOCOL)
    submit(request, wait=wait, events="none", as_json=as_json)
