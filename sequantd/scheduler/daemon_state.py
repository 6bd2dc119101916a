"""The state that all issues share, folded from the daemon's own stream: the pause, the quotas and the intakes."""

from datetime import datetime

from msgspec import field
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import UsageWindow
from sequantd.model.value import Value
from sequantd.scheduler.command_ledger import CommandLedger
from sequantd.scheduler.quota import Quota

DAEMON = "daemon"  # the stream's name, which no ref can be


class DaemonState(Value):
    """Whether the queue is paused, each provider's quota, and the labels whose issues are queued automatically."""

    paused: bool = False
    quotas: dict[str, Quota] = field(default_factory=dict)  # by provider
    intakes: tuple[ev.IntakeAdded, ...] = ()
    intakes_since: dict[str, datetime] = field(default_factory=dict)  # by repository, since when it has had one
    commands: CommandLedger = field(default_factory=CommandLedger)

    def quota(self, provider: str | None) -> Quota:
        """Return a provider's quota. An agent with no known provider shares no limit and no hold."""
        if provider is None:
            return Quota()
        return self.quotas.get(provider, Quota())

    # These three sum up all providers, for what reports on the queue or releases it as a whole.

    @property
    def hold(self) -> Failure | None:
        """The hold of a provider that has one."""
        return next((quota.hold for quota in self.quotas.values() if quota.hold), None)

    @property
    def wake_at(self) -> datetime | None:
        """The latest wake time of any provider."""
        return max((quota.wake_at for quota in self.quotas.values() if quota.wake_at), default=None)

    @property
    def windows(self) -> tuple[UsageWindow, ...]:
        """The usage windows of every provider."""
        return tuple(window for quota in self.quotas.values() for window in quota.windows)


def apply_to_daemon_state(state: DaemonState, record: ev.Record) -> DaemonState:
    """Return the state after an event of the daemon's stream."""
    event = record.event
    match event:
        case ev.QueueHeld() | ev.UsageLimitReached() | ev.UsageLimitLifted() | ev.UsageReported():
            quota = state.quota(event.provider).apply(record)
            return replace(state, quotas=state.quotas | {event.provider: quota})
        case ev.QueuePaused():
            return replace(state, paused=True)
        case ev.QueueResumed():
            return replace(state, paused=False, quotas=_apply_to_every_quota(state, record))
        case ev.UsageLimitWaived():
            return replace(state, quotas=_apply_to_every_quota(state, record))
        case ev.IntakeAdded():
            return _with_intakes(state, (*_other_intakes(state, event), event), record.time)
        case ev.IntakeRemoved():
            return _with_intakes(state, _other_intakes(state, event), record.time)
        case ev.CommandReceived() | ev.CommandAcknowledged() | ev.LogRepaired():
            return replace(state, commands=state.commands.apply(record))
    return state


def intake_name(intake: ev.IntakeAdded | ev.IntakeRemoved) -> str:
    """Return the name that identifies an intake. Labels are compared without case."""
    return f"{intake.repo}:{intake.label.casefold()}"


def _apply_to_every_quota(state: DaemonState, record: ev.Record) -> dict[str, Quota]:
    """Apply an event of `sequantctl resume`, which names no provider."""
    return {provider: quota.apply(record) for provider, quota in state.quotas.items()}


def _with_intakes(state: DaemonState, intakes: tuple[ev.IntakeAdded, ...], now: datetime) -> DaemonState:
    since = {str(intake.repo): state.intakes_since.get(str(intake.repo), now) for intake in intakes}
    return replace(state, intakes=intakes, intakes_since=since)


def _other_intakes(state: DaemonState, event: ev.IntakeAdded | ev.IntakeRemoved) -> tuple[ev.IntakeAdded, ...]:
    return tuple(intake for intake in state.intakes if intake_name(intake) != intake_name(event))
