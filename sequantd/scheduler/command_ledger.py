"""Which commands in comments have been dealt with, so that each is carried out once, even across a restart."""

from datetime import datetime, timedelta
from typing import Self

from msgspec import field
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.comment_commands import CommandComment
from sequantd.model.refs import Repo
from sequantd.model.value import Value

MAX_AGE = timedelta(days=7)  # an older command is not carried out, so it need not be remembered for ever
REMEMBERED_FOR = 2 * MAX_AGE


class CommandLedger(Value):
    """The recent commands of all repositories."""

    received: dict[str, datetime] = field(default_factory=dict)  # by `_key`, when each was logged
    unacknowledged: tuple[ev.CommandReceived, ...] = ()
    repaired_at: datetime | None = None  # the record of an earlier command may be lost

    def has(self, repo: Repo, comment: CommandComment) -> bool:
        return _key(repo, comment.id) in self.received

    def earliest(self, now: datetime) -> datetime:
        """Return the time before which no command counts."""
        if self.repaired_at:
            return max(now - MAX_AGE, self.repaired_at)
        return now - MAX_AGE

    def apply(self, record: ev.Record) -> Self:
        event = record.event
        match event:
            case ev.CommandReceived():
                return self._with_command(event, record.time)
            case ev.CommandAcknowledged():
                key = _key(event.repo, event.comment_id)
                others = tuple(each for each in self.unacknowledged if _key(each.repo, each.comment.id) != key)
                return replace(self, unacknowledged=others)
            case ev.LogRepaired():
                return replace(self, repaired_at=record.time)
        return self

    def _with_command(self, event: ev.CommandReceived, now: datetime) -> Self:
        received = {key: time for key, time in self.received.items() if now - time < REMEMBERED_FOR}
        received[_key(event.repo, event.comment.id)] = now
        unacknowledged = [each for each in self.unacknowledged if _key(each.repo, each.comment.id) in received]
        if event.outcome != "ignored":
            unacknowledged.append(event)
        return replace(self, received=received, unacknowledged=tuple(unacknowledged))


def _key(repo: Repo, comment_id: str) -> str:
    return f"{repo}:{comment_id}"
