"""What a step works with."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import trio

from sequantd.engine import confinement, keep_work
from sequantd.engine.runtime import Runtime
from sequantd.errors import LogUnwritable, Outage, StepError
from sequantd.forge.forge import Forge
from sequantd.forge.tracker import Tracker
from sequantd.git.branch import Branch
from sequantd.model.events import Event, Progress, WaitStarted
from sequantd.process.environment import Environment
from sequantd.process.shell import Background
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.text import one_line
from sequantd.workflow.state import BY_HAND, State

SEAL_SECONDS = 10
# Commits that an agent or a test makes would otherwise wait on a key that only the daemon can reach.
NO_SIGNING = {"GIT_CONFIG_PARAMETERS": "'commit.gpgsign=false' 'tag.gpgsign=false'"}


@dataclass(frozen=True)
class Context:
    runtime: Runtime
    state: State  # as it was when the step was chosen
    running: list[Background] = field(default_factory=list)  # the services, which outlast a step
    elsewhere: Path | None = None  # a scratch worktree, in which commands run instead

    @property
    def now(self) -> State:
        return self.runtime.log.state(self.state.ref) or self.state

    def mask(self, text: str) -> str:
        return self.runtime.log.secrets.mask(text, self.state.ref)

    @property
    def public_state(self) -> State:
        """The state to write posts from. A log may hold a secret from before it was known, or from an older version."""
        return self.runtime.log.secrets.masked(self.state, self.state.ref)

    async def append(self, *events: Event, shared: Sequence[Event] = ()) -> None:
        if any(isinstance(event, WaitStarted) for event in events):
            await self.leave_worktree()  # first, since whoever hears of the event may walk straight in
        await self.runtime.log.append_with_retry({self.state.ref: events, DAEMON: shared})

    async def leave_worktree(self) -> None:
        with trio.move_on_after(SEAL_SECONDS, shield=True), suppress(OSError, Outage, StepError):
            await keep_work.take_over_agents_git(self)
        with trio.move_on_after(SEAL_SECONDS, shield=True), suppress(OSError, Outage, StepError):
            await self.bare_branch.edit_guard.close(mid_phase=self.now.implementation.pending is not None)

    def append_best_effort(self, event: Event, stream: str | None = None) -> None:
        """For what is not worth stopping an agent over. It is dropped if the disk is full."""
        with suppress(LogUnwritable):
            self.runtime.log.append(stream or self.state.ref, event)

    def progress(self, text: str, phase: str | None = None, iteration: int | None = None) -> None:
        # Masked first, since clipping could leave half a secret that would no longer be recognised.
        self.append_best_effort(Progress(one_line(self.mask(text)), phase, iteration))

    @cached_property
    def branch(self) -> Branch:
        return self.runtime.branch(self.state, self.environment("hooks"))

    @cached_property
    def bare_branch(self) -> Branch:
        """Without the repository's variables, for what runs no hook."""
        return self.runtime.branch(self.state, self._confined(Environment(), "hooks"))

    @property
    def forge(self) -> Forge:
        """The forge that the branch is published to. A run that has none has no step that asks for it."""
        assert self.state.run.target.repo is not None
        return self.runtime.hosts.forge(self.state.run.target.repo)

    @property
    def tracker(self) -> Tracker:
        assert self.state.run.target.repo is not None
        return self.runtime.tracker(self.state.run.target.repo)

    @property
    def worktree(self) -> Path:
        return self.elsewhere or Path(self.state.run.target.worktree or self.runtime.paths.worktree(self.state.ref))

    def output_file(self, name: str) -> Path:
        """A path beside the log that sorts among the events, and that no other step has had."""
        return self.runtime.paths.outputs(self.state.ref) / f"{self.runtime.log.seq:08}-{name}"

    def environment(self, phase: str) -> Environment:
        ref, run = self.state.ref, self.state.run
        ours = {
            "SEQUANT_ORCHESTRATOR": "sequant-run",
            "SEQUANT_PHASE": phase,
            "SEQUANT_ISSUE": ref.path or str(ref.number),
            "SEQUANT_WORKTREE": str(self.worktree),
            "SEQUANT_CHECKOUT": run.target.checkout,
            "SEQUANT_SLOT": str(self.state.scheduling.slot),
        }
        if run.options.services:
            ours["SEQUANT_TMP"] = str(self.runtime.paths.scratch(ref))
        defaults = dict(NO_SIGNING) if run.target.signs and phase not in ("hooks", BY_HAND) else {}
        if phase in ("setup", "service", "checks"):
            defaults["HUSKY"] = "0"  # its install writes to the config that we share with the user's checkout
        variables = defaults | self.runtime.environments.variables(ref, run.options, ours)
        return self._confined(Environment(variables, run.options.wrapper), phase)

    async def environment_with_git(self, phase: str, name: str = "command") -> Environment:
        """For a command that is about to start. Commands that run at the same time need different names."""
        environment = self.environment(phase)
        if environment.sandbox is None:
            return environment
        sandbox = await self.bare_branch.files.git.with_private_git(environment.sandbox, name)
        return replace(environment, sandbox=sandbox)

    def _confined(self, environment: Environment, phase: str) -> Environment:
        runtime, state = self.runtime, self.state
        if phase == BY_HAND or not (
            bwrap := confinement.program_for(state.run.options, runtime.settings, runtime.bubblewrap)
        ):
            return environment
        variables = {**runtime.environments.base, **environment.variables}
        sandbox = confinement.sandbox_for(bwrap, runtime.paths, state, self.worktree, phase, variables)
        return replace(environment, sandbox=sandbox)
