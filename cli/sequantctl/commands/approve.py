"""`sequantctl approve`: let a run past an approval point."""

from sequantctl import arguments
from sequantctl.submission import submit
from sequantd import protocol as p


def approve(
    issues: arguments.Issues,
    wait: arguments.Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Let an issue past the point where `--approve` stopped it."""
    request = p.ApproveRequest(tuple(issues), arguments.cwd(), protocol=p.PROTOCOL)
    submit(request, wait=wait, events="none", as_json=as_json)
