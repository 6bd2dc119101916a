"""Building a new log from the events that were salvaged, and working out which are lost.

Each saved event keeps its seq. An issue that has lost events gets an `events_lost`, which drops its checks and its
review, and it is stopped for a person to look at.
"""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from sequantd.log import lost_runs
from sequantd.log.format import open_database
from sequantd.log.queries import Clock
from sequantd.log.remains import Remains
from sequantd.log.salvage import Row
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.refs import IssueRef
from sequantd.paths import SCRATCH_SUFFIXES, Paths
from sequantd.protocol.repair import IssueLoss, RepairReport
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.workflow.state import State

LEFT_OUT_FILE = "left-out.jsonl"
FOUND_TABLE = """
    CREATE TABLE found (seq INTEGER PRIMARY KEY, stream, version, run, time, type, data, UNIQUE (stream, version))
"""
MAX_STAND_INS = 100_000  # in one gap, which a damaged seq can make as long as it likes
INSERT_EVENT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)"


@dataclass
class _Stream:
    """What is known of one stream's loss."""

    lost: int
    last_seq: int = 0  # of its last readable event
    rebuilt_runs: list[int] = field(default_factory=list)


class LogBuilder:
    """Builds the new log. `found` is a database with a `FOUND_TABLE` of the salvaged events."""

    def __init__(self, paths: Paths, clock: Clock, found: sqlite3.Connection, remains: Remains) -> None:
        self._paths = paths
        self._clock = clock
        self._found = found
        self._remains = remains
        self.left_out: list[Row] = []  # readable events of the issues that cannot stay in the log

        self.found_count, last_found = found.execute("SELECT count(*), coalesce(max(seq), 0) FROM found").fetchone()
        self._last_seq = max(last_found, remains.last_seq)
        # Seqs have no gaps, except for those that an earlier repair has recorded.
        self._gaps = _without(_gaps(found, "found", self._last_seq), self._earlier_gaps())
        self._streams = self._count_losses()
        self._lost = sum(map(len, self._gaps))
        self._unattributed = max(self._lost - sum(stream.lost for stream in self._streams.values()), 0)

    def _earlier_gaps(self) -> list[range]:
        rows = self._found.execute("SELECT data FROM found WHERE type = ?", [ev.type_name(ev.LogRepaired)])
        return [range(first, last + 1) for (data,) in rows for first, last in codec.decode(data, ev.LogRepaired).lost]

    def _count_losses(self) -> dict[str, _Stream]:
        """A stream's versions have no gaps either, and the index says which was its last."""
        lengths = self._remains.lengths
        streams = {name: _Stream(lost=lengths.get(name, 0)) for name in (*self._remains.views, *lengths)}
        query = "SELECT stream, count(*), max(version), max(seq) FROM found GROUP BY stream"
        for name, count, last_version, last_seq in self._found.execute(query):
            streams[name] = _Stream(max(last_version, lengths.get(name, 0)) - count, last_seq)
        return streams

    def build(self, path: Path, damage: str, kept: Path) -> RepairReport:
        with closing(open_database(path, after_crash=False)) as db, db.atomic():
            self._copy_events(db.conn, kept)
            db.conn.executemany("INSERT OR IGNORE INTO cursors VALUES (?, ?)", self._remains.cursors)
        with closing(Log(path, self._clock, Secrets({}))) as log:  # which builds the projections
            issues = [self._settle(log, IssueRef(name)) for name in sorted(self._streams.keys() - {DAEMON})]
            notes = [*self._restore_queue(log), *self._notes_on_worktrees(log)]
        if self.left_out:
            notes.append(f"what is left of the issues that are no longer in the log is in {kept / LEFT_OUT_FILE}")
        return RepairReport(
            damage=damage,
            kept=str(kept),
            events=self.found_count,
            lost=self._lost,
            lost_unattributed=self._unattributed,
            end_is_known=self._remains.end_is_known,
            issues=tuple(issue for issue in issues if issue),
            notes=tuple(notes),
        )

    # Copying the events

    def _copy_events(self, db: sqlite3.Connection, kept: Path) -> None:
        """Copy each stream, numbered anew, with a stand-in for each lost `run_enqueued`."""
        free_seqs = [seq for gap in self._gaps for seq in gap[-MAX_STAND_INS:]]
        versions: dict[str, int] = {}
        runs: dict[str, int] = {}
        latest_opening: dict[str, ev.RunEnqueued] = {}

        def insert(row: Row) -> None:
            versions[row.stream] = versions.get(row.stream, 0) + 1
            db.execute(INSERT_EVENT, row._replace(version=versions[row.stream]))

        def insert_stand_ins(row: Row, up_to_run: int) -> None:
            for run in range(runs.get(row.stream, 0) + 1, up_to_run + 1):
                model = latest_opening.get(row.stream) or self._any_opening(IssueRef(row.stream))
                place = bisect_left(free_seqs, row.seq)
                if model is None or place == 0:
                    return
                insert(_row_of(lost_runs.like(model, run), free_seqs.pop(place - 1), row.stream, run, row.time))
                runs[row.stream] = run
                self._streams[row.stream].rebuilt_runs.append(run)

        for row in map(Row._make, self._found.execute("SELECT * FROM found ORDER BY seq")):
            if row.run and _opens_run(row):
                latest_opening[row.stream] = codec.decode(row.data, ev.RunEnqueued)
                insert_stand_ins(row, row.run - 1)
                runs[row.stream] = runs.get(row.stream, 0) + 1
            elif row.run:
                insert_stand_ins(row, row.run)
            if row.stream == DAEMON or row.stream in runs:
                insert(row)
            else:
                self.left_out.append(row)

        gaps = _gaps(db, "events", self._last_seq)
        if gaps:
            # Its seq is also past the lost ones. They name files of output, and followers have seen them.
            repaired = ev.LogRepaired(str(kept), tuple((gap[0], gap[-1]) for gap in gaps))
            insert(_row_of(repaired, self._last_seq + 1, DAEMON, None, ev.timestamp(self._clock())))

    def _any_opening(self, ref: IssueRef) -> ev.RunEnqueued | None:
        """Return the issue's first readable `run_enqueued`, or else one that is made from what else is known."""
        query = "SELECT data FROM found WHERE stream = ? AND type = ? ORDER BY version LIMIT 1"
        row = self._found.execute(query, [ref, ev.type_name(ev.RunEnqueued)]).fetchone()
        if row:
            return codec.decode(row[0], ev.RunEnqueued)
        return lost_runs.from_remains(ref, self._remains.views.get(ref), self._paths.worktree(ref))

    # Dealing with the losses

    def _settle(self, log: Log, ref: IssueRef) -> IssueLoss | None:
        """Record an issue's loss, if it has one, and stop it."""
        stream = self._streams[ref]
        state = log.state(ref)
        if state and not stream.lost and not self._may_have_lost_its_end(state):
            return None
        if state is None:
            opening = self._any_opening(ref)
            if opening is None:
                worktree = _if_present(self._paths.worktree(ref))
                return IssueLoss(ref, stream.lost, None, worktree, True, f"sequantctl enqueue {ref.shell_name}")
            log.append(ref, opening)
            stream.rebuilt_runs.append(1)
            state = log.known(ref)

        worktree = _if_present(Path(state.run.target.worktree or self._paths.worktree(ref)))
        flags_lost = state.run.number in stream.rebuilt_runs
        log.append(ref, ev.EventsLost(stream.lost, worktree, tuple(stream.rebuilt_runs)), *_stop(state, flags_lost))
        (view,) = log.views([ref])
        return IssueLoss(ref, stream.lost, view.status, worktree, flags_lost, view.next)

    def _may_have_lost_its_end(self, state: State) -> bool:
        """Return whether events whose stream is not known may be this issue's last, and going on would be a risk."""
        follows_it = bool(self._unattributed) and self._gaps[-1][-1] > self._streams[state.ref].last_seq
        if self._remains.end_is_known and not follows_it:
            return False
        view = self._remains.views.get(state.ref)
        if view and (view.status, view.run) != (state.status, state.run.number):
            return True
        return state.live or state.needs_cleanup

    def _restore_queue(self, log: Log) -> Iterator[str]:
        """Restore the pause and the intakes, if events of the daemon's own were lost. Yield the notes."""
        lost = DAEMON in self._streams and self._streams[DAEMON].lost
        if not lost and not self._unattributed and self._remains.end_is_known:
            return
        queue = self._remains.queue
        if queue is None:
            yield "a pause or a change of intakes may be lost; see `sequantctl status` and `sequantctl intake list`"
            return
        now = log.daemon_state
        events: list[ev.Event] = [
            ev.IntakeRemoved(intake.repo, intake.label) for intake in now.intakes if intake not in queue.intakes
        ]
        events += [intake for intake in queue.intakes if intake not in now.intakes]
        if queue.paused and not now.paused:
            events.append(ev.QueuePaused())
        if now.paused and not queue.paused:
            events.append(ev.QueueResumed())
        log.append(DAEMON, *events)

    def _notes_on_worktrees(self, log: Log) -> Iterator[str]:
        named = {self._paths.worktree(name) for name in self._streams}
        named |= {Path(view.worktree) for view in log.views() if view.worktree}
        for path in sorted(self._paths.worktrees.glob("*")):
            if path not in named and path.suffix not in SCRATCH_SUFFIXES:
                yield f"no issue in the log has the worktree {path}; enqueue its issue again to continue it"


