"""The `Runner` in memory. It knows the commands `install`, `test`, `up`, `ready` and `down`."""

import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.model import events as ev
from sequantd.model.results import CommandResult

ON_BASE = (ev.ChecksStarted, ev.TestsOnBaseStarted, ev.ServiceReady)


@dataclass
class Background:
    """An `up` that has returned."""

    file: Path
    failure: int | None = None
    output: str = ""

    async def returned(self):
        pass

    async def end(self):
        self.failure = 128 + signal.SIGTERM


class Shell:
    def __init__(self, sim):
        self.sim = sim
        self.green = set()  # the commits on which `test` has passed
        self.ports = {}  # by slot, the issue whose service has it. Like a container, one outlives a killed daemon
        self.broken = set()  # the issues whose service has stopped answering

    async def run(self, command, cwd, env, timeout, output):
        started = trio.current_time()
        exit_code = None
        printed = ""
        with trio.move_on_after(timeout):
            exit_code, printed = await self._execute(command, cwd, env.variables)
        return CommandResult(command, exit_code, round(trio.current_time() - started, 3), printed, str(output))

    async def start(self, command, cwd, env, output):
        number = int(env.variables["SEQUANT_ISSUE"])
        slot = env.variables["SEQUANT_SLOT"]
        await self.sim.begin(number, ev.ServiceStarted, seconds=2)
        assert slot not in self.ports, "a port was in use"
        self.ports[slot] = number
        self.sim.point("the effect of `up`")
        return Background(output)

    async def empty(self, directory):
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)

    def require_service(self, env):
        if "SEQUANT_TMP" in env:
            assert self.ports.get(env["SEQUANT_SLOT"]) == int(env["SEQUANT_ISSUE"]), "it ran without its service"

    async def _execute(self, command, cwd, variables):
        """Return a command's exit code and output."""
        number = int(variables["SEQUANT_ISSUE"])
        if command == "ready":
            return int(number in self.broken), ""
        if command == "down":
            await self.sim.begin(number, ev.ServicesStopRequested, seconds=2)
            assert self.ports.pop(variables["SEQUANT_SLOT"], number) == number, "it stopped another's service"
            self.broken.discard(number)
            self.sim.point("the effect of `down`")
            return 0, ""

        self.require_service(variables)
        on_base = cwd == Path("base")
        intent = ev.SetupStarted if command == "install" else ev.ChecksStarted
        await self.sim.begin(number, ON_BASE if on_base else intent, seconds=20)
        tests_the_branch = command == "test" and not on_base
        failed = tests_the_branch and len(self.sim.repo.files(number)) <= self.sim.red_passes.get(number, 0)
        if tests_the_branch and not failed:
            self.green.add(self.sim.repo.worktrees[number].head)
        self.sim.point(f"the effect of `{command}`")
        if failed:
            return 1, "it failed"
        return 0, ""
