"""Check that an agent's program can start at all, and is new enough."""

import re
from pathlib import Path

import trio

from sequantd.errors import UserError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.text import one_line

START_SECONDS = 60
VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)")


class StartCheck:
    """Runs an agent's program with `--version`. Each way of starting it is tried only until it has worked once."""

    def __init__(self, name: str, remedy: str, oldest: str | None = None) -> None:
        self._oldest = oldest  # the oldest version that will do
        self._name = name
        self._remedy = remedy
        self._worked: set[tuple[str | None, ...]] = set()

    async def require(self, program: str, cwd: Path, environment: Environment) -> None:
        """Raise `UserError` unless the program starts, and is new enough."""
        key = (program, environment.wrapper, environment.variables.get("PATH"), str(cwd))
        if key in self._worked:
            return
        cause = f"it did not answer in {START_SECONDS} seconds"
        with trio.move_on_after(START_SECONDS):
            result = await runner.capture([program, "--version"], cwd, environment)
            if result.returncode == 0:
                self._require_new_enough(result.stdout.decode(errors="replace"))
                self._worked.add(key)
                return
            output = (result.stdout + result.stderr).decode(errors="replace")
            cause = environment.with_sandbox_hint(output.strip().split("\n")[-1])
        raise UserError(f"{self._name} does not start: {one_line(cause, 600)}", self._remedy)

    def _require_new_enough(self, output: str) -> None:
        if self._oldest is None:
            return
        versions = VERSION.findall(output)  # a wrapper may print its own first
        if not versions:
            raise UserError(f"{self._name} does not say its version: {one_line(output, 200)!r}", self._remedy)
        if tuple(map(int, versions[-1])) < tuple(map(int, self._oldest.split("."))):
            found = ".".join(versions[-1])
            raise UserError(f"{self._name} {found} is too old: {self._oldest} or later is needed", self._remedy)
