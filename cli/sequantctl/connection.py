"""A blocking connection to the daemon."""

import functools
import os
import socket
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from sequantctl.render.console import print_stderr, short_path
from sequantd import __version__
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.home import Home
from sequantd.model import codec

R = TypeVar("R", bound=p.Reply)
RECONNECT_SECONDS = 0.25
STOPPED = "The daemon has stopped; waiting for it to come back."
OnOutage = Callable[[bool], None]  # called with True when the daemon goes away, and with False when it is back


class Versioned(msgspec.Struct):
    """The only field that a reply from another version is sure to have."""

    version: str


class NoDaemon(UserError):
    """No daemon is listening, or it stopped before it answered."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "Start it with `sequantctl service start`.", "no_daemon")


def no_daemon_error(paths: Home, error: OSError) -> NoDaemon:
    """Return the error for a failure to connect, with its cause if that is unusual."""
    message = f"no daemon is listening on {short_path(paths.socket)}"
    if not isinstance(error, FileNotFoundError | ConnectionError):
        message += f" ({error.strerror})"
    return NoDaemon(message)


def report_outage(is_down: bool) -> None:
    if is_down:
        print_stderr(STOPPED)


class Client:
    """Sends requests to the daemon, each on a connection of its own."""

    def __init__(self, paths: Home | None = None, deadline: float | None = None) -> None:
        self.paths = paths or Home.find(os.environ)
        self.deadline = deadline  # on the monotonic clock; past it, a call raises TimeoutError

    def ping(self) -> p.DaemonReply | None:
        """Return the daemon's version and pid, or None if none is running."""
        try:
            return self.ask(p.PingRequest(protocol=p.PROTOCOL), p.DaemonReply)
        except NoDaemon:
            return None

    def ask(self, request: p.Request, kind: type[R]) -> R:
        """Send a request, and return its first reply."""
        return next(self.replies(request, kind))

    @contextmanager
    def drained(self) -> Iterator[None]:
        """Wait until no step is running. None starts until the block is left, or this process ends."""
        with closing(self.replies(p.DrainRequest(protocol=p.PROTOCOL), p.DaemonReply)) as replies:
            next(replies)
            yield

    def events(
        self, request: p.TailRequest, restart_seconds: float, on_outage: OnOutage = report_outage
    ) -> Iterator[p.EventView]:
        """Yield the requested events. Following outlasts a restart of up to `restart_seconds`, and misses none."""
        down_since: float | None = None
        has_connected = False
        while True:
            try:
                for reply in self.replies(request, p.EventsReply):
                    if down_since is not None:
                        on_outage(False)
                    down_since = None
                    has_connected = True
                    request = replace(request, after=reply.seq)
                    yield from reply.events
                    if not (reply.more or request.follow):
                        return
            except NoDaemon:
                if not (has_connected and request.follow):
                    raise
                if down_since is None:
                    on_outage(True)
                    down_since = time.monotonic()
                elif time.monotonic() - down_since > restart_seconds:
                    raise
                time.sleep(RECONNECT_SECONDS)

    def replies_across_restarts(self, request: p.Request, kind: type[R], restart_seconds: float) -> Iterator[R]:
        """Do as `replies` does, and send the request again if the daemon restarts. It must be safe to repeat."""
        down_since: float | None = None
        while True:
            try:
                for reply in self.replies(request, kind):
                    down_since = None
                    yield reply
            except NoDaemon:
                if down_since is None:
                    report_outage(is_down=True)
                    down_since = time.monotonic()
                elif time.monotonic() - down_since > restart_seconds:
                    raise
                time.sleep(RECONNECT_SECONDS)

    def replies(self, request: p.Request, kind: type[R]) -> Generator[R, None, None]:
        """Send a request, and yield its replies. The caller stops at the last, since the end raises `NoDaemon`."""
        encoded = _encode(request)
        with self._connect() as connection, connection.makefile("rb") as lines, suppress(ConnectionError):
            connection.sendall(encoded, socket.MSG_NOSIGNAL)
            while True:
                self._set_timeout(connection)
                line = lines.readline()
                if not line.endswith(b"\n"):
                    break
                yield decode(line, kind)
        raise NoDaemon("the daemon stopped before it answered")

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            self._set_timeout(connection)
            with self.paths.socket_address() as address:
                connection.connect(address)
        except OSError as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise
            raise no_daemon_error(self.paths, error) from error
        return connection

    def _set_timeout(self, connection: socket.socket) -> None:
        if self.deadline is None:
            return
        seconds_left = self.deadline - time.monotonic()
        if seconds_left <= 0:
            raise TimeoutError
        connection.settimeout(seconds_left)


def _encode(request: p.Request) -> bytes:
    """Return the request as a line, with the address of this shell's SSH agent added."""
    ssh_agent = os.environ.get("SSH_AUTH_SOCK", "")
    if ssh_agent.startswith("/") and ssh_agent.isprintable():
        request = replace(request, ssh_auth_sock=ssh_agent)
    count = len(getattr(request, "issues", ()))
    if count > p.MAX_ISSUES:
        raise UserError(
            f"{count} issues were given, but the limit is {p.MAX_ISSUES}", "Split them over several commands."
        )
    try:
        return codec.encode(request) + b"\n"
    except UnicodeEncodeError as error:
        raise UserError("an argument or the directory's name is not valid UTF-8", "Rename it.") from error


@functools.cache  # so that the note is printed once
def _note_version(version: str) -> None:
    if version != __version__:
        versions = f"the daemon is version {version} and this client {__version__}"
        print_stderr(f"note: {versions}; sequantctl service restart --drain")


def decode(line: bytes, kind: type[R]) -> R:
    """Decode a reply. One that reports an error is raised as a `UserError`."""
    try:
        reply: R | p.ErrorReply = codec.decode(line, cast(Any, kind | p.ErrorReply))
    except msgspec.DecodeError as error:
        with suppress(msgspec.DecodeError):
            _note_version(codec.decode(line, Versioned).version)
        remedy = "After an upgrade, run `sequantctl service restart`."
        raise UserError(f"the daemon's answer is not understood: {error}", remedy, "failed") from error
    _note_version(reply.version)
    if isinstance(reply, p.ErrorReply):
        raise UserError(reply.message, reply.remedy, reply.code)
    return reply
