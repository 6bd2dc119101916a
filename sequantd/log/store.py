"""Appending and following.

Reading and appending are synchronous. So a caller that reads a state, decides and appends does it
all in one turn of the event loop, and nothing can come between.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import Any

import trio

from sequantd import projections
from sequantd.errors import LogUnwritable
from sequantd.log.errors import ErrorTranslator
from sequantd.log.format import SCHEMA, open_database
from sequantd.log.queries import Clock, Queries
from sequantd.log.secrets import Secrets
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.options import CLAUDE
from sequantd.model.refs import IssueRef
from sequantd.model.relations import StackParent
from sequantd.projections import daemon_state, metrics, runs, status, waits, watches
from sequantd.scheduler.daemon_state import DAEMON, DaemonState, apply_to_daemon_state
from sequantd.workflow.fold import apply, fold
from sequantd.workflow.state import State

logger = logging.getLogger(__name__)

FAULT_SECONDS = 2
VERSION_TABLE = "projection_version"
# Daemons that predate `VERSION_TABLE` ignore it. They rebuild when this table is missing, and create it as they do.
# So its absence stops them from misreading our projections, and its presence shows that they wrote theirs.
RETIRED_TABLE = "sums"
EventsByStream = Mapping[Any, Sequence[ev.Event]]  # by `IssueRef`, or `DAEMON`
Interest = Callable[[ev.Record], bool]


@dataclass
class _Transaction:
    """What follows once it is committed."""

    time: datetime
    seq: int
    active: dict[str, State | None] = field(default_factory=dict)
    records: list[ev.Record] = field(default_factory=list)


class Log(Queries):
    def __init__(self, path: Path, clock: Clock, secrets: Secrets, *, after_crash: bool = False) -> None:
        with (guard := ErrorTranslator(path)):
            super().__init__(open_database(path, after_crash=after_crash), guard, clock)
        self.secrets = secrets
        self._active: dict[str, State] = {}  # of the streams that are being worked on
        self._waiters: dict[trio.Event, Interest] = {}
        self._fault: str | None = None
        self._tried = clock()
        self.seq: int = self._rows("SELECT coalesce(max(seq), 0) FROM events")[0][0]
        if self._needs_rebuild():
            self.rebuild()
        with self._translate_errors:
            self.daemon_state = daemon_state.read(self._db)
            self._repositories = {ref.repo for ref in status.all_refs(self._db) if ref.repo}
        for entry in self.queue():
            if (state := self.known(entry.ref)).needs_actor:
                self._active[entry.ref] = state

    def _needs_rebuild(self) -> bool:
        """Return whether a projection is missing, or was written by another version of the projections."""
        tables = {name for (name,) in self._rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if RETIRED_TABLE in tables or not tables >= {*projections.TABLES, VERSION_TABLE}:
            return True
        return self._rows(f"SELECT version FROM {VERSION_TABLE}") != [(projections.VERSION,)]

    def close(self) -> None:
        self._db.close()

    def append(self, ref: str, *events: ev.Event) -> None:
        self.append_all({ref: events})

    def append_all(self, batch: EventsByStream) -> None:
        """Store events and their projections in one transaction, which is on disk when this returns."""
        if not any(batch.values()):
            return
        under_way, shared = (
            _Transaction(datetime.fromisoformat(ev.timestamp(self._clock())), self.seq),
            self.daemon_state,
        )
        try:
            with self._translate_errors, self._db.atomic():
                for event in batch.get(DAEMON, ()):
                    record, data = self._encode(DAEMON, event, under_way)
                    self._insert(record, data, None)
                    daemon_state.write(self._db, shared := apply_to_daemon_state(shared, record))
                for ref, events in batch.items():
                    if events and ref != DAEMON:
                        state = self._extend(ref, events, under_way)
                        under_way.active[ref] = state if state.needs_actor else None
        except LogUnwritable as error:
            self._note_fault(str(error))
            raise
        self._note_fault(None)
        self.seq, self.daemon_state = under_way.seq, shared
        for ref, active in under_way.active.items():
            if repo := IssueRef(ref).repo:
                self._repositories.add(repo)
            self._active.pop(ref, None)
            if active:
                self._active[ref] = active
        for woken, interest in self._waiters.items():
            if any(map(interest, under_way.records)):
                woken.set()

    async def append_with_retry(self, batch: EventsByStream) -> None:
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

    def _extend(self, ref: str, events: Sequence[ev.Event], under_way: _Transaction) -> State:
        def add(state: State | None, event: ev.Event) -> State:
            record, data = self._encode(ref, event, under_way)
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

    def _encode(self, ref: str, event: ev.Event, under_way: _Transaction) -> tuple[ev.Record, str]:
        fields = codec.to_builtins(self.secrets.masked(event, ref))
        del fields["type"]
        data = codec.encode(fields).decode()
        # Encoding checks nothing. Folding what a replay would read keeps out an event that would break it.
        under_way.seq += 1
        record = ev.Record(under_way.seq, under_way.time, ref, codec.decode(data, type(event)))
        under_way.records.append(record)
        return record, data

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
        with self._translate_errors, self._db.atomic():
            for table in (*projections.TABLES, VERSION_TABLE, RETIRED_TABLE):
                self._db.execute(f"DROP TABLE IF EXISTS {table}")
            self._db.executescript(SCHEMA)
            self._db.execute(f"INSERT INTO {VERSION_TABLE} VALUES (?)", [projections.VERSION])
            if own := list(self.records(DAEMON)):
                daemon_state.write(self._db, reduce(apply_to_daemon_state, own, DaemonState()))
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

    def known(self, ref: str) -> State:
        state = self.state(ref)
        assert state is not None, f"{ref} is not in the log"
        return state

    def claude_is_running(self) -> bool:
        return any(state.attempts.running and state.run.options.agent == CLAUDE for state in self._active.values())

    def running_agents(self) -> set[str]:
        """Return the names of the agents that have an attempt under way."""
        return {state.run.options.agent for state in self._active.values() if state.attempts.running}

    def links_below(self, link: StackParent | None) -> list[IssueRef]:
        refs: list[IssueRef] = []
        while link and link.ref not in refs and (state := self.state(link.ref)):
            refs.append(link.ref)
            link = state.base.parent
        return refs

    def cursors(self, names: Sequence[str]) -> dict[str, int]:
        """A new one starts at the log's end. Any other is forgotten, so that it has no backlog if it comes back."""
        stored = dict(self._rows("SELECT name, seq FROM cursors"))
        with self._translate_errors, self._db.atomic():
            for name in stored.keys() - names:
                self._db.execute("DELETE FROM cursors WHERE name = ?", [name])
            for name in set(names) - stored.keys():
                self._db.execute("INSERT INTO cursors VALUES (?, ?)", [name, self.seq])
        return {name: stored.get(name, self.seq) for name in names}

    def move_cursor(self, name: str, seq: int) -> None:
        with self._translate_errors, self._db.atomic():
            self._db.execute("UPDATE cursors SET seq = ? WHERE name = ?", [seq, name])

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
