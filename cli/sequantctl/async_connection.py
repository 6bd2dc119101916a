"""An asynchronous connection to the daemon, for the dashboard and the MCP server."""

from collections.abc import AsyncGenerator
from functools import partial

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from sequantctl.connection import Client, NoDaemon, R, decode, no_daemon_error
from sequantd import protocol as p
from sequantd.model import codec

MAX_REPLY_BYTES = 1 << 28


async def ask(request: p.Request, kind: type[R]) -> R:
    """Send a request, and return its first reply."""
    return await anyio.to_thread.run_sync(partial(Client().ask, request, kind), abandon_on_cancel=True)


async def follow(request: p.TailRequest) -> AsyncGenerator[p.EventsReply, None]:
    """Yield events as they come, until the daemon stops, which raises `NoDaemon`.

    This uses no thread, because one would stay blocked after the caller has left.
    """
    paths = Client().paths
    try:
        with paths.socket_address() as address:
            stream = await anyio.connect_unix(address)
    except OSError as error:
        raise no_daemon_error(paths, error) from error
    async with stream:
        lines = BufferedByteReceiveStream(stream)
        try:
            await stream.send(codec.encode(request) + b"\n")
            while True:
                yield decode(await lines.receive_until(b"\n", MAX_REPLY_BYTES), p.EventsReply)
        except (anyio.IncompleteRead, anyio.BrokenResourceError) as error:
            raise NoDaemon("the daemon has stopped") from error
