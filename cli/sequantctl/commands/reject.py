"""`sequantctl reject`: turn down a plan or a change that waits for approval."""

from sequantctl import arguments, lifecycle
from sequantctl.render.console import print_stdout
from sequantctl.render.status import print_issues_json
from sequantd import protocol as p


def reject(
    issue: arguments.Issue,
    message: arguments.Message = None,
    plan: arguments.ShownPlan = None,
    commit: arguments.ShownCommit = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Reject a waiting plan or change, and stop.

    The issue is cancelled, and its files are kept. If you retry it later, the agent gets your message.
    """
    request = p.RejectRequest(issue, arguments.cwd(), arguments.shown(plan, commit), message, protocol=p.PROTOCOL)
    reply = lifecycle.started_client().ask(request, p.IssuesReply)
    if as_json:
        print_issues_json(reply)
        return
    (view,) = reply.issues
    print_stdout(f"{view.ref.short_name} is cancelled, and its files are kept. To continue: {view.next}")
