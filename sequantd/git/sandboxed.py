"""What git would run of the repository's, run in the sandbox instead: hooks, filters and the wrapper."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import IO

import trio

from sequantd.errors import StepError
from sequantd.git.errors import reason
from sequantd.git.unattended import TIMEOUT_SECONDS, UNATTENDED
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.process.spawn import BOUNDED, capture, launched
from sequantd.variables import EVERY_CHILD, select


class SandboxedGit:
    def __init__(self, project: Environment, sandbox: Sandbox, env: Mapping[str, str]) -> None:
        self.project, self.sandbox, self._env = project, sandbox, env

    async def run(self, sandbox: Sandbox, script: str, *args: str, stdin: bytes = b"") -> CompletedProcess[bytes]:
        """With the project's wrapper and variables, and nothing to sign or sign in with."""
        base = select(self._env, EVERY_CHILD, ["GIT_AUTHOR_*", "GIT_COMMITTER_*", "EMAIL"])
        line, env = replace(self.project, sandbox=sandbox).start(["/bin/sh", "-c", script, "sh", *args], base)
        with trio.move_on_after(TIMEOUT_SECONDS):
            return _checked(await capture(launched(line), sandbox.worktree, env | UNATTENDED | {BOUNDED: "2"}, stdin))
        raise StepError("timeout", f"A git hook did not finish in {TIMEOUT_SECONDS // 60} minutes.")

    async def run_bare(self, sandbox: Sandbox, script: str, stdin: bytes, output: IO[bytes]) -> CompletedProcess[bytes]:
        """Without the project's wrapper and variables. What it prints goes to a file."""
        line, env = Environment(sandbox=sandbox).start(["/bin/sh", "-c", script], select(self._env, EVERY_CHILD))
        with trio.move_on_after(TIMEOUT_SECONDS):
            done = await trio.run_process(
                launched(line),
                cwd=sandbox.worktree,
                env=env | UNATTENDED | {BOUNDED: "2"},
                stdin=stdin,
                stdout=output,
                capture_stderr=True,
                check=False,
            )
            return _checked(done)
        raise StepError("timeout", f"git did not finish in the sandbox in {TIMEOUT_SECONDS // 60} minutes.")

    def drivers(self, worktree: Path, drivers: Sequence[tuple[str, str]]) -> list[str]:
        """As settings. The agent chooses by attributes which of them run, and they may run scripts that it can edit."""
        if not drivers:
            return []
        sandbox = replace(self.sandbox, worktree=worktree)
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


def _checked(done: CompletedProcess[bytes]) -> CompletedProcess[bytes]:
    if done.returncode and done.stderr.startswith(b"bwrap: "):
        raise StepError("environment", "The sandbox could not be set up.", f"Fix this: {reason(done)}")
    return done
