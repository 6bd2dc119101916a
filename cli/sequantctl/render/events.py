"""An event as one coloured line, for `tail` and `run`."""

from datetime import datetime
from typing import NamedTuple, TextIO

import msgspec

from sequantctl.render.console import draw, is_today, styled
from sequantctl.render.layout import UNLIMITED, cells, pad, truncate, width_of
from sequantctl.render.sentences import sentence
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.forge_words import DEFAULT_WORDS
from sequantd.protocol import EventView
from sequantd.text import one_line

# These are logged for crash recovery, and are followed at once by an event that says more.
BOOKKEEPING = {
    "worktree_requested",
    "setup_started",
    "commit_requested",
    "checks_started",
    "update_requested",
    "push_requested",
    "pr_requested",
    "comment_requested",
    "issue_status_changed",
    "service_started",
    "services_stop_requested",
    "tests_trial_started",
    "experiment_started",
    "pr_seen",
    "command_acknowledged",
    "tidying_started",
}
FAILURES = (
    ev.PhaseFailed,
    ev.StepFailed,
    ev.CommentFailed,
    ev.HookRejected,
    ev.ServiceLost,
    ev.QueueHeld,
    ev.ConflictFound,
    ev.IssueWithdrawn,
    ev.ArtifactsFound,
)
WARNINGS = (
    ev.RunInterrupted,
    ev.PhaseInterrupted,
    ev.WaitStarted,
    ev.LimitHit,
    ev.UsageLimitReached,
    ev.AgentSwitched,
    ev.GuardRefused,
    ev.NetworkRefused,
    ev.McpDropped,
)
BY_A_PERSON = (
    ev.CommandReceived,
    ev.PromptSent,
    ev.PromptDelivered,
    ev.PromptAnswered,
    ev.CancelRequested,
    ev.IssueTaken,
    ev.IssueReleased,
    ev.EventsLost,
    ev.Approved,
    ev.ReviewReceived,
    ev.PushNoticed,
    ev.PrClosed,
    ev.QueuePaused,
    ev.QueueResumed,
)


class Description(NamedTuple):
    """An event in words."""

    name: str  # of its issue
    text: str
    colour: str | None


def describe(view: EventView) -> Description:
    name = one_line(view.name, 40)
    try:
        event = codec.convert(view.data, ev.EVENT_TYPES[view.type])
    except (KeyError, msgspec.ValidationError):  # it is from a newer daemon
        return Description(name, one_line(view.type.replace("_", " ")), None)
    text = sentence(event, view.forge or DEFAULT_WORDS)
    return Description(name, one_line(text, 400), _colour(event))


def event_line(view: EventView, stream: TextIO) -> str:
    """Return the event's time, issue and description, cut to the stream's width."""
    name, text, colour = describe(view)
    prefix = f"{styled(_timestamp(view), 'dim', stream)}  {pad(styled(name, 'bold', stream), 6)} "
    width = width_of(stream)
    if width == UNLIMITED:
        return f"{prefix}{styled(text, colour, stream)}  [{one_line(view.type)}]"  # for grep, and for --type
    return prefix + styled(truncate(text, max(width - cells(prefix), 10)), colour, stream)


def print_event(view: EventView, stream: TextIO) -> None:
    draw([event_line(view, stream)], stream)


def _timestamp(view: EventView) -> str:
    time = datetime.fromisoformat(view.time).astimezone()
    if is_today(time):
        return f"{time:%H:%M:%S}"
    return f"{time:%d %b %H:%M:%S}"


def _colour(event: ev.Event) -> str | None:
    if ev.type_name(event) in BOOKKEEPING:
        return "dim"
    if isinstance(event, FAILURES):
        return "red"
    if isinstance(event, WARNINGS):
        return "yellow"
    if isinstance(event, BY_A_PERSON):
        return "magenta"
    match event:
        case ev.ChecksCompleted():
            if not event.results or not all(result.passed for result in event.results):
                return "red"
            if event.edits:
                return "yellow"
            return "green"
        case ev.DuplicatesSearched() if event.found or event.error:
            return "yellow"
        case ev.FailuresCompared():
            return "red" if any(failure.is_new for failure in event.failures) else "yellow"
        case ev.EvidenceCommandsRun(on_base=False) if any(run.failed for run in event.runs):
            return "red"
        case ev.BaseTestsTried() if event.broken.count or event.dropped.count:
            return "yellow"
        case ev.RunCompleted():
            if event.success:
                return "green"
            if event.error:
                return "red"
            return "yellow"
        case ev.QaVerdict(verdict="AC_NOT_MET") | ev.CiReported(outcome="failed"):
            return "red"
        case ev.GateClosed(ready=False) | ev.TrialEnded(success=False):
            return "red"
        case ev.QaVerdict() | ev.CiReported(outcome="passed") | ev.GateClosed() | ev.TrialEnded():
            return "green"
        case ev.PhaseCompleted() | ev.PrEvent():
            return "green"
        case ev.PhaseStarted() | ev.RunEnqueued():
            return "cyan"
    return None
