"""What all events share."""

from datetime import datetime
from typing import Literal, get_args

from sequantd.model.value import Value

Success = Literal["ready_for_merge", "awaiting_verification", "waiting_for_human_merge", "planned", "merged"]
Outcome = Success | Literal["blocked", "failed", "cancelled", "abandoned"]
Status = Literal["not_started", "in_progress", "waiting"] | Outcome
Cause = Literal["enqueue", "retry", "resume", "approve", "release", "ready", "import", "reaction", "prompt"]
PromptKind = Literal["directive", "query", "change"]
Interruption = Literal["stopped", "limit", "budget", "session_lost", "mcp"]
CommentKind = Literal["plan", "verdict", "gate", "stopped", "reply", "merge-check"]
PhaseStatus = Literal["pending", "in_progress", "completed", "failed", "skipped"]
PlanSource = Literal["flag", "default", "labels", "spec", "posted"]
GateReason = Literal[
    "READY_FOR_MERGE", "AC_MET", "NO_VERDICT", "NO_IMPLEMENTATION", "UNCOMMITTED_ONLY", "MAX_ITERATIONS",
    "TOKEN_BUDGET", "LOOP_FAILED", "LOOP_NO_DIFF", "NEEDS_HUMAN", "STOPPED",
]  # fmt: skip

LIVE: tuple[Status, ...] = ("not_started", "in_progress", "waiting")
SUCCESSFUL: tuple[Status, ...] = get_args(Success)


class Event(Value):
    """Something that happened. Each concrete class gives the `tag` that it is stored under."""


class Record(Value):
    """An event in its place in the log."""

    seq: int
    time: datetime
    ref: str  # or the daemon's own stream
    event: Event


def timestamp(time: datetime) -> str:
    """Return a time as the log stores it."""
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def type_name(event: Event | type[Event]) -> str:
    """Return the name that an event is stored under."""
    return str(event.__struct_config__.tag)
