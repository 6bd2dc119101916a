"""The events of the daemon's own stream, which concern every issue. `provider` is left out when it is `anthropic`."""

from datetime import datetime
from typing import Literal

from sequantd.model.capabilities import ANTHROPIC
from sequantd.model.comment_commands import CommandComment, CommandName
from sequantd.model.events.base import Event
from sequantd.model.failures import Failure
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.results import UsageWindow
from sequantd.model.triage import Action
from sequantd.model.value import Identifier


class IntakeAdded(Event, tag="intake_added"):
    """Open issues with the label are to be queued from this checkout."""

    repo: Repo
    label: Identifier
    checkout: Identifier
    flags: Flags
    concurrency: int | None = None


class IntakeRemoved(Event, tag="intake_removed"):
    """Issues with the label are no longer queued."""

    repo: Repo
    label: Identifier


class CommandReceived(Event, tag="command_received"):
    """A command in a comment was `done`, was `refused`, or was `ignored` since its author is not trusted.
    It is logged together with its effect. `note` is for the comment's author."""

    repo: Repo
    comment: CommandComment
    command: CommandName
    outcome: Literal["done", "refused", "ignored"] = "done"
    note: str = ""


class CommandAcknowledged(Event, tag="command_acknowledged"):
    """The comment has its reaction and any reply, unless `error` says why the forge did not take those."""

    repo: Repo
    comment_id: Identifier
    error: str = ""


class QueuePaused(Event, tag="queue_paused"):
    """No more phases start, since the user has paused the queue."""


class QueueHeld(Event, tag="queue_held", omit_defaults=True):
    """The provider's agents start no more phases, because sign-in or billing failed."""

    error: Failure
    provider: Identifier = ANTHROPIC


class QueueResumed(Event, tag="queue_resumed"):
    """The queue is no longer paused, or held for any provider."""


class UsageLimitReached(Event, tag="usage_limit_reached", omit_defaults=True):
    """A usage window is exhausted. No phase starts before `wake_at`, and then one issue goes first."""

    window: str | None
    resets_at: datetime
    wake_at: datetime
    provider: Identifier = ANTHROPIC


class UsageLimitWaived(Event, tag="usage_limit_waived"):
    """The user asked to try now, whatever any provider last reported of its usage windows."""


class UsageLimitLifted(Event, tag="usage_limit_lifted", omit_defaults=True):
    """An agent got through after the wake time, so all may start again."""

    provider: Identifier = ANTHROPIC


class UsageReported(Event, tag="usage_reported", omit_defaults=True):
    """How full the usage windows are, each with `name`, `utilization` and `resets_at`."""

    windows: tuple[UsageWindow, ...]
    provider: Identifier = ANTHROPIC


class LogRepaired(Event, tag="log_repaired"):
    """`repair` made this log from a damaged one, which is in `kept`. `lost` has the first and last seq of each gap."""

    kept: Identifier
    lost: tuple[tuple[int, int], ...] = ()


class TrialStarted(Event, tag="trial_started"):
    """`sequantctl check`, `merge-check` or `backtest` is about to run a repository's commands.
    `tail` shows the trials of a `backtest` only if their type is asked for."""

    checkout: Identifier
    slot: int
    backtest: bool = False


class TrialEnded(Event, tag="trial_ended"):
    """Those commands have ended, and their slot is free."""

    checkout: Identifier
    success: bool
    backtest: bool = False


class IssueTriaged(Event, tag="issue_triaged"):
    """`sequantctl triage` recommends `action` for the issue `subject`. With `post`, it is about to comment there."""

    subject: IssueRef
    action: Action
    reason: str
    post: bool = False


class TriagePosted(Event, tag="triage_posted"):
    """The recommendation is in the comment at `url`, unless `error` says why the forge did not take it."""

    subject: IssueRef
    action: Action
    url: Identifier | None = None
    error: str = ""
