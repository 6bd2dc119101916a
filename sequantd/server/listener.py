"""The socket: who may connect, lines in, lines out. No request can take the daemon down."""

import logging
import os
import socket
import struct
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

import msgspec
import trio

from sequantd.commands.reply import Send
from sequantd.errors import LogDamaged, UserError
from sequantd.model import codec
from sequantd.paths import Paths
from sequantd.protocol import (
    MAX_REQUEST_BYTES,
    PROTOCOL,
    AnyRequest,
    CheckRequest,
    DrainRequest,
    ErrorReply,
    MergeCheckRequest,
    Reply,
    TailRequest,
)
from sequantd.tasks import background_task

logger = logging.getLogger(__name__)

Handler = Callable[[AnyRequest, Send], Awaitable[None]]
TIMELESS = ("ping", "drain", "stop")  # so that a client of any version can replace this daemon
SEE_DOCS = "Send one JSON object a line, as in docs/protocol.md."


class Versioned(msgspec.Struct):
    protocol: int
    type: str = ""


async def serve(paths: Paths, handle: Handler, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
    async def connection(stream: trio.SocketStream) -> None:
        with suppress(trio.BrokenResourceError):  # the client left
            await _converse(stream, handle)

    paths.socket.unlink(missing_ok=True)  # a dead daemon's: we hold the lock
    with trio.socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as listening:
        with paths.socket_address() as address:
            await listening.bind(address)
        paths.socket.chmod(0o600)
        listening.listen(128)
        task_status.started()
        try:
            await trio.serve_listeners(connection, [trio.SocketListener(listening)])
        finally:
            paths.socket.unlink(missing_ok=True)


async def _converse(stream: trio.SocketStream, handle: Handler) -> None:
    async def send(reply: Reply) -> None:
        await stream.send_all(codec.encode(reply) + b"\n")

    _, uid, _ = struct.unpack("3i", stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if uid != os.geteuid():
        await send(ErrorReply("invalid", "this daemon belongs to another user", "Start one of your own."))
        return
    async with aclosing(_lines(stream)) as lines:
        async for line in lines:
            try:
                request = _decode(line)
                if isinstance(request, DrainRequest | CheckRequest | MergeCheckRequest) or (
                    isinstance(request, TailRequest) and request.follow
                ):
                    async with background_task(partial(_hangup, stream), ends_block=True):
                        await handle(request, send)
                    return
                await handle(request, send)
            except trio.BrokenResourceError:
                raise
            except UserError as refusal:
                await send(ErrorReply(refusal.code, refusal.message, refusal.remedy))
                if isinstance(refusal, LogDamaged):
                    raise  # nothing more may be written to it
            except Exception as error:
                logger.exception("a request failed on a bug in sequantd")
                message = f"the daemon ran into a fault of its own: {error!r}"
                await send(ErrorReply("failed", message, "Report it with the traceback in the daemon's journal."))


async def _hangup(stream: trio.SocketStream) -> None:
    """Without this, a follower that has left would be noticed only at the next event, if one ever came."""
    with suppress(trio.BrokenResourceError):
        while await stream.receive_some():
            pass


async def _lines(stream: trio.SocketStream) -> AsyncGenerator[bytes, None]:
    """A line that is too long is given cut short, though still over the limit, so memory stays bounded."""
    pending = b""
    async for data in stream:
        *complete, pending = (pending + data).split(b"\n")
        pending = pending[: MAX_REQUEST_BYTES + 1]
        for line in complete:
            if line.strip():
                yield line
    if pending.strip():
        yield pending


def _decode(line: bytes) -> AnyRequest:
    if len(line) > MAX_REQUEST_BYTES:
        raise UserError("the request is larger than 1 MiB", "Send less at once.")
    try:
        head = msgspec.json.decode(line, type=Versioned)
        if head.protocol != PROTOCOL and head.type not in TIMELESS:
            raise UserError(
                f"the request is in protocol {head.protocol}, and this daemon speaks {PROTOCOL}",
                "After an upgrade, run `sequantctl service restart`.",
            )
        request: AnyRequest = msgspec.json.decode(line, type=AnyRequest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"malformed request: {error}", SEE_DOCS) from error
    return request
