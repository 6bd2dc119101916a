"""Starts every program that the daemon runs.

A caller says what to run, where, and in which `Environment`. This module builds the launch, from the outside in:

    launcher -> sandbox, with its network and limits -> the repository's wrapper -> the command

The sandbox and the wrapper may be absent.

The launcher ends everything that the command started when the command ends, is cancelled, or loses the daemon.

`Runner` runs the user's shell commands, and is what the simulation replaces. The functions below it run the programs
that the daemon itself depends on, such as git and the agents.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import IO, Protocol

import trio

from sequantd.model.limits import LimitReached
from sequantd.model.results import CommandResult
from sequantd.process.disk import require_room
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import SANDBOX_VARIABLE
from sequantd.process.sandbox.watch import Watch
from sequantd.process.wrapping import start_command, wrapped
from sequantd.text import EXCERPT_BYTES, excerpt
from sequantd.variables import EVERY_CHILD, select

LAUNCHER_SCRIPT = Path(__file__).with_name("launcher.py")
LAUNCHER = (sys.executable, "-I", "-S", str(LAUNCHER_SCRIPT))
ORPHAN_SECONDS = 10

# The launcher reads this and `SANDBOX_VARIABLE`, and its docstring explains them.
TRUNCATE_VARIABLE = "SEQUANTD_BOUNDED"
# The script that `write_launch_script` writes reads these two.
KEEP_VARIABLE = "SEQUANTD_KEEP"
START_VARIABLE = "SEQUANTD_START"

# The launcher ends whatever a command leaves behind. So this script runs a service's command, prints a line once that
# has succeeded, and then waits for input that never comes.
KEEP_ALIVE = '"$@" </dev/null >&2 || exit; echo; read -r never'


class Truncate(Enum):
    """Which output is cut to its start and its end, so that a runaway program cannot fill the disk or the memory.

    The values are file descriptors. Truncated output always arrives on stderr.
    """

    NOTHING = ""
    STDERR = "2"
    BOTH = "1 2"


class Background(Protocol):
    """A service's command, and all that it leaves running."""

    @property
    def failure(self) -> int | None:
        """The exit code once the command has failed. It is None while it runs, and after it has succeeded."""

    @property
    def output(self) -> str:
        """An excerpt of what it has printed so far."""

    @property
    def limit_reached(self) -> LimitReached | None:
        """The limit of the sandbox's at which it has failed, if any."""

    @property
    def pid(self) -> int:
        """The process from which all of its own descend."""

    @property
    def file(self) -> Path:
        """Where its output is written."""

    async def returned(self) -> None:
        """Wait until the command itself has succeeded or failed."""

    async def end(self) -> None:
        """End the command and everything that it started. Cancellation does not interrupt this."""


class Runner(Protocol):
    """Runs the user's shell commands: setup, checks and services."""

    async def run(self, command: str, cwd: Path, env: Environment, timeout: float, output: Path) -> CommandResult:
        """Run a command to its end, and write what it prints to `output`. After a timeout it has no exit code."""

    async def start(self, command: str, cwd: Path, env: Environment, output: Path) -> Background:
        """Start a command whose processes stay until they are ended."""

    async def empty(self, directory: Path) -> None:
        """Remove whatever commands left in a directory, or create the directory."""


