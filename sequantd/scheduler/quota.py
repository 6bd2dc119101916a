"""A provider's usage limits and hold, which all agents of that provider share.

After a usage limit, nothing starts until the wake time. Then one issue goes first, and the others follow once the
model has answered it. So a limit that has not really reset costs one attempt, and not one for each issue.
"""

from collections.abc import Iterable
from datetime import datetime
from enum import IntEnum

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import UsageWindow
from sequantd.model.value import Value


class Quota(Value):
    """What is known of one provider's account."""

    hold: Failure | None = None  # a failed sign-in or payment, which stops its agents until `resume`
    wake_at: datetime | None = None  # set from a usage limit until an agent has got through again
    windows: tuple[UsageWindow, ...] = ()

    def apply(self, record: ev.Record) -> "Quota":
        """Return the quota after an event that concerns its provider."""
        event = record.event
        match event:
            case ev.QueueHeld():
                return replace(self, hold=event.error)
            case ev.QueueResumed():
                return replace(self, hold=None)
            case ev.UsageLimitReached() if self.wake_at is None or event.wake_at > self.wake_at:
                return replace(self, wake_at=event.wake_at)
            case ev.UsageLimitWaived() if self.wake_at:
                return replace(self, wake_at=record.time, windows=())  # one issue still goes first
            case ev.UsageLimitWaived():
                return replace(self, windows=())
            case ev.UsageLimitLifted():
                return replace(self, wake_at=None)
            case ev.UsageReported():
                latest = {window.name: window for window in (*self.windows, *event.windows)}
                return replace(self, windows=tuple(latest.values()))
        return self


class Stage(IntEnum):
    """How close an issue is to asking the model."""

    QUEUED = 0
    HAS_SLOT = 1
    AGENT_RUNNING = 2


class Contender(Value):
    """An issue that may be the one to go first after a usage limit."""

    provider: str | None
    stage: Stage


def another_goes_first(issue: Contender, others: Iterable[Contender]) -> bool:
    """Tell whether another issue of the same provider is closer to asking the model.

    So a queued issue waits for any that has a slot, and one that has a slot waits only for a running agent.
    """
    if issue.provider is None:
        return False
    return any(other.provider == issue.provider and other.stage > issue.stage for other in others)
