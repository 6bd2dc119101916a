"""The base of the scripted models that speak another vendor's API than Anthropic's.

They take the scripts that `ScriptedModel` takes, so one scene serves every agent. Each turns the calls of `bash`,
`write`, `report` and `mcp__SERVER__TOOL` into those of its own agent's tools.
"""

import contextlib
import itertools
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sequantctl.demo.model import HEADING, USAGE, ApiError, Request


class ScriptedApi(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests = []
        self.other_requests = []  # the paths and bodies of those that hold no phase's prompt
        self.seen_headers = []  # of every POST
        self.other_reply = "Nothing."
        self.usage = USAGE  # of every reply
        self.headers = {}  # for every successful reply
        self.ids = itertools.count(1)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def conversation(self, body):
        """Return each message of a request as whether it is a reply of the model's, and its texts."""
        raise NotImplementedError

    def events(self, turn, body):
        """Return the server-sent events of a reply, each as a dict or as text."""
        raise NotImplementedError

    def error_body(self, error):
        return {"error": {"type": error.kind, "code": error.kind, "message": error.message}}

    def answer(self, path, headers, body):
        """Return the status, the headers and the text of the answer to a POST."""
        turn = self.next_turn(path, headers, body)
        if isinstance(turn, ApiError):
            return turn.status, {"Content-Type": "application/json", **turn.headers}, json.dumps(self.error_body(turn))
        events = [event if isinstance(event, str) else json.dumps(event) for event in self.events(turn, body)]
        return 200, {"Content-Type": "text/event-stream", **self.headers}, "".join(f"data: {e}\n\n" for e in events)

    def answer_get(self, path, headers):
        return 404, {}, ""

    def next_turn(self, path, headers, body):
        request = self._parse(body, headers.get("session-id", ""))
        if request is None:
            self.other_requests.append((path, body))
            return self.other_reply
        self.requests.append(request)
        turns = self.script(request)
        return turns[request.turn] if request.turn < len(turns) else "I have nothing to add."

    def _parse(self, body, session):
        replies = 0
        for is_reply, texts in reversed(self.conversation(body)):
            replies += is_reply
            for text in reversed(texts):
                if heading := HEADING.search(text):
                    phase, iteration, issue = heading.groups()
                    return Request(body, session, text, phase, int(iteration), issue, replies)
        return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # or Codex would take the refusal of a WebSocket for a fault, and retry it

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen_headers.append(self.headers)
        self._send(*self.server.answer(self.path, self.headers, body))

    def do_GET(self):
        self._send(*self.server.answer_get(self.path, self.headers))

    def _send(self, status, headers, text):
        with contextlib.suppress(ConnectionError):  # the agent was interrupted
            self.send_response(status)
            for name, value in {**headers, "Connection": "close", "Content-Length": str(len(text.encode()))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, format, *args):
        pass
