"""Running the user's commands: those that end, and services, which stay."""

import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.model.results import CommandResult
from sequantd.process.disk import require_room
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import Sandbox, with_sandbox_hint
from sequantd.process.spawn import BOUNDED, launched
from sequantd.text import EXCERPT_BYTES, excerpt
from sequantd.variables import EVERY_CHILD, select

# The launcher ends whatever a command leaves behind, so this one says that it has succeeded, and then does not end.
STAY = '"$@" </dev/null >&2 || exit; echo; read -r never'


@dataclass(frozen=True)
class Background:
    """A command, and all that it leaves running."""

    process: trio.Process
    file: Path
    sandbox: Sandbox | None = None

    @property
    def failure(self) -> int | None:
        return self.process.returncode

    @property
    def output(self) -> str:
        return with_sandbox_hint(_ends(self.file), self.sandbox)

    async def returned(self) -> None:
        assert self.process.stdout
        if not await self.process.stdout.receive_some():
            await self.process.wait()

    async def end(self) -> None:
        assert self.process.stdio
        self.process.terminate()
        with trio.CancelScope(shield=True):
            await self.process.wait()
            await self.process.stdio.aclose()


class Shell:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._env = select(environ, EVERY_CHILD)

    async def run(self, command: str, cwd: Path, env: Environment, timeout: float, output: Path) -> CommandResult:
        started, exit_code = trio.current_time(), None
        output.parent.mkdir(parents=True, exist_ok=True)
        line, variables = env.start(["/bin/sh", "-c", command], self._env)
        with output.open("wb") as file, trio.move_on_after(timeout):
            process = await trio.run_process(
                launched(line),
                cwd=cwd,
                env=variables | {BOUNDED: "1 2"},
                stdout=file,
                stderr=subprocess.STDOUT,
                check=False,
            )
            exit_code = process.returncode
        if exit_code != 0:
            require_room(cwd)
        duration = round(trio.current_time() - started, 3)
        said = with_sandbox_hint(_ends(output), env.sandbox if exit_code else None)
        return CommandResult(command, exit_code, duration, said, str(output))

    async def start(self, command: str, cwd: Path, env: Environment, output: Path) -> Background:
        output.parent.mkdir(parents=True, exist_ok=True)
        line, variables = env.start(["/bin/sh", "-c", command], self._env)
        with output.open("wb") as file:
            process = await trio.lowlevel.open_process(
                launched(["/bin/sh", "-c", STAY, "sh", *line]),
                cwd=cwd,
                env=variables | {BOUNDED: "2"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
            )
        return Background(process, output, env.sandbox)

    async def empty(self, directory: Path) -> None:
        await trio.to_thread.run_sync(shutil.rmtree, directory, True)
        directory.mkdir(parents=True, exist_ok=True)


def _ends(path: Path) -> str:
    """An excerpt, without reading what lies between a large file's start and its end."""
    with path.open("rb") as file:
        data = file.read(EXCERPT_BYTES)
        file.seek(max(len(data), path.stat().st_size - 4 * EXCERPT_BYTES))
        return excerpt((data + file.read()).decode(errors="replace"))
