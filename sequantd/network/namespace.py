"""A network namespace with only loopback, which the daemon keeps alive by holding it open.

No process waits in it, so none can be left behind: it goes when the daemon closes it or dies.
"""

import os
import shutil
import socket
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.text import one_line
from sequantd.variables import absolute_path

HELPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("namespace_helper.py")))
# bubblewrap brings loopback up by itself. And where AppArmor restricts user namespaces, it has a profile.
NEW_NAMESPACE = ("--ro-bind", "/", "/", "--unshare-user", "--unshare-net", "--")
OR_OPEN = 'or set sandbox.network to "open"'


@dataclass(frozen=True)
class Namespace:
    """An open namespace."""

    enter: tuple[str, ...]  # put in front of a command, this runs it in the namespace

    async def listen(self, port: int) -> trio.SocketListener:
        """Listen on a port inside, or for 0 on any free one. Raises `OSError` if the port is in use there."""
        user, network, descriptor = await _run_helper(self.enter)
        os.close(user)
        os.close(network)
        listener = trio.socket.from_stdlib_socket(socket.socket(fileno=descriptor))
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            if listener.family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
            await listener.bind(("", port))  # every address that there is inside is a loopback one
            listener.listen(socket.SOMAXCONN)
        except BaseException:
            listener.close()
            raise
        return trio.SocketListener(listener)


@asynccontextmanager
async def open_namespace(bwrap: str, environ: Mapping[str, str]) -> AsyncIterator[Namespace]:
    """Make a namespace, or raise `StepError`."""
    nsenter = shutil.which("nsenter", path=absolute_path(environ))
    if nsenter is None:
        raise StepError("environment", _cannot("nsenter is not installed"), f"Install util-linux, {OR_OPEN}")
    user, network, unused_socket = await _run_helper([bwrap, *NEW_NAMESPACE])
    os.close(unused_socket)
    descriptors = f"/proc/{os.getpid()}/fd"
    enter = (nsenter, f"--user={descriptors}/{user}", f"--net={descriptors}/{network}", "--preserve-credentials", "--")
    try:
        yield Namespace(enter)
    finally:
        os.close(user)
        os.close(network)


async def _run_helper(prefix: Sequence[str]) -> list[int]:
    """Run the helper behind `prefix`, and return the three file descriptors that it sends."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs, theirs.makefile("rb") as stdin:
            done = await runner.capture([*prefix, *HELPER], Path("/"), Environment(), stdin=stdin, read_only=True)
        if done.returncode:
            error = one_line(done.stderr.decode(errors="replace"), 200)
            raise StepError("environment", _cannot(error), f"Allow user and network namespaces, {OR_OPEN}")
        _, descriptors, _, _ = socket.recv_fds(ours, 1, 3)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


def _cannot(cause: str) -> str:
    return f"The network allow-list cannot be set up: {cause}."
