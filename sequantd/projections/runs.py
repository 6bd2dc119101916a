"""Each run, and how its time divides into working and waiting."""

from sqlite_utils import Database

from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State

WORKING, QUEUED = "working", "queued"


def occupation(state: State | None) -> str | None:
    """What the run's time goes to. A run whose daemon has stopped is queued for the next."""
    if state is None or not state.live:
        return None
    return WORKING if state.scheduling.has_slot else state.wait.reason if state.wait else QUEUED


def write(db: Database, record: ev.Record, before: State | None, state: State) -> None:
    time, key = ev.timestamp(record.time), (record.ref, state.run.number)
    match event := record.event:
        case ev.RunEnqueued() if event.cause != "import":
            labels = codec.encode(event.issue.folded_labels).decode()
            db.execute(
                "INSERT INTO runs (ref, run, seq, cause, labels, opened) VALUES (?, ?, ?, ?, ?, ?)",
                (*key, record.seq, event.cause, labels, time),
            )
        case ev.QaVerdict():
            db.execute(
                "UPDATE runs SET first_verdict = ?3 WHERE ref = ?1 AND run = ?2"
                " AND NOT EXISTS (SELECT 1 FROM runs WHERE ref = ?1 AND first_verdict IS NOT NULL)",
                (*key, event.verdict),
            )
        case ev.PrClosed(merged=True):
            db.execute("UPDATE runs SET merges = merges + 1 WHERE ref = ? AND run = ?", key)
        case ev.RunCompleted():
            db.execute(
                "UPDATE runs SET ended = ?, status = ?, category = ? WHERE ref = ? AND run = ?",
                (time, event.status, event.error and event.error.category, *key),
            )
        case ev.RunInterrupted(cause="crash"):  # logged at the next start, which may be days after the work ended
            (time,) = db.execute(
                "SELECT time FROM events WHERE stream = ? AND seq < ? ORDER BY version DESC LIMIT 1",
                (record.ref, record.seq),
            ).fetchone()
    if (kind := occupation(state)) != occupation(before):
        db.execute("UPDATE spans SET ended = ? WHERE ref = ? AND ended IS NULL", (time, record.ref))
        if kind:
            db.execute("INSERT INTO spans VALUES (?, ?, ?, ?, NULL)", (*key, kind, time))


def latest(db: Database, count: int, id_prefix: str) -> list[tuple[IssueRef, int]]:
    """Oldest first."""
    rows = db.execute(
        "SELECT ref, run FROM runs WHERE instr(ref || '@' || run, ?) = 1 ORDER BY opened DESC, seq DESC LIMIT ?",
        (id_prefix, count),
    )
    return [(IssueRef(ref), run) for ref, run in reversed(rows.fetchall())]
