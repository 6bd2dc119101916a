"""The daemon's parts, which every actor and request shares."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from weakref import WeakValueDictionary

import trio

from sequantd.agents.capabilities import PROVIDERS
from sequantd.agents.driver import Driver
from sequantd.engine.drain import Drain
from sequantd.engine.workplace import Workplace
from sequantd.errors import StepError
from sequantd.forge.hosts import Hosts
from sequantd.git.branch import Branch
from sequantd.log.queries import Clock
from sequantd.log.store import Log
from sequantd.model.refs import IssueRef
from sequantd.paths import Paths
from sequantd.process.environment import Environment
from sequantd.process.runner import Runner
from sequantd.process.sandbox.probe import Bubblewrap
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.schedule import Conditions, Lease
from sequantd.settings.environments import Environments
from sequantd.settings.mcp import secrets_of
from sequantd.settings.run_files import load_run_files
from sequantd.settings.schema import DaemonSettings
from sequantd.workflow.retry_policy import Timing

CLEANUPS_AT_ONCE = 4  # a clean-up needs no slot, and hundreds may be due together


@dataclass(frozen=True)
class Runtime:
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
    drain: Drain = field(default_factory=Drain)
    leases: list[Lease] = field(default_factory=list)
    reopening: list[IssueRef] = field(default_factory=list)  # cancelled only for `--force` to plan them afresh
    poll_faults: dict[str, list[str]] = field(default_factory=dict)  # by repository, those of its last poll
    polled: dict[str, datetime] = field(default_factory=dict)  # by repository, when a poll last had none
    notify_faults: dict[str, str] = field(default_factory=dict)  # by command, that of its last try
    passed_over: dict[str, dict[IssueRef, str]] = field(default_factory=dict)  # by intake and ref, why
    cleanup_errors: dict[IssueRef, str] = field(default_factory=dict)  # of those that will be tried again
    cleanups: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(CLEANUPS_AT_ONCE))
    _locks: WeakValueDictionary[str, trio.Lock] = field(default_factory=WeakValueDictionary)

    def __post_init__(self) -> None:
        self.log.secrets.load = self._load_secrets

    def _load_secrets(self, ref: str) -> None:
        """Learn an issue's secrets again after a restart, before anything is logged or posted for it."""
        state = self.log.state(ref) if ref != DAEMON else None
        if state is None:
            return
        with suppress(StepError):  # the file with its variables is gone, which its next step reports
            self.environments.variables(state.ref, state.run.options, {"SEQUANT_CHECKOUT": state.run.target.checkout})
            servers = load_run_files(self.paths, state.ref).mcp if state.run.options.mcp else {}
            for secret in secrets_of(servers):
                self.log.secrets.add(secret, ref)

    def lock(self, name: str) -> trio.Lock:
        """Held by whoever changes an issue's worktree: its actor, `take`, `check` or `clean`."""
        return self._locks.setdefault(name, trio.Lock())

    def conditions(self) -> Conditions:
        now, settings = self.clock(), self.settings
        budget = settings.daily_budget_usd
        return Conditions(
            now=now,
            tomorrow=local_midnight(now, days=1),
            daemon=self.log.daemon_state,
            providers=PROVIDERS,
            concurrency=settings.concurrency,
            ceiling=settings.usage_ceiling,
            wake_buffer=settings.wake_buffer_seconds,
            left_today=None if budget is None else round(budget - self.spent_today(), 8),
            leases=tuple(self.leases),
        )

    def spent_today(self) -> float:
        return round(self.log.spent_since(local_midnight(self.clock())), 8)

    def timing(self) -> Timing:
        return Timing(self.clock(), self.settings.retry_base_seconds, self.settings.wake_buffer_seconds)


def local_midnight(now: datetime, days: int = 0) -> datetime:
    """By the calendar, since a day on which the clocks change is not 24 hours long."""
    return datetime.combine(now.astimezone().date() + timedelta(days), time()).astimezone(UTC)
