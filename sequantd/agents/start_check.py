"""Check that an agent's program can start at all."""

from pathlib import Path

import trio

from sequantd.errors import UserError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.text import one_line

START_SECONDS = 60


class StartCheck:
    """Runs an agent's program with `--version`. Each way of starting it is tried only until it has worked once."""

    def __init__(self, name: str, remedy: str) -> None:
        self._name = name
        self._remedy = remedy
        self._worked: set[tuple[str | None, ...]] = set()

    async def require(self, program: str, cwd: Path, environment: Environment) -> None:
        """Raise `UserError` unless the program starts."""
        key = (program, environment.wrapper, environment.variables.get("PATH"), str(cwd))
        if key in self._worked:
            return
        cause = f"it did not answer in {START_SECONDS} seconds"
        with trio.move_on_after(START_SECONDS):
            result = await runner.capture([program, "--version"], cwd, environment)
            if result.returncode == 0:
                self._worked.add(key)
                return
            output = (result.stdout + result.stderr).decode(errors="replace")
            cause = environment.with_sandbox_hint(output.strip().split("\n")[-1])
        raise UserError(f"{self._name} does not start: {one_line(cause, 600)}", self._remedy)
