"""`pause`: let no more phases start."""

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, issues_reply
from sequantd.model import events as ev
from sequantd.scheduler.daemon_state import DAEMON


async def pause(request: p.PauseRequest, daemon: Daemon, send: Send) -> None:
    """Pause the queue, and reply with the issues that are still at work."""
    log = daemon.log
    if not log.daemon_state.paused:
        log.append(DAEMON, ev.QueuePaused())
    working = [entry.ref for entry in log.queue() if entry.started and not entry.wait and not entry.ref.purpose]
    await send(issues_reply(daemon, log.views(working)))
