"""An event as a line of a journal."""

from datetime import UTC, datetime
from typing import NamedTuple, TextIO

import msgspec

from sequantctl.render.console import draw, paint
from sequantctl.render.layout import ENDLESS, cells, fit, pad, width_of
from sequantctl.render.sentences import sentence
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.protocol import EventView
from sequantd.text import one_line

# Logged for recovery's sake, and followed at once by something more telling.
BOOKKEEPING = {
    *("worktree_requested", "setup_started", "commit_requested", "checks_started", "update_requested"),
    *("push_requested", "pr_requested", "comment_requested", "issue_status_changed"),
    *("service_started", "services_stop_requested", "tests_trial_started", "pr_seen", "tidying_started"),
}
BAD = (
    *(ev.PhaseFailed, ev.StepFailed, ev.CommentFailed, ev.HookRejected, ev.ServiceLost, ev.QueueHeld),
    *(ev.ConflictFound, ev.IssueWithdrawn, ev.ArtifactsFound),
)
HELD_UP = (
    *(ev.RunInterrupted, ev.PhaseInterrupted, ev.WaitStarted, ev.LimitHit, ev.UsageLimitReached, ev.GuardRefused),
    ev.McpDropped,
)
BY_A_PERSON = (
    *(ev.PromptSent, ev.PromptDelivered, ev.PromptAnswered, ev.CancelRequested, ev.IssueTaken, ev.IssueReleased),
    *(ev.Approved, ev.ReviewReceived, ev.PushNoticed, ev.PrClosed, ev.QueuePaused, ev.QueueResumed),
)


class Entry(NamedTuple):
    name: str
    text: str
    colour: str | None


def entry(view: EventView) -> Entry:
    name = one_line(view.name, 40)
    try:
        event = codec.convert(view.data, ev.EVENT_TYPES[view.type])
    except (KeyError, msgspec.ValidationError):  # a newer daemon's
        return Entry(name, one_line(view.type.replace("_", " ")), None)
    return Entry(name, one_line(sentence(event), 400), "dim" if view.type in BOOKKEEPING else _colour(event))


def line(view: EventView, stream: TextIO) -> str:
    time, (name, text, colour) = datetime.fromisoformat(view.time).astimezone(), entry(view)
    day = "" if time.date() == datetime.now(UTC).astimezone().date() else f"{time:%d %b} "
    start = f"{paint(f'{day}{time:%H:%M:%S}', 'dim', stream)}  {pad(paint(name, 'bold', stream), 6)} "
    if (width := width_of(stream)) == ENDLESS:
        return f"{start}{paint(text, colour, stream)}  [{one_line(view.type)}]"  # for grep, and for --type
    return start + paint(fit(text, max(width - cells(start), 10)), colour, stream)


def print_event(view: EventView, stream: TextIO) -> None:
    draw([line(view, stream)], stream)


def _colour(event: ev.Event) -> str | None:
    match event:
        case ev.ChecksCompleted():
            if not (event.results and all(result.passed for result in event.results)):
                return "red"
            return "yellow" if event.edits else "green"
        case ev.QaVerdict():
            return "red" if event.verdict == "AC_NOT_MET" else "green"
        case ev.CiReported():
            return {"failed": "red", "passed": "green"}.get(event.outcome)
        case ev.RunCompleted():
            return "green" if event.success else "red" if event.error else "yellow"
        case ev.GateClosed(ready=passed) | ev.TrialEnded(success=passed):
            return "green" if passed else "red"
        case ev.PhaseCompleted() | ev.PrEvent():
            return "green"
        case ev.PhaseStarted() | ev.RunEnqueued():
            return "cyan"
    kinds = (("red", BAD), ("yellow", HELD_UP), ("magenta", BY_A_PERSON))
    return next((colour for colour, types in kinds if isinstance(event, types)), None)
