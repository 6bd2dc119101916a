from sequantctl import arguments
from sequantctl.commands.enqueue import Wait
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import submit
from sequantd import protocol as p
from sequantd.workflow.options import Flags


@takes_run_flags
def retry(
    issues: arguments.Issues,
    flags: Flags,
    wait: Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Go on from the step that stopped. It has fresh bounds, and the present settings and issue text."""
    request = p.RetryRequest(tuple(issues), arguments.here(), flags, protocol=p.PROTOCOL)
    submit(request, wait=wait, events="none", as_json=as_json)
