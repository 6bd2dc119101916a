"""What git would run of the repository's, run in the sandbox instead: hooks, filters and the wrapper."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess

import trio

from sequantd.errors import StepError
from sequantd.git.faults import reason
from sequantd.git.unattended import TIMEOUT_SECONDS, UNATTENDED
from sequantd.process.environment import Environment
from sequantd.process.sandbox import Sandbox
from sequantd.process.spawn import BOUNDED, capture, launched
from sequantd.variables import EVERY_CHILD, select

IDENTITY = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")


class Inside:
    def __init__(self, project: Environment, sandbox: Sandbox, env: Mapping[str, str]) -> None:
        self.project, self.sandbox, self._env = project, sandbox, env
        self._identity: dict[str, str] | None = None

    async def run(self, cwd: Path, script: str, *args: str, stdin: bytes = b"") -> CompletedProcess[bytes]:
        """With the project's wrapper and variables, and nothing to sign or sign in with."""
        base = select(self._env, EVERY_CHILD, ["GIT_AUTHOR_*", "GIT_COMMITTER_*", "EMAIL"])
        line, env = self.project.start(["/bin/sh", "-c", script, "sh", *args], base)
        with trio.move_on_after(TIMEOUT_SECONDS):
            done = await capture(launched(line), cwd, env | UNATTENDED | {BOUNDED: "2"}, stdin)
            if done.returncode and done.stderr.startswith(b"bwrap: "):
                raise StepError("environment", "The sandbox could not be set up.", f"Mend this: {reason(done)}")
            return done
        raise StepError("timeout", f"A git hook did not finish in {TIMEOUT_SECONDS // 60} minutes.")

    async def identity(self, worktree: Path) -> dict[str, str]:
        """A wrapper may say who commits. It runs only in the sandbox, so that much is carried out of there."""
        if self._identity is None and self.project.wrapper:
            script = "printf '\\0%s' " + " ".join(f'"${name}"' for name in IDENTITY)
            values = (await self.run(worktree, script)).stdout.decode(errors="replace").split("\0")[1:]
            self._identity = {name: value for name, value in zip(IDENTITY, values, strict=False) if value}
        return self._identity or {}

    def drivers(self, worktree: Path, drivers: Sequence[tuple[str, str]]) -> list[str]:
        """As settings. The agent chooses by attributes which of them run, and they may run scripts that it can edit."""
        if not drivers:
            return []
        sandbox = replace(self.sandbox, worktree=worktree, shows_git=False)
        env = select(self._env, EVERY_CHILD)
        jail = ["env", "-i", *map("=".join, env.items()), *sandbox.around(env), "/bin/sh", "-c"]
        config = []
        for key, command in drivers:
            filled_in = "" if key.endswith(".process") else "f" if key.startswith("filter.") else "OABLP"
            for number, letter in enumerate(filled_in, start=1):
                command = command.replace(f"%{letter}", f'"${number}"')
            line = shlex.join([*jail, command, "sh"]).replace("%", "%%" if filled_in else "%")
            config.append(f"{key}={line}{''.join(f' %{letter}' for letter in filled_in)}")
        return config
