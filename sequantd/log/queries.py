"""Reading the log and its projections."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from sqlite_utils import Database

from sequantd.log.errors import ErrorTranslator
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef, Repo
from sequantd.projections import metrics, runs, status, watches
from sequantd.projections.stats import Selection
from sequantd.projections.view import named_in_full
from sequantd.protocol import EventView, IssueView, RunRow, Stats, StatsRequest
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.schedule import Entry
from sequantd.workflow.watch import Watch

Clock = Callable[[], datetime]


class Queries:
    def __init__(self, db: Database, guard: ErrorTranslator, clock: Clock) -> None:
        self._db, self._translate_errors, self._clock = db, guard, clock
        self._repositories: set[Repo] = set()  # of the issues in the log

    def records(self, ref: str) -> Iterator[ev.Record]:
        rows = self._rows("SELECT seq, time, type, data FROM events WHERE stream = ? ORDER BY version", ref)
        for seq, time, kind, data in rows:
            try:
                event = codec.decode(data, ev.EVENT_TYPES[kind])
                yield ev.Record(seq, datetime.fromisoformat(time), ref, event)
            except (KeyError, ValueError, msgspec.DecodeError) as error:
                raise self._translate_errors.damaged(f"event {seq} cannot be read ({error})") from error

    def views(self, refs: Sequence[str] | None = None) -> tuple[IssueView, ...]:
        """None for all."""
        with self._translate_errors:
            return self._named(status.read(self._db, refs))

    def queue(self) -> list[Entry]:
        with self._translate_errors:
            return status.queue(self._db)

    def current_views(self, since: Callable[[str, str], datetime | None], each: int | None) -> status.Current:
        """`since` says, for a checkout and its project, how recently a resolved issue has to have been resolved."""
        with self._translate_errors:
            places = status.resolved_checkouts(self._db)
        times = {checkout: since(checkout, project) for checkout, project in places}
        with self._translate_errors:
            found = status.current(self._db, times, each)
        return found._replace(views=self._named(found.views))

    def _named(self, views: tuple[IssueView, ...]) -> tuple[IssueView, ...]:
        return tuple(map(named_in_full, views)) if len(self._repositories) > 1 else views

    def ref_at(self, worktree: Path) -> IssueRef | None:
        """Return the ref of the issue that has this worktree."""
        with self._translate_errors:
            return status.ref_at(self._db, str(worktree))

    def statuses(self, refs: Iterable[str]) -> dict[IssueRef, ev.Status]:
        with self._translate_errors:
            return status.statuses(self._db, refs)

    def watches(self, ref: str | None = None) -> list[Watch]:
        with self._translate_errors:
            return watches.read(self._db, ref)

    def blocked(self) -> list[IssueRef]:
        return [
            IssueRef(ref) for (ref,) in self._rows("SELECT ref FROM status WHERE status = 'blocked' ORDER BY position")
        ]

    def cleanups_due(self) -> list[IssueRef]:
        """Return the issues whose state `needs_cleanup`, in queue order."""
        return [IssueRef(ref) for (ref,) in self._rows("SELECT ref FROM status WHERE needs_cleanup ORDER BY position")]

    def spent_since(self, time: datetime) -> float:
        with self._translate_errors:
            return metrics.spent_since(self._db, time)

    def latest_runs(self, count: int, id_prefix: str) -> list[tuple[IssueRef, int]]:
        with self._translate_errors:
            return runs.latest(self._db, count, id_prefix)

    def is_imported(self, ref: str, run: int) -> bool:
        return not self._rows("SELECT 1 FROM runs WHERE ref = ? AND run = ?", ref, run)

    def stats(self, request: StatsRequest) -> tuple[Stats, tuple[RunRow, ...]]:
        selection = Selection(self._db, self._clock(), request.since, request.label)
        with self._translate_errors:
            return selection.stats(), selection.runs() if request.rows else ()

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._translate_errors:
            return self._db.execute(sql, values).fetchall()

    def read(self, after: int, limit: int, refs: Sequence[str], types: Sequence[str]) -> list[EventView]:
        where, values = _matching(refs, types)
        columns = "seq, time, nullif(stream, ?), run, type, data"
        rows = self._rows(
            f"SELECT {columns} FROM events WHERE seq > ? {where} ORDER BY seq LIMIT ?", DAEMON, after, *values, limit
        )
        views = []
        for seq, time, stream, run, kind, data in rows:
            ref = IssueRef(stream) if stream else None
            number = ref.number if ref else None
            ambiguous = bool(number) and len(self._repositories) > 1
            views.append(EventView(seq, time, ref, number, run, kind, msgspec.json.decode(data), ambiguous))
        return views

    def before_last(self, count: int, refs: Sequence[str], types: Sequence[str]) -> int:
        """The `after` from which `read` gives the last `count` matching events."""
        where, values = _matching(refs, types)
        rows = self._rows(
            f"SELECT seq FROM events WHERE true {where} ORDER BY seq DESC LIMIT 1 OFFSET ?", *values, count
        )
        return int(rows[0][0]) if rows else 0


def _matching(refs: Sequence[str], types: Sequence[str]) -> tuple[str, list[str]]:
    columns = (("stream", refs), ("type", types))
    clauses = [f"AND {column} IN ({', '.join('?' * len(values))})" for column, values in columns if values]
    return " ".join(clauses), [*refs, *types]
