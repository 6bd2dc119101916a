"""Puts an issue's limits in force: with a systemd scope that all its sandboxes join, or else with prlimit."""

import os
import re
import shutil
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.process.sandbox.limits import MEGABYTE, Limits
from sequantd.text import one_line
from sequantd.variables import absolute_path, select

START_SECONDS = 20
# A scope lasts for as long as it has a process. This one says where it is, and waits for the launcher to end it.
KEEP_SCOPE = 'echo "cgroup $(sed -n s/^0:://p /proc/self/cgroup)"; exec sleep 2147483647'
MOUNTS = Path("/proc/self/mounts")


class NoScopeError(Exception):
    """There is no systemd scope that could enforce the limits. The message says why."""


class Limiter:
    """Limits sandboxes by what this machine offers."""

    def __init__(self, environ: Mapping[str, str], mounts: Path = MOUNTS) -> None:
        self._variables = select(environ, ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"])
        self._variables["PATH"] = absolute_path(environ)
        self._mounts = mounts

    @asynccontextmanager
    async def limit(self, bwrap: str, memory_mb: int | None, processes: int | None) -> AsyncIterator[Limits]:
        """Yield the limits for one issue's sandboxes, or raise `StepError` if nothing can enforce them."""
        usage = await runner.capture([bwrap, "--help"], Path("/"), Environment(), read_only=True)
        limits = Limits(memory_mb, processes, sizes_tmpfs=b"--size" in usage.stdout)
        async with AsyncExitStack() as stack:
            try:
                limits = await stack.enter_async_context(self._in_scope(limits))
            except NoScopeError as error:
                limits = replace(limits, prlimit=self._prlimit(error), why_no_cgroup=str(error))
            yield limits

    def _prlimit(self, no_scope: NoScopeError) -> str:
        program = shutil.which("prlimit", path=self._variables["PATH"])
        if program is None:
            message = f"The sandbox's limits cannot be enforced: {no_scope}, and prlimit is not installed."
            raise StepError("environment", message, "Install util-linux, or unset sandbox.memoryMb and .processes")
        return program

    @asynccontextmanager
    async def _in_scope(self, limits: Limits) -> AsyncIterator[Limits]:
        if shutil.which("systemd-run", path=self._variables["PATH"]) is None:
            raise NoScopeError("systemd is not installed")
        command = [*scope_command(limits), "/bin/sh", "-c", KEEP_SCOPE]
        async with runner.stream(command, Path("/"), Environment(self._variables), pinned={}) as process:
            scoped = replace(limits, cgroup=self._cgroup_root() / await _cgroup_of(process))
            await _require_enforced(scoped)
            yield scoped

    def _cgroup_root(self) -> Path:
        for line in reversed(self._mounts.read_text().splitlines()):  # a later mount may cover an earlier one
            _, path, kind, *_ = line.split()
            if kind == "cgroup2":
                return Path(path)
        raise NoScopeError("this machine has no cgroup v2")


def scope_command(limits: Limits) -> list[str]:
    """Return the arguments that run a command in a new scope with these limits."""
    # With Delegate, other processes may be moved in, and systemd leaves the rest alone when one is killed for memory.
    properties = ["Delegate=yes"]
    if limits.memory_mb:
        properties += [f"MemoryMax={limits.memory_mb * MEGABYTE}", "MemorySwapMax=0"]
    if limits.processes:
        properties.append(f"TasksMax={limits.processes}")
    unit = f"sequantd-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    options = ["--user", "--scope", "--quiet", "--collect", f"--unit={unit}"]
    return ["systemd-run", *options, *(f"--property={each}" for each in properties), "--"]


async def _cgroup_of(process: trio.Process) -> str:
    """Return the path of the scope's cgroup, below the root of all cgroups."""
    assert process.stdout
    output = ""
    with trio.move_on_after(START_SECONDS):
        async for data in process.stdout:
            output += data.decode(errors="replace")
            found = re.search(r"^cgroup /?(.*)\n", output, re.M)
            if found:
                return found[1]
    cause = "systemd-run could not start one"
    if output.strip():
        cause += f" ({one_line(output, 200)})"
    raise NoScopeError(cause)


async def _require_enforced(limits: Limits) -> None:
    """Raise unless the kernel has the limits, and a process can join. systemd accepts a limit that it cannot set."""
    assert limits.cgroup
    for value, controller in ((limits.memory_mb, "memory"), (limits.processes, "pids")):
        file = limits.cgroup / f"{controller}.max"
        if value and (not file.exists() or file.read_text().strip() == "max"):
            raise NoScopeError(f"your systemd does not control the cgroup's {controller} controller")
    joined = await runner.capture([*limits.before_sandbox(), "/bin/sh", "-c", ":"], Path("/"), Environment())
    if joined.returncode:
        raise NoScopeError("the daemon does not run under your systemd, so its programs cannot join a scope")
