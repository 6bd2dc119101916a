"""The `Runner` in memory. It knows the commands `install`, `test`, `verify`, `up`, `ready` and `down`."""

import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.git.clean_checkout import Version
from sequantd.model import events as ev
from sequantd.model.results import CommandResult
from tests.simulation.fake_git import CLEAN, IN_CLEAN_CHECKOUT

IN_WORKTREE = (ev.ChecksStarted, ev.ExperimentStarted)


@dataclass
class Background:
    """An `up` that has returned."""

    file: Path
    failure: int | None = None
    output: str = ""
    limit_reached = None

    async def returned(self):
        pass

    async def end(self):
        self.failure = 128 + signal.SIGTERM


class Shell:
    def __init__(self, sim):
        self.sim = sim
        self.green = set()  # the commits on which `test` has passed
        self.flaked = set()  # the commits on which it has failed by chance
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
        if cwd == CLEAN:
            await self.sim.begin(number, IN_CLEAN_CHECKOUT, seconds=20)
            version = self.sim.repo.clean_checkouts[number].version
        else:
            await self.sim.begin(number, ev.SetupStarted if command == "install" else IN_WORKTREE, seconds=20)
            version = Version(self.sim.repo.worktrees[number].head)
        passed = self._passes(command, number, version)
        self.sim.point(f"the effect of `{command}`")
        if passed:
            return 0, ""
        return 1, "it failed"

    def _passes(self, command, number, version):
        repo = self.sim.repo
        files = repo.content(version.commit, number)
        if command == "verify":
            return bool(files)
        if command != "test" or not files:
            return True
        if version.contents or "app" in version.from_base:
            return number not in self.sim.tested  # a test notices that the source is old
        if version.from_base:
            return True
        if len(files) <= self.sim.red_passes.get(number, 0):
            return False
        if number in self.sim.flaky and version.commit not in self.flaked:
            self.flaked.add(version.commit)
            return False
        self.green.add(version.commit)
        return True
