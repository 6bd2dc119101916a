"""What a step works with."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from sequantd.actors.drain import Drain
from sequantd.agents.driver import Driver
from sequantd.errors import LogUnwritable
from sequantd.forge.tracker import Tracker
from sequantd.git.branch import Branch
from sequantd.log.store import Clock, Log
from sequantd.places import Places
from sequantd.process.shell import Shell
from sequantd.settings.schema import DaemonSettings
from sequantd.text import one_line
from sequantd.workflow.account import DAEMON
from sequantd.workflow.events import Event, Progress
from sequantd.workflow.issue import Repo
from sequantd.workflow.names import issue_number, task_path
from sequantd.workflow.schedule import Conditions
from sequantd.workflow.setbacks import Timing
from sequantd.workflow.state import State


@dataclass(frozen=True)
class Services:
    log: Log
    clock: Clock
    places: Places
    settings: DaemonSettings
    driver: Driver
    shell: Shell
    tracker: Callable[[Repo], Tracker]
    branch: Callable[[State], Branch]
    drain: Drain = field(default_factory=Drain)

    def conditions(self) -> Conditions:
        now, settings = self.clock(), self.settings
        budget = settings.daily_budget_usd
        return Conditions(
            now=now,
            tomorrow=local_midnight(now, days=1),
            account=self.log.account,
            concurrency=settings.concurrency,
            ceiling=settings.usage_ceiling,
            wake_buffer=settings.wake_buffer_seconds,
            left_today=None if budget is None else round(budget - self.spent_today(), 8),
        )

    def spent_today(self) -> float:
        return round(self.log.spent_since(local_midnight(self.clock())), 8)

    def timing(self) -> Timing:
        return Timing(self.clock(), self.settings.retry_base_seconds, self.settings.wake_buffer_seconds)


def local_midnight(now: datetime, days: int = 0) -> datetime:
    """By the calendar, since a day on which the clocks change is not 24 hours long."""
    return datetime.combine(now.astimezone().date() + timedelta(days), time()).astimezone(UTC)


@dataclass(frozen=True)
class Context:
    services: Services
    state: State  # as it was when the step was chosen

    async def append(self, *events: Event, shared: Sequence[Event] = ()) -> None:
        await self.services.log.append_patiently({self.state.ref: events, DAEMON: shared})

    def mention(self, event: Event, stream: str | None = None) -> None:
        """For what is not worth stopping an agent over. It is dropped if the disk is full."""
        with suppress(LogUnwritable):
            self.services.log.append(stream or self.state.ref, event)

    def progress(self, text: str, phase: str | None = None, iteration: int | None = None) -> None:
        # Masked first, since clipping could leave half a secret that would no longer be recognised.
        self.mention(Progress(one_line(self.services.log.secrets.mask(text)), phase, iteration))

    @property
    def branch(self) -> Branch:
        return self.services.branch(self.state)

    @property
    def tracker(self) -> Tracker:
        assert self.state.run.target.repo is not None
        return self.services.tracker(self.state.run.target.repo)

    @property
    def worktree(self) -> Path:
        return self.services.places.worktree(self.state.ref)

    def output_file(self, name: str) -> Path:
        """A path beside the log that sorts among the events, and that no other step has had."""
        return self.services.places.outputs(self.state.ref) / f"{self.services.log.seq:08}-{name}"

    def env(self, phase: str, worktree: Path) -> dict[str, str]:
        ref = self.state.ref
        return {
            "SEQUANT_ORCHESTRATOR": "sequant-run",
            "SEQUANT_PHASE": phase,
            "SEQUANT_ISSUE": task_path(ref) or str(issue_number(ref)),
            "SEQUANT_WORKTREE": str(worktree),
        }
