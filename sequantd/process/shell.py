"""Running the user's `setup` and `checks` commands."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

import trio

from sequantd.process.disk import require_room
from sequantd.process.spawn import launched
from sequantd.text import EXCERPT_BYTES, excerpt
from sequantd.variables import EVERY_CHILD, select
from sequantd.workflow.results import CommandResult


class Shell:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._env = select(environ, EVERY_CHILD)

    async def run(self, command: str, cwd: Path, env: Mapping[str, str], timeout: float, output: Path) -> CommandResult:
        started, exit_code = trio.current_time(), None
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("wb") as file, trio.move_on_after(timeout):
            process = await trio.run_process(
                launched(["/bin/sh", "-c", command]),
                cwd=cwd,
                env={**self._env, **env},
                stdout=file,
                stderr=subprocess.STDOUT,
                check=False,
            )
            exit_code = process.returncode
        if exit_code != 0:
            require_room(cwd)
        duration = round(trio.current_time() - started, 3)
        return CommandResult(command, exit_code, duration, _ends(output), str(output))


def _ends(path: Path) -> str:
    """An excerpt, without reading what lies between a large file's start and its end."""
    with path.open("rb") as file:
        data = file.read(EXCERPT_BYTES)
        file.seek(max(len(data), path.stat().st_size - 4 * EXCERPT_BYTES))
        return excerpt((data + file.read()).decode(errors="replace"))
