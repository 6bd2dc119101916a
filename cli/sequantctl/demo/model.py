"""A scripted stand-in for the Messages API, on loopback. The demo and the tests both use it."""

import contextlib
import itertools
import json
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

HEADING = re.compile(r"^Phase: (?P<phase>\S+)\. Pass: (?P<iteration>\d+)\. Issue: (?P<issue>.+)$", re.M)
USAGE = {"input_tokens": 1000, "output_tokens": 100}


@dataclass(frozen=True)
class Call:
    """The model calls a tool."""

    tool: str
    input: dict[str, Any]


@dataclass(frozen=True)
class ApiError:
    """The API answers with an error."""

    status: int
    kind: str
    message: str
    headers: dict[str, str] = field(default_factory=dict)


Turn = Call | ApiError | str  # a string is plain text, which ends the agent's turn


@dataclass(frozen=True)
class Request:
    """What Claude Code sent, and what the daemon's prompt in it says of the phase."""

    body: dict[str, Any]
    session: str
    prompt: str
    phase: str
    iteration: int
    issue: str
    turn: int  # how many replies the model has given since that prompt

    @property
    def system(self) -> str:
        """The system prompt."""
        return "\n".join(_texts(self.body.get("system", "")))


Script = Callable[[Request], Sequence[Turn]]


def bash(command: str) -> Call:
    return Call("Bash", {"command": command})


def write(path: str, content: str) -> Call:
    return Call("Write", {"file_path": path, "content": content})


def report(**fields: Any) -> Call:
    return Call("StructuredOutput", fields)


class ScriptedModel(ThreadingHTTPServer):
    """An HTTP server that answers with the turns that a script gives for each phase.

    Which turn is next is read from the request, so sessions can interleave.
    """

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Request] = []
        self.other_requests: list[dict[str, Any]] = []  # the bodies of those that hold no phase's prompt
        self.other_reply: Turn = ApiError(404, "not_found_error", "This is no request of a phase.")
        self.usage = USAGE  # of every reply
        self.headers: dict[str, str] = {}  # for every successful reply
        self.ids = itertools.count(1)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point Claude Code here, and at nothing else."""
        return {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self.server_port}",
            "ANTHROPIC_API_KEY": "scripted-model-needs-no-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }


@contextlib.contextmanager
def serving(server: ThreadingHTTPServer) -> Iterator[None]:
    """Run a server in a thread until the block is left."""
    thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
    with server:
        thread.start()
        try:
            yield
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = _parse_request(body, self.headers.get("x-claude-code-session-id", ""))
        turn = self.server.other_reply
        if request:
            self.server.requests.append(request)
            turns = self.server.script(request)
            turn = "I have nothing to add."
            if request.turn < len(turns):
                turn = turns[request.turn]
        else:
            self.server.other_requests.append(body)
        with contextlib.suppress(ConnectionError):  # the agent was interrupted
            if isinstance(turn, ApiError):
                error = {"type": "error", "error": {"type": turn.kind, "message": turn.message}}
                self._send(turn.status, {"Content-Type": "application/json", **turn.headers}, json.dumps(error))
            else:
                model = body.get("model", "claude")  # a cloud's is in the path instead
                events = _stream_events(turn, model, next(self.server.ids), self.server.usage)
                text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
                self._send(200, {"Content-Type": "text/event-stream", **self.server.headers}, text)

    def _send(self, status: int, headers: dict[str, str], text: str) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(text.encode()))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _parse_request(body: dict[str, Any], session: str) -> Request | None:
    """Find the latest phase prompt in a request. Return None if it has none."""
    turn = 0
    for message in reversed(body.get("messages", [])):
        if message["role"] == "assistant":
            turn += 1
        for text in reversed(_texts(message["content"])):
            heading = HEADING.search(text)
            if heading:
                return Request(
                    body=body,
                    session=session,
                    prompt=text,
                    phase=heading["phase"],
                    iteration=int(heading["iteration"]),
                    issue=heading["issue"],
                    turn=turn,
                )
    return None


def _texts(content: str | list[dict[str, Any]]) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [block.get("text", "") for block in content]


def _stream_events(turn: Call | str, model: str, number: int, usage: dict[str, int]) -> list[dict[str, Any]]:
    """Return the server-sent events of one reply."""
    block: dict[str, Any]
    if isinstance(turn, Call):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": turn.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn.input)}
        reason = "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": turn}
        reason = "end_turn"
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
