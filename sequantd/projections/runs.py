"""The `runs` and `spans` tables: each run, and how its time divides into working and waiting."""

from sqlite_utils import Database

from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.projections.side_runs import is_side_run
from sequantd.workflow.state import State

WORKING = "working"
QUEUED = "queued"


def span_kind(state: State | None) -> str | None:
    """Return what the run's time goes to now: working, queued, or a wait's reason. None means that no run is open.

    A run whose daemon has stopped counts as queued.
    """
    if state is None or not state.live:
        return None
    if state.scheduling.has_slot:
        return WORKING
    if state.wait:
        return state.wait.reason
    return QUEUED


def write(db: Database, record: ev.Record, before: State | None, state: State) -> None:
    """Update both tables for one event, given the issue's state before and after it. A backtest gets no rows."""
    if state.ref.purpose == "backtest":
        return
    _write_run(db, record, state)
    _write_span(db, record, before, state)


def _write_run(db: Database, record: ev.Record, state: State) -> None:
    run = state.run.number
    event = record.event
    time = ev.timestamp(record.time)
    match event:
        case ev.RunEnqueued() if event.cause != "import":
            labels = codec.encode(event.issue.folded_labels).decode()
            db.execute(
                "INSERT INTO runs (ref, run, seq, cause, labels, opened) VALUES (?, ?, ?, ?, ?, ?)",
                (record.ref, run, record.seq, event.cause, labels, time),
            )
        case ev.QaVerdict():
            db.execute(
                "UPDATE runs SET first_verdict = ?3 WHERE ref = ?1 AND run = ?2"
                " AND NOT EXISTS (SELECT 1 FROM runs WHERE ref = ?1 AND first_verdict IS NOT NULL)",
                (record.ref, run, event.verdict),
            )
            _write_agents(db, state, state.attempts.agents.reviewer)
        case ev.PrClosed(merged=True):
            db.execute(
                "UPDATE runs SET merges = merges + 1, unedited = unedited + ? WHERE ref = ? AND run = ?",
                (not state.publication.edited_by_person, record.ref, run),
            )
        case ev.RunCompleted():
            category = None
            if event.error:
                category = event.error.category
            db.execute(
                "UPDATE runs SET ended = ?, status = ?, category = ? WHERE ref = ? AND run = ?",
                (time, event.status, category, record.ref, run),
            )
            _write_agents(db, state, reviewer=None)


def _write_agents(db: Database, state: State, reviewer: str | None) -> None:
    """Record who wrote and who reviewed, unless an earlier review of the run has."""
    authors = codec.encode(sorted(state.attempts.agents.authors)).decode()
    db.execute(
        "UPDATE runs SET written_by = ?, reviewed_by = ? WHERE ref = ? AND run = ? AND written_by IS NULL",
        (authors, reviewer, state.ref, state.run.number),
    )


def _write_span(db: Database, record: ev.Record, before: State | None, state: State) -> None:
    kind = span_kind(state)
    if kind == span_kind(before):
        return
    time = ev.timestamp(record.time)
    if is_crash(record.event):
        (time,) = db.execute(
            "SELECT time FROM events WHERE stream = ? AND seq < ? ORDER BY version DESC LIMIT 1",
            (record.ref, record.seq),
        ).fetchone()
    db.execute("UPDATE spans SET ended = ? WHERE ref = ? AND ended IS NULL", (time, record.ref))
    if kind:
        db.execute("INSERT INTO spans VALUES (?, ?, ?, ?, NULL)", (record.ref, state.run.number, kind, time))


def is_crash(event: ev.Event) -> bool:
    """Return whether the event records a crash of the daemon.

    It is logged at the next start, which may be days later. So the work counts as having ended at the event before.
    """
    return isinstance(event, ev.RunInterrupted) and event.cause == "crash"


def latest(db: Database, count: int, id_prefix: str) -> list[tuple[IssueRef, int]]:
    """Return the ref and number of the latest runs whose id, `ref@number`, starts with the prefix, oldest first."""
    rows = db.execute(
        f"SELECT ref, run FROM runs WHERE instr(ref || '@' || run, ?) = 1 AND NOT {is_side_run('ref')}"
        " ORDER BY opened DESC, seq DESC LIMIT ?",
        (id_prefix, count),
    )
    return [(IssueRef(ref), run) for ref, run in reversed(rows.fetchall())]


def is_imported(db: Database, ref: str, run: int) -> bool:
    """Return whether a run of the log was imported. Of an issue's runs, only those have no row."""
    return db.execute("SELECT 1 FROM runs WHERE ref = ? AND run = ?", (ref, run)).fetchone() is None