def _stop(state: State, flags_lost: bool) -> list[ev.Event]:
    """Return the event that ends the run of an issue that has lost events, unless it is over and done with."""
    closed = state.publication.closed
    if closed and state.live:
        return [ev.RunCompleted(0, closed.merged, closed.outcome)]
    if state.status in ("merged", "abandoned"):
        return []
    remedy = f"Look at its branch and its {state.run.target.forge.pull}"
    if flags_lost:
        remedy += ", and give its flags again"
    failure = Failure("environment", "The log was damaged, and some of this issue's history may be lost.", remedy)
    return [ev.RunCompleted(0, False, "blocked", failure)]


def _opens_run(row: Row) -> bool:
    return row.type == ev.type_name(ev.RunEnqueued)


def _row_of(event: ev.Event, seq: int, stream: str, run: int | None, time: str) -> Row:
    fields = codec.to_builtins(event)
    type_name = fields.pop("type")
    return Row(seq, stream, 0, run, time, type_name, codec.encode(fields).decode())


def _if_present(worktree: Path) -> str | None:
    if worktree.is_dir():
        return str(worktree)
    return None


def _gaps(db: sqlite3.Connection, table: str, last_seq: int) -> list[range]:
    """Return the seqs up to `last_seq` that a table lacks."""
    gaps = []
    expected = 1
    for (seq,) in db.execute(f"SELECT seq FROM {table} UNION ALL SELECT ? ORDER BY 1", [last_seq + 1]):
        if seq > expected:
            gaps.append(range(expected, seq))
        expected = seq + 1
    return gaps


def _without(gaps: list[range], others: list[range]) -> list[range]:
    for other in others:
        before = [range(gap.start, min(gap.stop, other.start)) for gap in gaps]
        after = [range(max(gap.start, other.stop), gap.stop) for gap in gaps]
        gaps = sorted(filter(None, before + after), key=lambda gap: gap.start)
    return gaps
