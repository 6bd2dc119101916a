"""`stats`: figures about past runs."""

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send


async def stats(request: p.StatsRequest, daemon: Daemon, send: Send) -> None:
    await send(await daemon.log.compute_stats(request))
