"""The event log: appending events, keeping the projections up to date, and waiting for appends.

Reading and appending are synchronous. So a caller that reads a state, decides and appends does it all in one turn of
the event loop, and nothing can come between.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any

import trio

from sequantd import projections
from sequantd.errors import LogUnwritable
from sequantd.log.errors import ErrorTranslator
from sequantd.log.files import OpenFiles
from sequantd.log.format import SCHEMA, open_database
from sequantd.log.queries import Clock, Queries
from sequantd.log.secret_masking import Secrets
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.model.relations import StackParent
from sequantd.projections import daemon_state, metrics, runs, status, waits, watches
from sequantd.scheduler.daemon_state import DAEMON, DaemonState, apply_to_daemon_state
from sequantd.workflow.fold import apply, fold
from sequantd.workflow.state import State

logger = logging.getLogger(__name__)

WRITE_RETRY_SECONDS = 2  # between tries at an append that failed
WRITE_ERROR_EXPIRY_SECONDS = 5 * WRITE_RETRY_SECONDS
EVENTS_PER_TURN = 1000  # of the event loop
VERSION_TABLE = "projection_version"
# Daemons that predate `VERSION_TABLE` ignore it. They rebuild when this table is missing, and create it as they do.
# So its absence stops them from misreading our projections, and its presence shows that they wrote theirs.
RETIRED_TABLE = "sums"
ISSUE_TABLES = [table for table in projections.TABLES if table != "account"]

EventsByStream = Mapping[Any, Sequence[ev.Event]]  # by `IssueRef`, or `DAEMON`
RecordFilter = Callable[[ev.Record], bool]


@dataclass
class _Transaction:
    """What an append has written so far. The `Log` takes it over only once it is committed."""

    time: datetime
    seq: int
    daemon_state: DaemonState
    states: dict[str, State] = field(default_factory=dict)
    records: list[ev.Record] = field(default_factory=list)


class Log(Queries):
    """An open event log. The daemon has one, and it is the file's only writer."""

    def __init__(self, path: Path, clock: Clock, secrets: Secrets, *, after_crash: bool = False) -> None:
        translate_errors = ErrorTranslator(path)
        with translate_errors:
            db = open_database(path, after_crash=after_crash)
        super().__init__(path, db, translate_errors, clock)
        self.secrets = secrets
        self._active: dict[str, State] = {}  # of the issues that need an actor
        self._kept: dict[str, State] = {}  # of any issue, while there are `_keepers`
        self._keepers = 0
        self._waiters: dict[trio.Event, RecordFilter] = {}
        self._write_error: str | None = None
        self._last_write = clock()
        self.seq: int = self._rows("SELECT coalesce(max(seq), 0) FROM events")[0][0]
        self._files = OpenFiles(path)  # after the first read, which makes the WAL
        translate_errors.files = self._files

        if self._needs_rebuild():
            self.rebuild()
        with self._translate_errors:
            self.daemon_state = daemon_state.read(self._db)
            self._repositories = status.repositories(self._db)
        for entry in self.queue():
            state = self.known(entry.ref)
            if state.needs_actor:
                self._active[entry.ref] = state

    def close(self) -> None:
        self._db.close()

    def check_files(self) -> None:
        """Raise `LogGone` if the log was deleted or replaced. Every read and append does this too."""
        self._files.check()

    def save_files(self) -> Path:
        """After `LogGone`, write the log to its place again, or beside the file that has taken that. Return where."""
        return self._files.save(self._db.conn, self._clock())

    # Appending

    def append(self, ref: str, *events: ev.Event) -> None:
        """Store events in one stream, as `append_all` does."""
        self.append_all({ref: events})

    def append_all(self, streams: EventsByStream) -> None:
        """Store events and their projections in one transaction, which is on disk when this returns."""
        if not any(streams.values()):
            return
        # Rounded as it is stored, so that a replay gives the same state.
        now = datetime.fromisoformat(ev.timestamp(self._clock()))
        transaction = _Transaction(now, self.seq, self.daemon_state)
        try:
            with self._translate_errors, self._db.atomic():
                for event in streams.get(DAEMON, ()):
                    self._write_daemon_event(event, transaction)
                for ref, events in streams.items():
                    if events and ref != DAEMON:
                        self._write_issue_events(ref, events, transaction)
        except LogUnwritable as error:
            self._record_write(str(error))
            raise
        self._record_write(None)
        self._after_commit(transaction)

    async def append_with_retry(self, streams: EventsByStream) -> None:
        """Store events that must not be lost, waiting for room if the disk is full. Other tasks run only then."""
        while True:
            try:
                return self.append_all(streams)
            except LogUnwritable:
                await trio.sleep(WRITE_RETRY_SECONDS)

    @property
    def write_error(self) -> str | None:
        """Why appends fail, if they do. A writer that is held up keeps trying, so an error expires unless it recurs."""
        if (self._clock() - self._last_write).total_seconds() >= WRITE_ERROR_EXPIRY_SECONDS:
            return None
        return self._write_error

    def _record_write(self, error: str | None) -> None:
        if error and not self._write_error:
            logger.warning("%s; all work waits", error)
        if self._write_error and not error:
            logger.warning("the log can be written again")
        self._write_error = error
        self._last_write = self._clock()

    def _write_daemon_event(self, event: ev.Event, transaction: _Transaction) -> None:
        record, data = self._new_record(DAEMON, event, transaction)
        self._insert(record, data, run=None)
        transaction.daemon_state = apply_to_daemon_state(transaction.daemon_state, record)
        daemon_state.write(self._db, transaction.daemon_state)

    def _write_issue_events(self, ref: str, events: Sequence[ev.Event], transaction: _Transaction) -> None:
        """Write an issue's events, with an `IssueStatusChanged` after each that changes its status."""

        def write(before: State | None, event: ev.Event) -> State:
            record, data = self._new_record(ref, event, transaction)
            after = self._project_event(before, record)
            self._insert(record, data, after.run.number)
            return after

        state = self.state(ref)
        for event in events:
            old_status = state.status if state else None
            state = write(state, event)
            if state.status != old_status:
                write(state, ev.IssueStatusChanged(old_status, state.status))
        assert state is not None
        self._project_state(state)
        transaction.states[ref] = state

    def _new_record(self, ref: str, event: ev.Event, transaction: _Transaction) -> tuple[ev.Record, str]:
        """Mask and number an event, and add it to the transaction. Return its record and its JSON."""
        fields = codec.to_builtins(self.secrets.masked(event, ref))
        del fields["type"]
        data = codec.encode(fields).decode()
        # Encoding checks nothing. Decoding now keeps out an event that a replay could not read.
        stored_event = codec.decode(data, type(event))
        transaction.seq += 1
        record = ev.Record(transaction.seq, transaction.time, ref, stored_event)
        transaction.records.append(record)
        return record, data

    def _insert(self, record: ev.Record, data: str, run: int | None) -> None:
        self._db.execute(
            "INSERT INTO events SELECT ?1, ?2, coalesce(max(version), 0) + 1, ?3, ?4, ?5, ?6"
            " FROM events WHERE stream = ?2",
            (record.seq, record.ref, run, ev.timestamp(record.time), ev.type_name(record.event), data),
        )

    def _after_commit(self, transaction: _Transaction) -> None:
        self.seq = transaction.seq
        self.daemon_state = transaction.daemon_state
        for ref, state in transaction.states.items():
            if state.ref.repo and not state.ref.purpose:
                self._repositories[str(state.ref.repo)] = state.run.target.forge
            if self._keepers:
                self._kept[ref] = state
            if state.needs_actor:
                self._active[ref] = state
            else:
                self._active.pop(ref, None)
        for wakeup, matches in self._waiters.items():
            if any(matches(record) for record in transaction.records):
                wakeup.set()

    # Projections

    def _project_event(self, before: State | None, record: ev.Record) -> State:
        """Apply one event to the state, and write the projections that need every event."""
        state = apply(before, record)
        metrics.write(self._db, record, state.run.number)
        runs.write(self._db, record, before, state)
        return state

    def _project_state(self, state: State) -> None:
        """Write the projections that need only the latest state."""
        status.write(self._db, state)
        waits.write(self._db, state)
        watches.write(self._db, state)

    def _needs_rebuild(self) -> bool:
        """Return whether a projection is missing, or was written by another version of the projections."""
        tables = {name for (name,) in self._rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if RETIRED_TABLE in tables or not tables >= {*projections.TABLES, VERSION_TABLE}:
            return True
        return self._rows(f"SELECT version FROM {VERSION_TABLE}") != [(projections.VERSION,)]

    def rebuild(self) -> int:
        """Recompute every projection from the events. Return the number of issues."""
        with self._translate_errors, self._db.atomic():
            for table in (*projections.TABLES, VERSION_TABLE, RETIRED_TABLE):
                self._db.execute(f"DROP TABLE IF EXISTS {table}")
            self._db.executescript(SCHEMA)
            self._db.execute(f"INSERT INTO {VERSION_TABLE} VALUES (?)", [projections.VERSION])

            self._project_daemon_stream()
            refs = self._issue_streams()
            for ref in refs:
                self._project_stream(ref)
        return len(refs)

    async def rebuild_in_steps(self) -> int:
        """Do as `rebuild` does, but let other tasks run, since a long log takes minutes.

        Each issue's rows are replaced in one transaction, so the projections hold at every moment.
        """
        with self._translate_errors, self._db.atomic():
            self._db.executescript(SCHEMA)
            for table in ISSUE_TABLES:
                self._db.execute(f"DELETE FROM {table} WHERE NOT EXISTS (SELECT 1 FROM events WHERE stream = ref)")
        await self._rebuild_daemon_state()
        refs = self._issue_streams()
        for ref in refs:
            await trio.lowlevel.checkpoint()
            with self._translate_errors, self._db.atomic():
                for table in ISSUE_TABLES:
                    self._db.execute(f"DELETE FROM {table} WHERE ref = ?", [ref])
                self._project_stream(ref)
        return len(refs)

    async def _rebuild_daemon_state(self) -> None:
        state = DaemonState()
        query = "SELECT seq, time, type, data FROM events WHERE stream = ? AND version > ? ORDER BY version LIMIT ?"
        for version in count(0, EVENTS_PER_TURN):
            await trio.lowlevel.checkpoint()
            rows = self._rows(query, DAEMON, version, EVENTS_PER_TURN)
            state = reduce(apply_to_daemon_state, self._decoded(DAEMON, rows), state)
            if len(rows) < EVENTS_PER_TURN:
                break
        if rows or version:
            with self._translate_errors, self._db.atomic():
                daemon_state.write(self._db, state)

    def _issue_streams(self) -> list[str]:
        return [ref for (ref,) in self._rows("SELECT DISTINCT stream FROM events WHERE stream != ?", DAEMON)]

    def _project_daemon_stream(self) -> None:
        daemon_records = list(self.records(DAEMON))
        if daemon_records:
            daemon_state.write(self._db, reduce(apply_to_daemon_state, daemon_records, DaemonState()))

    def _project_stream(self, ref: str) -> None:
        state = None
        for record in self.history(ref):
            state = self._project_event(state, record)
        assert state is not None
        self._project_state(state)

    # States

    def state(self, ref: str) -> State | None:
        """Return an issue's state, or None if it is not in the log."""
        if ref in self._active:
            return self._active[ref]
        if ref in self._kept:
            return self._kept[ref]
        state = fold(self.history(ref))
        if state and self._keepers:
            self._kept[ref] = state
        return state

    @contextmanager
    def keeping_states(self) -> Iterator[None]:
        """Keep each state that is folded, until the block ends.

        A request decides on all its issues in one turn of the event loop. Folding a thousand then would take seconds.
        """
        self._keepers += 1
        try:
            yield
        finally:
            self._keepers -= 1
            if not self._keepers:
                self._kept.clear()

    async def fold_ahead(self, refs: Iterable[str]) -> None:
        """Fold these issues' states, if they are being kept, and let other tasks run in between."""
        if not self._keepers:
            return
        for ref in refs:
            await trio.lowlevel.checkpoint()
            self.state(ref)

    def known(self, ref: str) -> State:
        """Return the state of an issue that the caller knows to be in the log."""
        state = self.state(ref)
        assert state is not None, f"{ref} is not in the log"
        return state

    def running_agents(self) -> set[str]:
        """Return the names of the agents that have an attempt under way."""
        return {state.attempts.agents.latest for state in self._active.values() if state.attempts.running}

    def stack_ancestors(self, parent: StackParent | None) -> list[IssueRef]:
        """Return the parent, its own parent and so on, down to the bottom of the stack."""
        refs: list[IssueRef] = []
        while parent and parent.ref not in refs:
            state = self.state(parent.ref)
            if state is None:
                break
            refs.append(parent.ref)
            parent = state.base.parent
        return refs

    # Following the log

    def cursors(self, names: Sequence[str]) -> dict[str, int]:
        """Return how far each named reader has read. A new one starts at the log's end.

        The cursors of all other names are deleted, so that such a reader has no backlog if it comes back.
        """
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

    async def next_append(self, matches: RecordFilter) -> None:
        """Wait until an event that matches is appended."""
        wakeup = trio.Event()
        self._waiters[wakeup] = matches
        try:
            await wakeup.wait()
        finally:
            del self._waiters[wakeup]

    async def until(self, ref: str, condition: Callable[[State], bool]) -> None:
        """Wait until the issue is in the log and its state meets the condition."""
        while True:
            state = self.state(ref)
            if state and condition(state):
                return
            await self.next_append(lambda record: record.ref == ref)
