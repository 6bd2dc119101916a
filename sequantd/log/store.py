"""Appending, reading and following.

Every method but `next_append` is synchronous. So a caller that reads a state, decides and appends does it
all in one turn of the event loop, and nothing can come between.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import msgspec
import trio

from sequantd import projections
from sequantd.log.format import SCHEMA, damaged, open_database
from sequantd.log.secrets import Secrets
from sequantd.projections import metrics, status, waits
from sequantd.protocol import EventView, IssueView
from sequantd.workflow import events as ev
from sequantd.workflow.fold import apply, fold
from sequantd.workflow.names import issue_number
from sequantd.workflow.schedule import Entry
from sequantd.workflow.state import State

Clock = Callable[[], datetime]
Interest = Callable[[ev.Record], bool]


class Log:
    def __init__(self, path: Path, clock: Clock, secrets: Secrets) -> None:
        self._clock = clock
        self.secrets = secrets
        self._active: dict[str, State] = {}  # of the streams that are being worked on
        self._waiters: dict[trio.Event, Interest] = {}
        try:
            self._db = open_database(path)
            self.seq: int = self._db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()[0]
            if not set(projections.TABLES) <= set(self._db.table_names()):
                self.rebuild()
            for entry in self.queue():
                self.state(entry.ref)
        except (sqlite3.DatabaseError, msgspec.DecodeError, LookupError, ValueError) as error:
            raise damaged(path, error) from error

    def close(self) -> None:
        self._db.close()

    def append(self, ref: str, *events: ev.Event) -> None:
        self.append_all({ref: events})

    def append_all(self, batch: dict[str, Sequence[ev.Event]]) -> None:
        """Store events and their projections in one transaction, which is on disk when this returns."""
        time = datetime.fromisoformat(ev.timestamp(self._clock()))
        records: list[ev.Record] = []
        with self._db.atomic():
            states = [self._extend(ref, events, time, records) for ref, events in batch.items()]
        self.seq += len(records)
        for state in states:
            self._active.pop(state.ref, None)
            if state.needs_actor:
                self._active[state.ref] = state
        for woken, interest in self._waiters.items():
            if any(map(interest, records)):
                woken.set()

    def _extend(self, ref: str, events: Sequence[ev.Event], time: datetime, records: list[ev.Record]) -> State:
        state = self.state(ref)
        for event in events:
            before = state.status if state else None
            state = self._insert(state, ev.Record(self.seq + len(records) + 1, time, ref, event), records)
            if state.status != before:
                changed = ev.IssueStatusChanged(before, state.status)
                self._insert(state, ev.Record(self.seq + len(records) + 1, time, ref, changed), records)
        assert state is not None
        self._project(state)
        return state

    def _insert(self, state: State | None, record: ev.Record, records: list[ev.Record]) -> State:
        fields = msgspec.to_builtins(record.event)
        kind = fields.pop("type")
        data = msgspec.json.encode(self.secrets.storable(fields)).decode()
        # Encoding checks nothing. Folding what a replay would read keeps out an event that would break it.
        record = msgspec.structs.replace(record, event=_decode(kind, data))
        state = apply(state, record)
        self._db.execute(
            "INSERT INTO events SELECT ?1, ?2, coalesce(max(version), 0) + 1, ?3, ?4, ?5, ?6"
            " FROM events WHERE stream = ?2",
            (record.seq, record.ref, state.run.number, ev.timestamp(record.time), kind, data),
        )
        metrics.write(self._db, record, state.run.number)
        records.append(record)
        return state

    def _project(self, state: State) -> None:
        status.write(self._db, state)
        waits.write(self._db, state)

    def rebuild(self) -> int:
        """Recompute every projection from the events. Returns the number of issues."""
        with self._db.atomic():
            for table in projections.TABLES:
                self._db.execute(f"DROP TABLE IF EXISTS {table}")
            self._db.executescript(SCHEMA)
            refs = [ref for (ref,) in self._db.execute("SELECT DISTINCT stream FROM events")]
            for ref in refs:
                state = None
                for record in self.records(ref):
                    state = apply(state, record)
                    metrics.write(self._db, record, state.run.number)
                assert state is not None
                self._project(state)
        return len(refs)

    def state(self, ref: str) -> State | None:
        return self._active.get(ref) or fold(self.records(ref))

    def records(self, ref: str) -> Iterator[ev.Record]:
        rows = self._db.execute("SELECT seq, time, type, data FROM events WHERE stream = ? ORDER BY version", (ref,))
        for seq, time, kind, data in rows.fetchall():
            yield ev.Record(seq, datetime.fromisoformat(time), ref, _decode(kind, data))

    def views(self, refs: Sequence[str] = ()) -> tuple[IssueView, ...]:
        return status.read(self._db, refs)

    def queue(self) -> list[Entry]:
        return status.queue(self._db)

    def read(self, after: int, limit: int, refs: Sequence[str], types: Sequence[str]) -> list[EventView]:
        where, values = _matching(refs, types)
        rows = self._db.execute(
            f"SELECT seq, time, stream, run, type, data FROM events WHERE seq > ? {where} ORDER BY seq LIMIT ?",
            (after, *values, limit),
        )
        return [
            EventView(seq, time, ref, issue_number(ref), run, kind, msgspec.json.decode(data))
            for seq, time, ref, run, kind, data in rows
        ]

    def before_last(self, count: int, refs: Sequence[str], types: Sequence[str]) -> int:
        """The `after` from which `read` gives the last `count` matching events."""
        where, values = _matching(refs, types)
        row = self._db.execute(
            f"SELECT seq FROM events WHERE true {where} ORDER BY seq DESC LIMIT 1 OFFSET ?", (*values, count)
        ).fetchone()
        return int(row[0]) if row else 0

    async def next_append(self, interest: Interest) -> None:
        """Wait for a later event that is of interest."""
        woken = trio.Event()
        self._waiters[woken] = interest
        try:
            await woken.wait()
        finally:
            del self._waiters[woken]

    async def until(self, ref: str, holds: Callable[[State], bool]) -> None:
        while not ((state := self.state(ref)) and holds(state)):
            await self.next_append(lambda record: record.ref == ref)


def _decode(kind: str, data: str) -> ev.Event:
    return msgspec.json.decode(data, type=ev.EVENT_TYPES[kind])


def _matching(refs: Sequence[str], types: Sequence[str]) -> tuple[str, list[str]]:
    columns = (("stream", refs), ("type", types))
    clauses = [f"AND {column} IN ({', '.join('?' * len(values))})" for column, values in columns if values]
    return " ".join(clauses), [*refs, *types]
