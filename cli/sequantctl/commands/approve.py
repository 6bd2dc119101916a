"""`sequantctl approve`: let a run past an approval point."""

from sequantctl import arguments
from sequantctl.submission import submit
from sequantd import protocol as p


def approve(
    issues: arguments.Issues,
    message: arguments.Message = None,
    plan: arguments.ShownPlan = None,
    commit: arguments.ShownCommit = None,
    wait: arguments.Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Approve a waiting plan or change.

    An issue waits for this if it was queued with --approve. To ask for changes instead, use `prompt`.
    """
    shown = arguments.shown(plan, commit)
    request = p.ApproveRequest(tuple(issues), arguments.cwd(), shown, message, protocol=p.PROTOCOL)
    submit(request, wait=wait, events="none", as_json=as_json)
