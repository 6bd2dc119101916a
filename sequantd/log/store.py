"""Appending, reading and following.

Reading and appending are synchronous. So a caller that reads a state, decides and appends does it
all in one turn of the event loop, and nothing can come between.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
import trio

from sequantd import projections
from sequantd.errors import LogUnwritable
from sequantd.log.faults import Guard
from sequantd.log.format import SCHEMA, open_database
from sequantd.log.secrets import Secrets
from sequantd.projections import metrics, runs, status, waits, watches
from sequantd.projections.stats import Selection
from sequantd.protocol import EventView, IssueView, RunRow, Stats, StatsRequest
from sequantd.workflow import events as ev
from sequantd.workflow.account import DAEMON, Account, apply_to_account
from sequantd.workflow.fold import apply, fold
from sequantd.workflow.names import issue_number
from sequantd.workflow.options import CLAUDE
from sequantd.workflow.schedule import Entry
from sequantd.workflow.state import State
from sequantd.workflow.ties import Link
from sequantd.workflow.watch import Watch

logger = logging.getLogger(__name__)

FAULT_SECONDS = 2
Batch = Mapping[str, Sequence[ev.Event]]
Clock = Callable[[], datetime]
Interest = Callable[[ev.Record], bool]


class Log:
    def __init__(self, path: Path, clock: Clock, secrets: Secrets, *, after_crash: bool = False) -> None:
        self._guard, self._clock, self.secrets = Guard(path), clock, secrets
        self._active: dict[str, State] = {}  # of the streams that are being worked on
        self._waiters: dict[trio.Event, Interest] = {}
        self._fault: str | None = None
        self._tried = clock()
        with self._guard:
            self._db = open_database(path, after_crash=after_crash)
            self.seq: int = self._db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()[0]
        self.account = reduce(apply_to_account, self.records(DAEMON), Account())
        if not set(projections.TABLES) <= set(self._db.table_names()):
            self.rebuild()
        for entry in self.queue():
            self.state(entry.ref)

    def close(self) -> None:
        self._db.close()

    def append(self, ref: str, *events: ev.Event) -> None:
        self.append_all({ref: events})

    def append_all(self, batch: Batch) -> None:
        """Store events and their projections in one transaction, which is on disk when this returns."""
        if not any(batch.values()):
            return
        time = datetime.fromisoformat(ev.timestamp(self._clock()))
        records: list[ev.Record] = []
        account = self.account
        try:
            with self._guard, self._db.atomic():
                for event in batch.get(DAEMON, ()):
                    record, data = self._encode(DAEMON, event, time, records)
                    self._insert(record, data, None)
                    account = apply_to_account(account, record)
                streams = ((ref, events) for ref, events in batch.items() if events and ref != DAEMON)
                states = [self._extend(ref, events, time, records) for ref, events in streams]
        except LogUnwritable as error:
            self._note_fault(str(error))
            raise
        self._note_fault(None)
        self.seq, self.account = self.seq + len(records), account
        for state in states:
            self._active.pop(state.ref, None)
            if state.needs_actor:
                self._active[state.ref] = state
        for woken, interest in self._waiters.items():
            if any(map(interest, records)):
                woken.set()

    async def append_patiently(self, batch: Batch) -> None:
        """For what has happened and must not be forgotten: on a full disk, wait for room. It yields only then."""
        while True:
            try:
                return self.append_all(batch)
            except LogUnwritable:
                await trio.sleep(FAULT_SECONDS)

    def _note_fault(self, fault: str | None) -> None:
        if bool(fault) != bool(self._fault):
            logger.warning("%s", f"{fault}; all work waits" if fault else "the log can be written again")
        self._fault, self._tried = fault, self._clock()

    @property
    def fault(self) -> str | None:
        """Why appends fail. Whoever is held up keeps trying, so a failure that is not repeated is of the past."""
        return self._fault if (self._clock() - self._tried).total_seconds() < 5 * FAULT_SECONDS else None

    def _extend(self, ref: str, events: Sequence[ev.Event], time: datetime, records: list[ev.Record]) -> State:
        def add(state: State | None, event: ev.Event) -> State:
            record, data = self._encode(ref, event, time, records)
            state = self._step(state, record)
            self._insert(record, data, state.run.number)
            return state

        state = self.state(ref)
        for event in events:
            before, state = state.status if state else None, add(state, event)
            if state.status != before:
                add(state, ev.IssueStatusChanged(before, state.status))
        assert state is not None
        self._project(state)
        return state

    def _encode(self, ref: str, event: ev.Event, time: datetime, records: list[ev.Record]) -> tuple[ev.Record, str]:
        fields = msgspec.to_builtins(event)
        del fields["type"]
        data = msgspec.json.encode(self.secrets.storable(fields, ref)).decode()
        # Encoding checks nothing. Folding what a replay would read keeps out an event that would break it.
        records.append(ev.Record(self.seq + len(records) + 1, time, ref, msgspec.json.decode(data, type=type(event))))
        return records[-1], data

    def _insert(self, record: ev.Record, data: str, run: int | None) -> None:
        self._db.execute(
            "INSERT INTO events SELECT ?1, ?2, coalesce(max(version), 0) + 1, ?3, ?4, ?5, ?6"
            " FROM events WHERE stream = ?2",
            (record.seq, record.ref, run, ev.timestamp(record.time), ev.type_name(record.event), data),
        )

    def _step(self, before: State | None, record: ev.Record) -> State:
        """Fold one event, and write the projections that follow every event."""
        state = apply(before, record)
        metrics.write(self._db, record, state.run.number)
        runs.write(self._db, record, before, state)
        return state

    def _project(self, state: State) -> None:
        status.write(self._db, state)
        waits.write(self._db, state)
        watches.write(self._db, state)

    def rebuild(self) -> int:
        """Recompute every projection from the events. Returns the number of issues."""
        with self._guard, self._db.atomic():
            for table in projections.TABLES:
                self._db.execute(f"DROP TABLE IF EXISTS {table}")
            self._db.executescript(SCHEMA)
            refs = [ref for (ref,) in self._rows("SELECT DISTINCT stream FROM events WHERE stream != ?", DAEMON)]
            for ref in refs:
                state = None
                for record in self.records(ref):
                    state = self._step(state, record)
                assert state is not None
                self._project(state)
        return len(refs)

    def state(self, ref: str) -> State | None:
        return self._active.get(ref) or fold(self.records(ref))

    def records(self, ref: str) -> Iterator[ev.Record]:
        rows = self._rows("SELECT seq, time, type, data FROM events WHERE stream = ? ORDER BY version", ref)
        for seq, time, kind, data in rows:
            try:
                event = msgspec.json.decode(data, type=ev.EVENT_TYPES[kind])
                yield ev.Record(seq, datetime.fromisoformat(time), ref, event)
            except (KeyError, ValueError, msgspec.DecodeError) as error:
                raise self._guard.damaged(f"event {seq} cannot be read ({error})") from error

    def claude_is_running(self) -> bool:
        return any(state.agent_running and state.run.options.agent == CLAUDE for state in self._active.values())

    def views(self, refs: Sequence[str] = ()) -> tuple[IssueView, ...]:
        with self._guard:
            return status.read(self._db, refs)

    def queue(self) -> list[Entry]:
        with self._guard:
            return status.queue(self._db)

    def current_views(self, since: Callable[[str, str], datetime | None]) -> tuple[tuple[IssueView, ...], int]:
        """`since` says, for a checkout and its project, how recently a resolved issue has to have been resolved."""
        with self._guard:
            places = status.with_resolved(self._db)
        times = {checkout: time for checkout, project in places if (time := since(checkout, project))}
        with self._guard:
            return status.current(self._db, times)

    def statuses(self, refs: Iterable[str]) -> dict[str, ev.Status]:
        with self._guard:
            return status.statuses(self._db, refs)

    def watches(self, ref: str | None = None) -> list[Watch]:
        with self._guard:
            return watches.read(self._db, ref)

    def links_below(self, link: Link | None) -> list[str]:
        refs: list[str] = []
        while link and link.ref not in refs and (state := self.state(link.ref)):
            refs.append(link.ref)
            link = state.work.link
        return refs

    def blocked(self) -> list[str]:
        return [ref for (ref,) in self._rows("SELECT ref FROM status WHERE status = 'blocked' ORDER BY position")]

    def spent_since(self, time: datetime) -> float:
        with self._guard:
            return metrics.spent_since(self._db, time)

    def latest_runs(self, count: int, id_prefix: str) -> list[tuple[str, int]]:
        with self._guard:
            return runs.latest(self._db, count, id_prefix)

    def is_imported(self, ref: str, run: int) -> bool:
        return not self._rows("SELECT 1 FROM runs WHERE ref = ? AND run = ?", ref, run)

    def stats(self, request: StatsRequest) -> tuple[Stats, tuple[RunRow, ...]]:
        selection = Selection(self._db, self._clock(), request.since, request.label)
        with self._guard:
            return selection.stats(), selection.runs() if request.rows else ()

    def cursors(self, names: Sequence[str]) -> dict[str, int]:
        """A new one starts at the log's end. Any other is forgotten, so that it has no backlog if it comes back."""
        stored = dict(self._rows("SELECT name, seq FROM cursors"))
        with self._guard, self._db.atomic():
            for name in stored.keys() - names:
                self._db.execute("DELETE FROM cursors WHERE name = ?", [name])
            for name in set(names) - stored.keys():
                self._db.execute("INSERT INTO cursors VALUES (?, ?)", [name, self.seq])
        return {name: stored.get(name, self.seq) for name in names}

    def move_cursor(self, name: str, seq: int) -> None:
        with self._guard, self._db.atomic():
            self._db.execute("UPDATE cursors SET seq = ? WHERE name = ?", [seq, name])

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._guard:
            return self._db.execute(sql, values).fetchall()

    def read(self, after: int, limit: int, refs: Sequence[str], types: Sequence[str]) -> list[EventView]:
        where, values = _matching(refs, types)
        columns = "seq, time, nullif(stream, ?), run, type, data"
        rows = self._rows(
            f"SELECT {columns} FROM events WHERE seq > ? {where} ORDER BY seq LIMIT ?", DAEMON, after, *values, limit
        )
        return [
            EventView(seq, time, ref, ref and issue_number(ref), run, kind, msgspec.json.decode(data))
            for seq, time, ref, run, kind, data in rows
        ]

    def before_last(self, count: int, refs: Sequence[str], types: Sequence[str]) -> int:
        """The `after` from which `read` gives the last `count` matching events."""
        where, values = _matching(refs, types)
        rows = self._rows(
            f"SELECT seq FROM events WHERE true {where} ORDER BY seq DESC LIMIT 1 OFFSET ?", *values, count
        )
        return int(rows[0][0]) if rows else 0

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


def _matching(refs: Sequence[str], types: Sequence[str]) -> tuple[str, list[str]]:
    columns = (("stream", refs), ("type", types))
    clauses = [f"AND {column} IN ({', '.join('?' * len(values))})" for column, values in columns if values]
    return " ".join(clauses), [*refs, *types]
