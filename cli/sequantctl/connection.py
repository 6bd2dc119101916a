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

from sequantctl.render.console import say, shorten
from sequantd import __version__
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model import codec
from sequantd.paths import Paths

R = TypeVar("R", bound=p.Reply)
RECONNECT_SECONDS = 0.25
STOPPED = "The daemon has stopped; waiting for it to come back."
OnOutage = Callable[[bool], None]  # told when one begins, and when it ends


class Versioned(msgspec.Struct):
    """All that can be relied on in a reply from another version."""

    version: str


class NoDaemon(UserError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "Start it with `sequantctl service start`.", "no_daemon")


def nobody_listens(paths: Paths, error: OSError) -> NoDaemon:
    why = "" if isinstance(error, FileNotFoundError | ConnectionError) else f" ({error.strerror})"
    return NoDaemon(f"no daemon is listening on {shorten(paths.socket)}{why}")


def say_if_lost(lost: bool) -> None:
    if lost:
        say(STOPPED)


class Client:
    def __init__(self, paths: Paths | None = None, deadline: float | None = None) -> None:
        self.paths = paths or Paths.find(os.environ)
        self.deadline = deadline  # on the monotonic clock; past it, a call raises TimeoutError

    def ping(self) -> p.DaemonReply | None:
        try:
            return self.ask(p.PingRequest(protocol=p.PROTOCOL), p.DaemonReply)
        except NoDaemon:
            return None

    def ask(self, request: p.Request, kind: type[R]) -> R:
        return next(self.replies(request, kind))

    @contextmanager
    def drained(self) -> Iterator[None]:
        """Enters once no step is under way. None starts until the block is left, or this process ends."""
        with closing(self.replies(p.DrainRequest(protocol=p.PROTOCOL), p.DaemonReply)) as replies:
            next(replies)
            yield

    def events(self, request: p.TailRequest, patience: float, outage: OnOutage = say_if_lost) -> Iterator[p.EventView]:
        """A follower outlasts a restart of up to `patience` seconds, and misses and repeats nothing."""
        lost: float | None = None
        heard = False
        while True:
            try:
                for reply in self.replies(request, p.EventsReply):
                    if lost:
                        outage(False)
                    heard, lost, request = True, None, replace(request, after=reply.seq)
                    yield from reply.events
                    if not (reply.more or request.follow):
                        return
            except NoDaemon:
                if not (heard and request.follow) or (lost and time.monotonic() - lost > patience):
                    raise
                if lost is None:
                    outage(True)
                    lost = time.monotonic()
                time.sleep(RECONNECT_SECONDS)

    def replies(self, request: p.Request, kind: type[R]) -> Generator[R, None, None]:
        if (agent := os.environ.get("SSH_AUTH_SOCK", "")).startswith("/") and agent.isprintable():
            request = replace(request, ssh_auth_sock=agent)
        if (count := len(getattr(request, "issues", ()))) > p.MAX_ISSUES:
            raise UserError(f"{count} issues were given, and the most in one call is {p.MAX_ISSUES}", "Give fewer.")
        try:
            line = codec.encode(request) + b"\n"
        except UnicodeEncodeError as error:
            raise UserError("an argument or the directory's name is not valid UTF-8", "Rename it.") from error
        with self._connect() as connection, connection.makefile("rb") as lines:
            try:
                connection.sendall(line, socket.MSG_NOSIGNAL)
                while self._set_timeout(connection) and (line := lines.readline()).endswith(b"\n"):
                    yield decode(line, kind)
            except ConnectionError:
                pass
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
            raise nobody_listens(self.paths, error) from error
        return connection

    def _set_timeout(self, connection: socket.socket) -> bool:
        if self.deadline is not None:
            if (left := self.deadline - time.monotonic()) <= 0:
                raise TimeoutError
            connection.settimeout(left)
        return True


@functools.cache  # so that it is said once
def _note_version(version: str) -> None:
    if version != __version__:
        say(f"note: the daemon is version {version} and this client {__version__}; sequantctl service restart --drain")


def decode(line: bytes, kind: type[R]) -> R:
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
