from typing import Annotated, get_args

from typer import Option

from sequantctl import arguments
from sequantctl.commands.enqueue import Wait
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import submit
from sequantd import protocol as p
from sequantd.errors import Refusal
from sequantd.workflow.options import Flags, Start

STEPS: dict[str, Start] = {name: name for name in get_args(Start) if name != "fresh"}


@takes_run_flags
def retry(
    issues: arguments.Issues,
    flags: Flags,
    step: Annotated[
        str | None, Option("--from", metavar="PHASE", help=f"Go back to one of {', '.join(STEPS)}, keeping the files.")
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Start over from the base, keeping the old work under a backup ref.")
    ] = False,
    wait: Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Go on from the step that stopped. It has fresh bounds, and the present settings and issue text."""
    if step is not None and fresh:
        raise Refusal("--from keeps the work, and --fresh does not", "Give one of them.")
    if step is not None and step.lower() not in STEPS:
        raise Refusal(f"--from cannot be {step!r}", f"Choose from {', '.join(STEPS)}.")
    start: Start | None = "fresh" if fresh else STEPS[step.lower()] if step else None
    request = p.RetryRequest(tuple(issues), arguments.here(), flags, start, protocol=p.PROTOCOL)
    submit(request, wait=wait, events="none", as_json=as_json)
