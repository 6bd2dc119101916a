"""Serving connections, and copying bytes between them, with a bound on their number and on their idle time."""

import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

logger = logging.getLogger(__name__)

CHUNK_BYTES = 256 << 10
MAX_CONNECTIONS = 256  # of one listener. Further ones wait their turn
IDLE_SECONDS = 900  # a model may think for ten minutes before it answers
ACCEPT_RETRY_SECONDS = 1
DISCONNECTED = (trio.BrokenResourceError, trio.ClosedResourceError, ssl.SSLError)


async def serve(
    listener: trio.abc.Listener[trio.SocketStream],
    handle: Callable[[trio.SocketStream], Awaitable[None]],
    places: trio.Semaphore | None = None,
) -> None:
    """Handle each connection until cancelled, or until the listener is closed. Listeners can share their `places`."""
    free = places or trio.Semaphore(MAX_CONNECTIONS)

    async def run(client: trio.SocketStream) -> None:
        try:
            async with client:
                await handle(client)
        except* DISCONNECTED:
            pass
        except* Exception:
            logger.exception("a sandbox's connection failed on a bug in sequantd")
        finally:
            free.release()

    async with listener, trio.open_nursery() as nursery:
        while True:
            try:
                client = await _accept(listener)
            except trio.ClosedResourceError:
                return
            try:
                await free.acquire()
            except trio.Cancelled:
                await trio.aclose_forcefully(client)
                raise
            nursery.start_soon(run, client)


async def _accept(listener: trio.abc.Listener[trio.SocketStream]) -> trio.SocketStream:
    while True:
        try:
            return await listener.accept()
        except OSError as error:  # such as too many open files
            logger.warning("a sandbox's connection cannot be accepted for now: %s", error)
        await trio.sleep(ACCEPT_RETRY_SECONDS)


class IdleTimer:
    """A cancel scope that expires when nothing has happened for a while."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.scope = trio.move_on_after(seconds)

    def restart(self) -> None:
        self.scope.deadline = trio.current_time() + self._seconds


async def splice(one: trio.abc.Stream, other: trio.abc.Stream, idle_seconds: float = IDLE_SECONDS) -> None:
    """Copy bytes both ways, until both sides have finished, or neither has sent any for `idle_seconds`."""
    idle = IdleTimer(idle_seconds)

    async def copy(source: trio.abc.Stream, target: trio.abc.Stream) -> None:
        # If the target is gone, what it sent before that still has to be copied the other way.
        with suppress(*DISCONNECTED):
            while True:
                data = await receive(source)
                if not data:
                    break
                idle.restart()
                await target.send_all(data)
            if isinstance(target, trio.abc.HalfCloseableStream):
                await target.send_eof()
            else:
                idle.scope.cancel()  # TLS cannot end just one direction

    async def receive(source: trio.abc.Stream) -> bytes | bytearray:
        try:
            return await source.receive_some(CHUNK_BYTES)
        except DISCONNECTED:
            idle.scope.cancel()  # so that the other side learns of it
            raise

    with idle.scope:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(copy, one, other)
            nursery.start_soon(copy, other, one)
