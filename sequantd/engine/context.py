"""What a step works with: the issue's state, its stream in the log, its worktree and its branch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import trio

from sequantd.engine import keep_work
from sequantd.engine.environment import bare_environment, environment_for
from sequantd.engine.runtime import Runtime
from sequantd.engine.workplace import HOOKS, Isolation, Workplace
from sequantd.errors import LogUnwritable, Outage, StepError
from sequantd.forge.forge import Forge
from sequantd.git.branch import Branch
from sequantd.model.events import Event, Progress, WaitStarted
from sequantd.process.environment import Environment
from sequantd.process.runner import Background
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.text import one_line
from sequantd.workflow.state import State

LEAVE_WORKTREE_SECONDS = 10  # for each of the two things that `leave_worktree` does


@dataclass(frozen=True)
class Context:
    """One issue, as one step sees it. Each step gets a new context."""

    runtime: Runtime
    state: State  # as it was when the step was chosen
    running: list[Background] = field(default_factory=list)  # the issue's services, which outlast a step
    isolation: Isolation = field(default_factory=Isolation)

    # The log

    @property
    def now(self) -> State:
        """The latest state, with whatever has been logged since the step was chosen."""
        return self.runtime.log.state(self.state.ref) or self.state

    @property
    def public_state(self) -> State:
        """The state to write posts from. A log may hold a secret from before it was known, or from an older version."""
        return self.runtime.log.secrets.masked(self.state, self.state.ref)

    def mask(self, text: str) -> str:
        """Return the text without the secrets that are known for this issue."""
        return self.runtime.log.secrets.mask(text, self.state.ref)

    async def append(self, *events: Event, shared: Sequence[Event] = ()) -> None:
        """Log events in the issue's stream and, in the same transaction, the `shared` ones in the daemon's."""
        if any(isinstance(event, WaitStarted) for event in events):
            await self.leave_worktree()  # first, since whoever hears of the event may walk straight in
        await self.runtime.log.append_with_retry({self.state.ref: events, DAEMON: shared})

    def append_best_effort(self, event: Event, stream: str | None = None) -> None:
        """Log an event that is not worth stopping an agent over. It is dropped if the disk is full."""
        with suppress(LogUnwritable):
            self.runtime.log.append(stream or self.state.ref, event)

    def progress(self, text: str, phase: str | None = None, iteration: int | None = None) -> None:
        """Log one line that says what the step is doing."""
        # Masked first, since clipping could leave half a secret that would no longer be recognised.
        self.append_best_effort(Progress(one_line(self.mask(text)), phase, iteration))

    def output_file(self, name: str) -> Path:
        """Return a path beside the log that sorts among the events, and that no other step has had."""
        return self.runtime.paths.outputs(self.state.ref) / f"{self.runtime.log.seq:08}-{name}"

    # The worktree and the branch

    @property
    def worktree(self) -> Path:
        """The worktree's path, which follows from the ref unless the issue was imported or is being triaged."""
        named = self.state.run.target.worktree
        if named:
            return Path(named)
        return self.runtime.paths.worktree(self.state.ref)

    @property
    def workplace(self) -> Workplace:
        """The worktree, with the settings for the programs that run in it."""
        return Workplace(
            name=self.state.ref,
            issue=self.state.ref,
            slot=self.state.scheduling.slot,
            worktree=self.worktree,
            target=self.state.run.target,
            options=self.state.run.options,
            isolation=self.isolation,
        )

    def environment(self, purpose: str) -> Environment:
        """Return the environment for a program in the worktree. `workplace.py` says what a purpose is."""
        return environment_for(self.runtime, self.workplace, purpose)

    @cached_property
    def branch(self) -> Branch:
        """The issue's branch, whose hooks run with the repository's variables and wrapper."""
        return self.runtime.branch(self.workplace, self.environment(HOOKS))

    @cached_property
    def bare_branch(self) -> Branch:
        """The branch for what runs no hook. It works even if the file with the run's variables is gone."""
        return self.runtime.branch(self.workplace, bare_environment(self.runtime, self.workplace))

    async def leave_worktree(self) -> None:
        """Hand the worktree back to people: take over what the agent did with git, and record how the files stand.

        This works during a cancellation too, and does as much as it can if git fails.
        """
        if self.state.run.triage:
            return  # its checkout is nobody's
        with trio.move_on_after(LEAVE_WORKTREE_SECONDS, shield=True), suppress(OSError, Outage, StepError):
            await keep_work.take_over_agents_git(self)
        with trio.move_on_after(LEAVE_WORKTREE_SECONDS, shield=True), suppress(OSError, Outage, StepError):
            await self.bare_branch.edit_guard.close(mid_phase=self.now.implementation.pending is not None)

    # Where the issue is published

    @property
    def forge(self) -> Forge:
        """The forge that the branch is published to. A run that has none has no step that asks for it."""
        assert self.state.run.target.repo is not None
        return self.runtime.hosts.forge(self.state.run.target.repo, self.state.run.options.trust)
