"""Listening on the Unix socket, which takes one JSON request a line. No request can take the daemon down."""

import logging
import os
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
import msgspec
import trio
from anyio.abc import ByteReceiveStream
from anyio.streams.buffered import BufferedByteReceiveStream

from sequantd.background import background_task
from sequantd.commands.reply import Send
from sequantd.errors import LogDamaged, UserError
from sequantd.model import codec
from sequantd.paths import Paths
from sequantd.protocol import (
    MAX_REQUEST_BYTES,
    PROTOCOL,
    AnyRequest,
    BacktestRequest,
    CheckRequest,
    DrainRequest,
    ErrorReply,
    MergeCheckRequest,
    Reply,
    TailRequest,
    TriageRequest,
)

logger = logging.getLogger(__name__)

Handler = Callable[[AnyRequest, Send], Awaitable[None]]
IN_EVERY_PROTOCOL = ("ping", "drain", "stop")  # so that a client of any version can replace this daemon
OVER_THE_LIMIT = MAX_REQUEST_BYTES + 1
MALFORMED_REMEDY = "Send one JSON object a line, as in docs/reference/protocol.md."


class Header(msgspec.Struct):
    """The fields that a request has in every version of the protocol."""

    protocol: int
    type: str = ""


async def serve(paths: Paths, handle: Handler, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
    """Answer clients until cancelled."""

    async def connection(stream: trio.SocketStream) -> None:
        with suppress(trio.BrokenResourceError):  # the client left
            await _serve_client(stream, handle)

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


async def _serve_client(stream: trio.SocketStream, handle: Handler) -> None:
    """Answer one connection's requests in turn."""

    async def send(reply: Reply) -> None:
        await stream.send_all(codec.encode(reply) + b"\n")

    _, uid, _ = struct.unpack("3i", stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if uid != os.geteuid():
        await send(ErrorReply("invalid", "this daemon belongs to another user", "Start one of your own."))
        return

    reader = BufferedByteReceiveStream(_AnyioStream(stream))
    while True:
        line = await _read_line(reader)
        if line is None:
            return
        if not line.strip():
            continue
        try:
            request = _decode(line)
            if _ends_on_hangup(request):
                async with background_task(partial(_until_hangup, stream), ends_block=True):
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
            message = f"sequantd hit an internal error: {error!r}"
            await send(ErrorReply("failed", message, "Report it with the traceback in the daemon's journal."))


def _ends_on_hangup(request: AnyRequest) -> bool:
    """Return whether the request is cancelled when its client leaves. It is then the connection's last."""
    if isinstance(request, TailRequest):
        return request.follow
    return isinstance(request, DrainRequest | CheckRequest | MergeCheckRequest | TriageRequest | BacktestRequest)


async def _until_hangup(stream: trio.SocketStream) -> None:
    """Wait until the client leaves. Otherwise that would be noticed only at the next reply, if one ever came."""
    with suppress(trio.BrokenResourceError):
        while await stream.receive_some():
            pass


class _AnyioStream(ByteReceiveStream):
    """A trio stream with the interface that anyio's buffered reader wants."""

    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._stream = stream

    async def receive(self, max_bytes: int = 65536) -> bytes:
        data = await self._stream.receive_some(max_bytes)
        if not data:
            raise anyio.EndOfStream
        return bytes(data)

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _read_line(reader: BufferedByteReceiveStream) -> bytes | None:
    """Return the next line, or None at the end of the stream. The last line needs no newline.

    Of a line that is too long, only enough to be over the limit is kept, so that it cannot fill the memory.
    """
    try:
        return await reader.receive_until(b"\n", OVER_THE_LIMIT)
    except anyio.DelimiterNotFound:
        start = await reader.receive_exactly(OVER_THE_LIMIT)
        await _skip_line(reader)
        return start
    except anyio.IncompleteRead:
        if not reader.buffer:
            return None
        return await reader.receive_exactly(len(reader.buffer))


async def _skip_line(reader: BufferedByteReceiveStream) -> None:
    """Drop all up to the next newline, or to the end of the stream."""
    while True:
        try:
            await reader.receive_until(b"\n", OVER_THE_LIMIT)
            return
        except anyio.DelimiterNotFound:
            await reader.receive_exactly(OVER_THE_LIMIT)
        except anyio.IncompleteRead:
            await reader.receive_exactly(len(reader.buffer))
            return


def _decode(line: bytes) -> AnyRequest:
    if len(line) > MAX_REQUEST_BYTES:
        raise UserError("the request is larger than 1 MiB", "Send less at once.")
    try:
        header = msgspec.json.decode(line, type=Header)
        if header.protocol != PROTOCOL and header.type not in IN_EVERY_PROTOCOL:
            raise UserError(
                f"the request is in protocol {header.protocol}, and this daemon speaks {PROTOCOL}",
                "After an upgrade, run `sequantctl service restart`.",
            )
        request: AnyRequest = msgspec.json.decode(line, type=AnyRequest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"malformed request: {error}", MALFORMED_REMEDY) from error
    return request
