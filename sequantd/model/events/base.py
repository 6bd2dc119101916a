"""What all events share."""

from datetime import datetime
from typing import Literal

from sequantd.model.value import Value

PromptKind = Literal["directive", "query", "change"]
Interruption = Literal["stopped", "limit", "budget", "session_lost", "mcp"]
CommentKind = Literal["plan", "verdict", "gate", "stopped", "reply", "answer", "merge-check"]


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
