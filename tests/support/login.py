"""A made-up Claude login, and stand-ins for the token endpoint and for the API's check of a token."""

import ctypes
import fcntl
import json
import socket
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

from sequantd.agents.claude.binary import CLAUDE_BINARY
from tests.support.https import Quiet, certificate_for
from tests.support.machine import PATIENCE
from tests.support.tools import require

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
HOSTS = ("platform.claude.com", "api.anthropic.com")
SCOPES = ["user:inference", "user:profile"]
LIFETIME = 8 * 3600
EXPIRED = (401, "authentication_error", "OAuth token has expired.")
REVOKED = (403, "permission_error", "OAuth token has been revoked.")


@contextmanager
def only_loopback():
    """Moves this thread, and all that it starts, into a network namespace that has no other interface."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as original:
        require(libc.unshare(CLONE_NEWNET) == 0, "only root can make a network namespace")
        try:
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            assert libc.setns(original.fileno(), CLONE_NEWNET) == 0


class Account(ThreadingHTTPServer):
    """An HTTPS proxy that answers for Anthropic's hosts itself, and forwards nothing. A refresh token works once."""

    def __init__(self, machine):
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.machine = machine
        self.file = machine.root / "home/.claude/.credentials.json"
        self.issued = 0
        self.access_tokens = set()
        self.refresh_tokens = set()
        self.refusal = EXPIRED  # the API's answer to any other access token
        self.sent = []  # the refresh token of each request to the endpoint
        self.down = False
        self.suspended = False  # then the API refuses every token
        self.may_answer = threading.Event()  # while it is clear, a refresh has happened but is not answered
        self.may_answer.set()
        self._lock = threading.Lock()

        certificate, self.tls = certificate_for(machine.project, HOSTS)
        machine.model.RequestHandlerClass = self._checking_tokens(machine.model.RequestHandlerClass)
        del machine.env["ANTHROPIC_API_KEY"]
        machine.env["HTTPS_PROXY"] = f"http://127.0.0.1:{self.server_port}"
        machine.env["NO_PROXY"] = "127.0.0.1"
        machine.env["NODE_EXTRA_CA_CERTS"] = str(certificate)

    def sign_in(self, expires_in=LIFETIME):
        """Writes the file as `claude` does after a sign-in."""
        access, refresh = self.issue()
        if expires_in <= 0:
            self.access_tokens.remove(access)
        login = {
            "accessToken": access,
            "refreshToken": refresh,
            "expiresAt": int((time.time() + expires_in) * 1000),
            "scopes": SCOPES,
            "subscriptionType": "max",
        }
        self.save(login)

    def save(self, login):
        self.file.parent.mkdir(exist_ok=True)
        new = self.file.with_suffix(".new")
        new.write_text(json.dumps({"claudeAiOauth": login}))
        new.replace(self.file)

    def stored(self):
        return json.loads(self.file.read_text())["claudeAiOauth"]

    def is_signed_in(self):
        """Whether both of the tokens in the user's file work."""
        login = self.stored()
        return login["accessToken"] in self.access_tokens and login["refreshToken"] in self.refresh_tokens

    def expire(self):
        """The access token's time is up, at the API and in the file."""
        self.access_tokens.clear()
        self.save(self.stored() | {"expiresAt": 1})

    def run_users_claude(self):
        """Runs the user's own `claude`, which refreshes a login that has expired."""
        before = self.stored()
        command = [CLAUDE_BINARY, "--print", "Hello."]
        subprocess.run(command, env=self.machine.env, cwd="/", input=b"", capture_output=True, timeout=PATIENCE)
        assert self.stored() != before

    def issue(self):
        self.issued += 1
        access, refresh = f"made-up-access-{self.issued}", f"made-up-refresh-{self.issued}"
        self.access_tokens.add(access)
        self.refresh_tokens.add(refresh)
        return access, refresh

    def refresh(self, token):
        """The status and body of the token endpoint's answer."""
        with self._lock:
            self.sent.append(token)
            if self.down:
                return 503, {}
            if token not in self.refresh_tokens:
                return 400, {"error": "invalid_grant"}
            self.refresh_tokens.remove(token)
            access, refresh = self.issue()
        self.may_answer.wait(PATIENCE)
        scope = " ".join(SCOPES)
        return 200, {"access_token": access, "refresh_token": refresh, "expires_in": LIFETIME, "scope": scope}

    def _checking_tokens(self, scripted):
        """The scripted model's handler, behind a check of the access token."""
        account = self

        class Handler(scripted):
            def do_POST(self):
                token = self.headers.get("Authorization", "").removeprefix("Bearer ")
                if token in account.access_tokens and not account.suspended:
                    super().do_POST()
                    return
                read_body(self)
                status, kind, message = account.refusal
                answer(self, status, {"type": "error", "error": {"type": kind, "message": message}})

        return Handler


class Tunnel(Quiet):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        # Claude Code may exit with a side request under way.
        with suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as inside:
            Anthropic(inside, self.client_address, self.server)


class Anthropic(Quiet):
    def do_POST(self):
        body = read_body(self)
        if self.path.endswith("/oauth/token"):
            answer(self, *self.server.refresh(json.loads(body)["refresh_token"]))
        else:
            answer(self, 404, {})

    do_GET = do_POST


def read_body(handler):
    return handler.rfile.read(int(handler.headers.get("Content-Length", 0)))


def answer(handler, status, body):
    data = json.dumps(body).encode()
    with suppress(ConnectionError):
        handler.send_response(status)
        handler.send_header("Content-Type", "application/json")
        handler.send_header("Content-Length", str(len(data)))
        handler.end_headers()
        handler.wfile.write(data)
