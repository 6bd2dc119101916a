"""`cancel`: stop issues, and reply once they have stopped."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.cancel import cancel as cancel_runs
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, issues_reply
from sequantd.workflow import command_rules


async def cancel(request: p.CancelRequest, daemon: Daemon, send: Send) -> None:
    log = daemon.log
    refs = await daemon.projects.logged_streams(request.issues, Path(request.cwd))
    answers = [command_rules.check("cancel", log.known(ref)) for ref in refs]
    notes = [answer.note for answer in answers if isinstance(answer, command_rules.Skip)]
    stopped = await cancel_runs(log, refs)
    await send(issues_reply(daemon, log.views(refs), stopped, notes))
