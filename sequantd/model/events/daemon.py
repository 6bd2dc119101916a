"""The daemon's own stream: what holds for every issue."""

from datetime import datetime

from sequantd.model.events.base import Event
from sequantd.model.failures import Failure
from sequantd.model.options import Flags
from sequantd.model.refs import Repo
from sequantd.model.results import UsageWindow
from sequantd.model.value import Identifier


class IntakeAdded(Event, tag="intake_added"):
    """Open issues with the label are to be queued from this checkout."""

    repo: Repo
    label: Identifier
    checkout: Identifier
    flags: Flags
    concurrency: int | None = None


class IntakeRemoved(Event, tag="intake_removed"):
    """They no longer are."""

    repo: Repo
    label: Identifier


class QueuePaused(Event, tag="queue_paused"):
    """No more phases start, by the user's wish."""


class QueueHeld(Event, tag="queue_held"):
    """No more phases start, because Claude's sign-in or billing failed."""

    error: Failure


class QueueResumed(Event, tag="queue_resumed"):
    """Neither paused nor held any more."""


class UsageLimitReached(Event, tag="usage_limit_reached"):
    """A usage window is exhausted. No phase starts before `wake_at`, and then one at first."""

    window: str | None
    resets_at: datetime
    wake_at: datetime


class UsageLimitWaived(Event, tag="usage_limit_waived"):
    """The user asked to try now, whatever was last heard of the usage windows."""


class UsageLimitLifted(Event, tag="usage_limit_lifted"):
    """An agent got through after the wake time, so all may start again."""


class UsageReported(Event, tag="usage_reported"):
    """How full the usage windows are, each with `name`, `utilization` and `resets_at`."""

    windows: tuple[UsageWindow, ...]


class TrialStarted(Event, tag="trial_started"):
    """`sequantctl check` or `merge-check` is about to run a repository's commands."""

    checkout: Identifier
    slot: int


class TrialEnded(Event, tag="trial_ended"):
    """That has ended, and its slot is free."""

    checkout: Identifier
    success: bool
