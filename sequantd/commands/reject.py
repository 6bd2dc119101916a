"""`reject`: cancel an issue that waits for approval, and keep its work."""

from sequantd import protocol as p
from sequantd.admission.directives import checked_message, new_directive
from sequantd.admission.refusals import raise_if_refused
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, issues_reply
from sequantd.model import events as ev
from sequantd.workflow import command_rules
from sequantd.workflow.approvals import check_shown


async def reject(request: p.RejectRequest, daemon: Daemon, send: Send) -> None:
    """Log the rejection. Its message waits for the issue's next run, if there is one."""
    ref = await daemon.projects.one(request.issue, request.cwd)
    state = daemon.log.known(ref)
    raise_if_refused(check_shown(state, request.shown))
    raise_if_refused(command_rules.check("reject", state))
    events: list[ev.Event] = [ev.CancelRequested(rejects=state.next_approval)]
    if request.message is not None:
        events.append(new_directive(state, checked_message(request.message), None))
    daemon.log.append(ref, *events)
    await send(issues_reply(daemon, daemon.log.views([ref]), [ref]))
