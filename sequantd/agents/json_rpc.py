"""Talks JSON-RPC with an agent, one message to a line on its stdin and stdout. Codex and ACP agents both do that."""

import itertools
import json
import math
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import trio

from sequantd.background import background_nursery
from sequantd.errors import StepError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.text import clip

METHOD_NOT_FOUND = -32601
MAX_LINE_BYTES = 256 << 20  # one edit of a large file carries the whole file
OUTPUT_LINES = 50
OUTPUT_LINE_CHARACTERS = 2000
LAST_WORDS_SECONDS = 2  # for a program that has closed stdout to finish its stderr

Json = dict[str, Any]


class RpcError(Exception):
    """The answer to a request is an error."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data


class ProgramEndedError(Exception):
    """The program ended while it was still needed."""

    def __init__(self, output: str) -> None:
        super().__init__(output)
        self.output = output  # the last of what it printed apart from its messages


class Handler(Protocol):
    """Receives what the agent sends unasked. An error that it raises ends the connection, apart from `RpcError`."""

    def on_notification(self, method: str, params: Json) -> None:
        """Take a notification. They arrive in order, and before any answer that was sent after them."""

    async def on_request(self, method: str, params: Json) -> Json:
        """Return the result of a request, or raise `RpcError`."""


class Connection:
    """Our end of the exchange with one running program. `connected` makes one."""

    def __init__(self, process: trio.Process) -> None:
        self._process = process
        self._ids = itertools.count(1)
        self._waiting: dict[int, trio.MemorySendChannel[Json]] = {}  # for an answer, by the request's id
        self._to_send, self._unsent = trio.open_memory_channel[bytes](math.inf)
        self._output: deque[str] = deque(maxlen=OUTPUT_LINES)
        self._stderr_closed = trio.Event()

    @property
    def output(self) -> str:
        """The last lines that the program has printed apart from its messages."""
        return "\n".join(self._output)

    async def request(self, method: str, params: Json) -> Json:
        """Send a request and return its result, or raise `RpcError`."""
        request_id = next(self._ids)
        self._waiting[request_id], answers = trio.open_memory_channel[Json](1)
        try:
            self._send({"id": request_id, "method": method, "params": params})
            answer = await answers.receive()
        finally:
            self._waiting.pop(request_id, None)
        error = answer.get("error")
        if error and not isinstance(error, dict):
            raise RpcError(0, str(error))
        if error:
            raise RpcError(error.get("code", 0), str(error.get("message", "")), error.get("data"))
        return answer.get("result") or {}

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    def _send(self, message: Json) -> None:
        text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        self._to_send.send_nowait(text.encode(errors="replace") + b"\n")

    async def write_messages(self) -> None:
        assert self._process.stdin
        with suppress(trio.BrokenResourceError):  # it has ended, which the reading task reports with the cause
            async for data in self._unsent:
                await self._process.stdin.send_all(data)

    async def read_stderr(self) -> None:
        assert self._process.stderr
        async for line in _Lines(self._process.stderr):
            self._keep(line)
        self._stderr_closed.set()

    async def read_messages(self, handler: Handler, nursery: trio.Nursery) -> None:
        """Hand on each message, and raise `ProgramEndedError` after the last."""
        assert self._process.stdout
        async for line in _Lines(self._process.stdout):
            message = _message_in(line)
            if message is None:
                self._keep(line)  # a wrapper's banner, say
            elif "method" not in message:
                waiting = self._waiting.pop(message["id"], None)
                if waiting:
                    waiting.send_nowait(message)
            elif "id" in message:
                nursery.start_soon(self._answer, handler, message)
            else:
                handler.on_notification(message["method"], message.get("params") or {})
        with trio.move_on_after(LAST_WORDS_SECONDS):
            await self._stderr_closed.wait()
        raise ProgramEndedError(self.output)

    async def _answer(self, handler: Handler, request: Json) -> None:
        try:
            result = await handler.on_request(request["method"], request.get("params") or {})
        except RpcError as error:
            self._send({"id": request["id"], "error": {"code": error.code, "message": error.message}})
        else:
            self._send({"id": request["id"], "result": result})

    def _keep(self, line: bytes) -> None:
        if line.strip():
            self._output.append(clip(line.decode(errors="replace").rstrip(), OUTPUT_LINE_CHARACTERS))


@asynccontextmanager
async def connected(
    command: Sequence[str], cwd: Path, environment: Environment, handler: Handler, *, pinned: Mapping[str, str | None]
) -> AsyncIterator[Connection]:
    """Start a program and yield the connection to it. Leaving the block ends the program.

    If it ends sooner, the block is cancelled and `ProgramEndedError` is raised. `pinned` is as for `runner.stream`.
    """
    async with runner.dialogue(command, cwd, environment, pinned=pinned) as process, background_nursery() as nursery:
        connection = Connection(process)
        nursery.start_soon(connection.write_messages)
        nursery.start_soon(connection.read_stderr)
        nursery.start_soon(connection.read_messages, handler, nursery)
        yield connection


def _message_in(line: bytes) -> Json | None:
    """Return the request, notification or answer that a line holds, if it holds one."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(message, dict):
        return None
    if "method" in message or isinstance(message.get("id"), int):
        return message
    return None


class _Lines:
    """The lines of a stream. Unlike an async generator, it needs no closing when its reader is cancelled."""

    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._stream = stream
        self._whole: deque[bytes] = deque()
        self._partial = bytearray()

    def __aiter__(self) -> "_Lines":
        return self

    async def __anext__(self) -> bytes:
        while not self._whole:
            chunk = await self._stream.receive_some()
            if not chunk and not self._partial:
                raise StopAsyncIteration
            self._partial += chunk or b"\n"
            if b"\n" in chunk or not chunk:
                *whole, rest = bytes(self._partial).split(b"\n")
                self._whole.extend(whole)
                self._partial = bytearray(rest)
            if len(self._partial) > MAX_LINE_BYTES:
                raise StepError("unknown", f"The agent sent a line of over {MAX_LINE_BYTES >> 20} MB.")
        return self._whole.popleft()
