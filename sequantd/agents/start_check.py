"""Whether an agent's program can start at all."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import trio

from sequantd.errors import UserError
from sequantd.process.spawn import capture, launched
from sequantd.text import one_line

START_SECONDS = 60
SDK = find_spec("claude_agent_sdk")
CLAUDE_BINARY = Path(SDK.origin if SDK and SDK.origin else "").parent / "_bundled/claude"


class Starts:
    """Each way of starting it is tried until it has worked once."""

    def __init__(self, name: str, remedy: str) -> None:
        self._name, self._remedy = name, remedy
        self._worked: set[tuple[str, ...]] = set()

    async def require(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        if (key := (*command, env.get("PATH", ""), str(cwd))) in self._worked:
            return None
        said = f"it did not answer in {START_SECONDS} seconds"
        with trio.move_on_after(START_SECONDS):
            done = await capture(launched([*command, "--version"]), cwd, env)
            if done.returncode == 0:
                return self._worked.add(key)
            said = (done.stdout + done.stderr).decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(f"{self._name} does not start: {one_line(said)}", self._remedy)
