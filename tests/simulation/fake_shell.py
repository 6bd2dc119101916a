"""The user's commands and services in memory."""

from pathlib import Path
from types import SimpleNamespace

from sequantd.model import events as ev
from sequantd.model.results import CommandResult

ON_BASE = (ev.ChecksStarted, ev.TestsTrialStarted, ev.ServiceReady)


class Shell:
    def __init__(self, sim):
        self.sim, self.green = sim, set()
        self.ports = {}  # by slot, the issue whose service has it. Like a container, one outlives a killed daemon
        self.broken = set()

    async def start(self, command, cwd, env, output):
        number, slot = int(env.variables["SEQUANT_ISSUE"]), env.variables["SEQUANT_SLOT"]
        await self.sim.begin(number, ev.ServiceStarted, seconds=2)
        assert slot not in self.ports, "a port was in use"
        self.ports[slot] = number
        self.sim.point("the effect of `up`")
        return SimpleNamespace(failure=None, output="", file=output, returned=self.empty, end=self.empty)

    async def empty(self, *args):
        pass

    def require_service(self, env):
        if "SEQUANT_TMP" in env:
            assert self.ports.get(env["SEQUANT_SLOT"]) == int(env["SEQUANT_ISSUE"]), "it ran without its service"

    async def run(self, command, cwd, env, timeout, output):
        number, slot = int(env.variables["SEQUANT_ISSUE"]), env.variables["SEQUANT_SLOT"]
        if command == "ready":
            return CommandResult(command, int(number in self.broken), 0)
        if command == "down":
            await self.sim.begin(number, ev.ServicesStopRequested, seconds=2)
            assert self.ports.pop(slot, number) == number, "it stopped another's service"
            self.broken.discard(number)
            self.sim.point("the effect of `down`")
            return CommandResult(command, 0, 2)
        self.require_service(env.variables)
        intent = ev.SetupStarted if command == "install" else ev.ChecksStarted
        await self.sim.begin(number, ON_BASE if cwd == Path("base") else intent, seconds=20)
        on_branch = command == "test" and cwd != Path("base")
        red = on_branch and len(self.sim.repo.files(number)) <= self.sim.red_passes.get(number, 0)
        if on_branch and not red:
            self.green.add(self.sim.repo.worktrees[number].head)
        self.sim.point(f"the effect of `{command}`")
        return CommandResult(command, int(red), 20, "it failed" if red else "")
