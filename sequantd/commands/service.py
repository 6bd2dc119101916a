"""`service`: the requests with which a client finds, drains and stops the daemon."""

import os

import trio

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send


async def ping(request: p.PingRequest, daemon: Daemon, send: Send) -> None:
    await send(p.DaemonReply(os.getpid()))


async def drain(request: p.DrainRequest, daemon: Daemon, send: Send) -> None:
    """Reply once the daemon is drained, and keep it so until the client hangs up."""
    async with daemon.runtime.drain.drained():
        await send(p.DaemonReply(os.getpid()))
        await trio.sleep_forever()


async def stop(request: p.StopRequest, daemon: Daemon, send: Send) -> None:
    await send(p.DaemonReply(os.getpid()))
    daemon.stop()
