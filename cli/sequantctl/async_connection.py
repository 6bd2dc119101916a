"""The daemon, for the commands that are servers themselves."""

from collections.abc import AsyncGenerator
from functools import partial

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from sequantctl.connection import Client, NoDaemon, R, decode, nobody_listens
from sequantd import protocol as p
from sequantd.model import codec

MAX_REPLY_BYTES = 1 << 28


async def ask(request: p.Request, kind: type[R]) -> R:
    return await anyio.to_thread.run_sync(partial(Client().ask, request, kind), abandon_on_cancel=True)


async def follow(request: p.TailRequest) -> AsyncGenerator[p.EventsReply, None]:
    """Not in a thread, which would stay blocked after its listener has left. It ends by raising `NoDaemon`."""
    places = Client().paths
    try:
        with places.socket_address() as address:
            stream = await anyio.connect_unix(address)
    except OSError as error:
        raise nobody_listens(places, error) from error
    async with stream:
        lines = BufferedByteReceiveStream(stream)
        try:
            await stream.send(codec.encode(request) + b"\n")
            while True:
                yield decode(await lines.receive_until(b"\n", MAX_REPLY_BYTES), p.EventsReply)
        except (anyio.IncompleteRead, anyio.BrokenResourceError) as error:
            raise NoDaemon("the daemon has stopped") from error
