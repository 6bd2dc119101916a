"""An asynchronous connection to the daemon, for the dashboard and the MCP server."""

import time
from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from sequantctl.connection import Client, NoDaemon, R, decode, no_daemon_error
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model import codec

MAX_REPLY_BYTES = 1 << 28
T = TypeVar("T")


async def ask(request: p.Request, kind: type[R], seconds: float | None = None) -> R:
    """Send a request, and return its first reply. Raise a `UserError` if that takes more than `seconds`."""
    return await call(lambda client: client.ask(request, kind), seconds)


async def call(use: Callable[[Client], T], seconds: float | None = None) -> T:
    """Use a blocking client in a thread, which ends after `seconds` even if the daemon hangs."""
    client = Client()
    if seconds is not None:
        client.deadline = time.monotonic() + seconds
    try:
        return await anyio.to_thread.run_sync(use, client, abandon_on_cancel=True)
    except TimeoutError:
        message = f"the daemon has not answered for {seconds:g} seconds"
        raise UserError(
            message, "If that lasts, end its process, and run `sequantctl service start`.", "timeout"
        ) from None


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
