"""The parts of the daemon that every actor, command and poll shares."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from weakref import WeakValueDictionary

import trio

from sequantd.agents.capabilities import PROVIDERS
from sequantd.agents.driver import Driver
from sequantd.engine.cleanup_turns import CleanupTurns
from sequantd.engine.drain import Drain
from sequantd.engine.workplace import Workplace
from sequantd.errors import StepError
from sequantd.forge.hosts import Hosts
from sequantd.git.branch import Branch
from sequantd.log.queries import Clock
from sequantd.log.store import Log
from sequantd.model.refs import IssueRef
from sequantd.network.registries import Registries
from sequantd.paths import Paths
from sequantd.process.environment import Environment
from sequantd.process.runner import Runner
from sequantd.process.sandbox.probe import Bubblewrap
from sequantd.process.sandbox.scope import Limiter
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.schedule import Conditions, Lease
from sequantd.settings.mcp import secrets_of
from sequantd.settings.project_variables import Environments
from sequantd.settings.run_files import load_run_files
from sequantd.settings.schema import DaemonSettings
from sequantd.workflow.retry_policy import Timing


@dataclass(frozen=True)
class Health:
    """How the daemon's background work has been going. `status` shows it, and it is not logged."""

    poll_errors: dict[str, list[str]] = field(default_factory=dict)  # by repository, those of its last poll
    last_good_polls: dict[str, datetime] = field(default_factory=dict)  # by repository
    skipped_issues: dict[str, dict[IssueRef, str]] = field(default_factory=dict)  # by intake, with the reasons
    notify_errors: dict[str, str] = field(default_factory=dict)  # by command, that of its last try
    cleanup_errors: dict[IssueRef, str] = field(default_factory=dict)  # of those that will be tried again


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """The log, the settings, and the adapters to the outside world. The simulation replaces the adapters."""

    log: Log
    clock: Clock
    paths: Paths
    settings: DaemonSettings

    drivers: Mapping[str, Driver]
    runner: Runner
    hosts: Hosts
    branch: Callable[[Workplace, Environment], Branch]
    environments: Environments
    bubblewrap: Bubblewrap
    limiter: Limiter
    registries: Registries

    drain: Drain = field(default_factory=Drain)
    health: Health = field(default_factory=Health)
    leases: list[Lease] = field(default_factory=list)
    reopening: list[IssueRef] = field(default_factory=list)  # a request is about to open a run for each
    followed: list[Collection[IssueRef]] = field(default_factory=list)  # the side runs of each waiting client
    cleanups: CleanupTurns = field(default_factory=CleanupTurns)
    _locks: WeakValueDictionary[str, trio.Lock] = field(default_factory=WeakValueDictionary)

    def __post_init__(self) -> None:
        self.log.secrets.load = self._load_secrets

    def _load_secrets(self, stream: str) -> None:
        """Learn an issue's secrets again after a restart, before anything is logged or posted for it."""
        if stream == DAEMON:
            return
        state = self.log.state(stream)
        if state is None:
            return
        with suppress(StepError):  # the file with its variables is gone, which its next step reports
            self.environments.variables(state.ref, state.run.options, {"SEQUANT_CHECKOUT": state.run.target.checkout})
            if state.run.options.mcp:
                for secret in secrets_of(load_run_files(self.paths, state.ref).mcp):
                    self.log.secrets.add(secret, stream)

    def lock(self, name: str) -> trio.Lock:
        """Return the lock that whoever changes a worktree holds: the issue's actor, `take`, `check` or `clean`."""
        return self._locks.setdefault(name, trio.Lock())

    def conditions(self) -> Conditions:
        """Return what the scheduler needs to know besides the queue."""
        now = self.clock()
        left_today = None
        if self.settings.daily_budget_usd is not None:
            left_today = round(self.settings.daily_budget_usd - self.spent_today(), 8)
        return Conditions(
            now=now,
            tomorrow=local_midnight(now, days=1),
            daemon=self.log.daemon_state,
            providers=PROVIDERS,
            concurrency=self.settings.concurrency,
            ceiling=self.settings.usage_ceiling,
            wake_buffer=self.settings.wake_buffer_seconds,
            left_today=left_today,
            leases=tuple(self.leases),
        )

    def spent_today(self) -> float:
        """Return the dollars that agents have cost since local midnight."""
        return round(self.log.spent_since(local_midnight(self.clock())), 8)

    def timing(self) -> Timing:
        """Return the time and the settings that the retry policy works with."""
        return Timing(self.clock(), self.settings.retry_base_seconds, self.settings.wake_buffer_seconds)


def local_midnight(now: datetime, days: int = 0) -> datetime:
    """Return the start of the local day, `days` days on. A day on which the clocks change is not 24 hours long."""
    return datetime.combine(now.astimezone().date() + timedelta(days), time()).astimezone(UTC)