class ProcessRunner:
    """The `Runner` that starts real processes. Of the daemon's variables it passes on only `EVERY_CHILD`."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._defaults = select(environ, EVERY_CHILD)

    async def run(self, command: str, cwd: Path, env: Environment, timeout: float, output: Path) -> CommandResult:
        started = trio.current_time()
        output.parent.mkdir(parents=True, exist_ok=True)
        line, variables = _in_environment(["/bin/sh", "-c", command], env.with_defaults(self._defaults))
        exit_code = None
        watch = env.watch()
        with output.open("wb") as file, trio.move_on_after(timeout):
            process = await trio.run_process(
                _under_launcher(line),
                cwd=cwd,
                env=variables | {TRUNCATE_VARIABLE: Truncate.BOTH.value},
                stdout=file,
                stderr=subprocess.STDOUT,
                check=False,
            )
            exit_code = process.returncode
        if exit_code != 0:
            require_room(cwd)
        duration = round(trio.current_time() - started, 3)
        printed = _excerpt_of(output)
        if exit_code == 0:
            return CommandResult(command, exit_code, duration, printed, str(output))
        limit = watch.limit_reached(printed)
        notes = watch.notes(printed)
        if exit_code:
            printed = env.with_sandbox_hint(printed)
        return CommandResult(command, exit_code, duration, printed + notes, str(output), limit=limit)

    async def start(self, command: str, cwd: Path, env: Environment, output: Path) -> Background:
        output.parent.mkdir(parents=True, exist_ok=True)
        line, variables = _in_environment(["/bin/sh", "-c", command], env.with_defaults(self._defaults))
        watch = env.watch()
        with output.open("wb") as file:
            process = await trio.lowlevel.open_process(
                _under_launcher(["/bin/sh", "-c", KEEP_ALIVE, "sh", *line]),
                cwd=cwd,
                env=variables | {TRUNCATE_VARIABLE: Truncate.STDERR.value},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
            )
        return _BackgroundProcess(process, output, env, watch)

    async def empty(self, directory: Path) -> None:
        await trio.to_thread.run_sync(lambda: shutil.rmtree(directory, ignore_errors=True))
        directory.mkdir(parents=True, exist_ok=True)


@dataclass(frozen=True)
class _BackgroundProcess:
    """A launcher that runs `KEEP_ALIVE`."""

    process: trio.Process
    file: Path
    env: Environment
    watch: Watch

    @property
    def failure(self) -> int | None:
        return self.process.returncode

    @property
    def output(self) -> str:
        printed = _excerpt_of(self.file)
        return self.env.with_sandbox_hint(printed) + self.watch.notes(printed)

    @property
    def limit_reached(self) -> LimitReached | None:
        return self.watch.limit_reached(_excerpt_of(self.file))

    @property
    def pid(self) -> int:
        return self.process.pid

    async def returned(self) -> None:
        assert self.process.stdout
        succeeded = await self.process.stdout.receive_some()
        if not succeeded:
            await self.process.wait()

    async def end(self) -> None:
        assert self.process.stdio
        self.process.terminate()
        with trio.CancelScope(shield=True):
            await self.process.wait()
            await self.process.stdio.aclose()


async def capture(
    command: Sequence[str],
    cwd: Path,
    env: Environment,
    *,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
    truncate: Truncate = Truncate.NOTHING,
    read_only: bool = False,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program to its end, and return its exit code and output. It gets only the variables of `env`.

    With `stdout`, its output goes to that file. `read_only` is the caller's promise that the program changes nothing
    and leaves nothing running, so that it needs no launcher.
    """
    line, variables = _in_environment(command, env)
    if truncate is not Truncate.NOTHING:
        variables[TRUNCATE_VARIABLE] = truncate.value
    if not read_only or env.sandbox or truncate is not Truncate.NOTHING:  # the launcher has a part in both
        line = _under_launcher(line)
    source = stdin or subprocess.DEVNULL
    if stdout is None:
        return await trio.run_process(
            line, cwd=cwd, env=variables, stdin=source, capture_stdout=True, capture_stderr=True, check=False
        )
    return await trio.run_process(
        line, cwd=cwd, env=variables, stdin=source, stdout=stdout, capture_stderr=True, check=False
    )


@asynccontextmanager
async def stream(
    command: Sequence[str], cwd: Path, env: Environment, *, pinned: Mapping[str, str | None]
) -> AsyncIterator[trio.Process]:
    """Start a program whose stdout and stderr the caller reads from `process.stdout`. Leaving the block ends it.

    Whatever the wrapper exports, each `pinned` variable arrives with the value given, or for None not at all.
    """
    async with _running(command, cwd, env, pinned, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT) as process:
        yield process


