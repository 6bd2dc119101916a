"""What holds for every issue, from the daemon's own stream: a pause, a hold, usage windows and intakes."""

from datetime import datetime

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import UsageWindow
from sequantd.model.value import Value

DAEMON = "daemon"  # the stream's name, which no ref can be


class DaemonState(Value):
    paused: bool = False
    hold: Failure | None = None
    wake_at: datetime | None = None  # set from a usage limit until an agent has got through again
    windows: tuple[UsageWindow, ...] = ()
    intakes: tuple[ev.IntakeAdded, ...] = ()


def apply_to_daemon_state(account: DaemonState, record: ev.Record) -> DaemonState:
    match event := record.event:
        case ev.QueuePaused():
            return replace(account, paused=True)
        case ev.QueueHeld():
            return replace(account, hold=event.error)
        case ev.QueueResumed():
            return replace(account, paused=False, hold=None)
        case ev.UsageLimitReached():
            return replace(account, wake_at=max(event.wake_at, account.wake_at or event.wake_at))
        case ev.UsageLimitWaived():
            return replace(account, wake_at=account.wake_at and record.time, windows=())
        case ev.UsageLimitLifted():
            return replace(account, wake_at=None)
        case ev.UsageReported():
            latest = {window.name: window for window in (*account.windows, *event.windows)}
            return replace(account, windows=tuple(latest.values()))
        case ev.IntakeAdded() | ev.IntakeRemoved():
            others = tuple(each for each in account.intakes if intake_name(each) != intake_name(event))
            return replace(account, intakes=(*others, event) if isinstance(event, ev.IntakeAdded) else others)
    return account


def intake_name(intake: ev.IntakeAdded | ev.IntakeRemoved) -> str:
    """GitHub's labels ignore case."""
    return f"{intake.repo}:{intake.label.casefold()}"
