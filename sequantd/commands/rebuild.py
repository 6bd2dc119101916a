"""`rebuild`: recompute the projections from the events."""

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send


async def rebuild(request: p.RebuildRequest, daemon: Daemon, send: Send) -> None:
    issues = await daemon.log.rebuild_in_steps()
    await send(p.RebuiltReply(events=daemon.log.seq, issues=issues))