@asynccontextmanager
async def dialogue(
    command: Sequence[str], cwd: Path, env: Environment, *, pinned: Mapping[str, str | None]
) -> AsyncIterator[trio.Process]:
    """Start a program as `stream` does, but with a pipe for each of stdin, stdout and stderr."""
    async with _running(command, cwd, env, pinned, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        yield process


@asynccontextmanager
async def _running(
    command: Sequence[str], cwd: Path, env: Environment, pinned: Mapping[str, str | None], *, stdin: int, stderr: int
) -> AsyncIterator[trio.Process]:
    script, carriers = start_command(env.wrapper, pinned)
    prefix, variables = _sandbox_prefix(env.plus(carriers))
    process = await trio.lowlevel.open_process(
        _under_launcher([*prefix, "/bin/sh", "-c", script, "sh", *command]),
        cwd=cwd,
        env=variables,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=stderr,
    )
    try:
        yield process
    finally:
        process.terminate()
        with trio.CancelScope(shield=True):
            await process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                await pipe.aclose()


async def start_detached(command: Sequence[str], variables: Mapping[str, str], stdout: IO[bytes]) -> trio.Process:
    """Start a program of our own that must be left to finish, even if the daemon dies.

    It has no launcher, no sandbox and no wrapper, so it must run nothing of a repository's and end by itself.
    """
    return await trio.lowlevel.open_process(
        command,
        cwd="/",
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of reach of Ctrl-C
    )


def write_launch_script(path: Path, program: Path) -> None:
    """Write an executable that launches `program`, for a library that insists on starting the process itself.

    Give the library `launch_script_variables` too. It may add the daemon's whole environment, which the script drops.
    """
    launcher = shlex.join([*LAUNCHER, str(os.getpid())])
    start = f'/bin/sh -c "${START_VARIABLE}" sh {shlex.quote(str(program))} "$@"'
    path.write_text(f'#!/bin/sh\nexec {launcher} "${KEEP_VARIABLE}" {start}\n')
    path.chmod(0o700)


def launch_script_variables(
    env: Environment, *, pinned: Mapping[str, str | None], also_keep: Sequence[str] = ()
) -> dict[str, str]:
    """Return the variables that make a launch script run its program in `env`.

    `pinned` is as for `stream`. `also_keep` names variables that the library sets, where `*` matches any ending.
    """
    script, carriers = start_command(env.wrapper, pinned)
    prefix, variables = _sandbox_prefix(env.plus(carriers))
    if prefix:
        sandboxed = shlex.join([*prefix, "/bin/sh", "-c", script, "sh"])
        script = f'exec {sandboxed} "$@"'
    return variables | {KEEP_VARIABLE: " ".join([*variables, *also_keep]), START_VARIABLE: script}


def nested_command_line(command: Sequence[str], env: Environment) -> list[str]:
    """Return a command line with which one of our own programs runs `command` in `env`, as git does a filter.

    It has no launcher of its own. The variables are written into it, where anyone can read them.
    """
    prefix, variables = _sandbox_prefix(env)
    variables.pop(SANDBOX_VARIABLE, None)
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return ["env", "-i", *assignments, *prefix, *wrapped(env.wrapper, command)]


async def outlast_launchers(daemon: int) -> None:
    """Wait until the launchers of a daemon that was killed have ended what they ran, as they are already doing."""
    arguments = f"{LAUNCHER_SCRIPT.name}\0{daemon}\0".encode()

    def is_its_launcher(process: Path) -> bool:
        try:
            return arguments in (process / "cmdline").read_bytes()
        except OSError:
            return False  # it has just ended

    launchers = list(filter(is_its_launcher, Path("/proc").glob("[0-9]*")))
    with trio.move_on_after(ORPHAN_SECONDS):
        while launchers:
            await trio.sleep(0.02)
            launchers = list(filter(is_its_launcher, launchers))


def _under_launcher(line: Sequence[str]) -> list[str]:
    """Return `line` with the launcher in front, which passes on every variable that it is given."""
    return [*LAUNCHER, str(os.getpid()), "*", *line]


def _in_environment(command: Sequence[str], env: Environment) -> tuple[list[str], dict[str, str]]:
    """Return the command line with the sandbox and the wrapper in front, and the variables to start it with."""
    prefix, variables = _sandbox_prefix(env)
    return [*prefix, *wrapped(env.wrapper, command)], variables


def _sandbox_prefix(env: Environment) -> tuple[list[str], dict[str, str]]:
    """Return the arguments that enter the sandbox, if there is one, and the variables to start them with."""
    if env.sandbox is None:
        return [], dict(env.variables)
    return env.sandbox.around(env.variables), env.sandbox.outside_variables(env.variables)


def _excerpt_of(path: Path) -> str:
    """Return an excerpt of a file, without reading what lies between a large one's start and its end."""
    with path.open("rb") as file:
        start = file.read(EXCERPT_BYTES)
        file.seek(max(len(start), path.stat().st_size - 4 * EXCERPT_BYTES))
        return excerpt((start + file.read()).decode(errors="replace"))
