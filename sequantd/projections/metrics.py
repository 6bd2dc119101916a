"""The `metrics` table: the duration, tokens, cost and model of each attempt at a phase."""

from datetime import UTC, datetime

from msgspec.structs import asdict
from sqlite_utils import Database

from sequantd.model import events as ev
from sequantd.model.options import DEFAULT_AGENT

OUTCOMES: dict[type[ev.Event], str] = {
    ev.PhaseCompleted: "completed",
    ev.PhaseFailed: "failed",
    ev.PhaseInterrupted: "interrupted",
}


def write(db: Database, record: ev.Record, run: int) -> None:
    event = record.event
    time = ev.timestamp(record.time)
    match event:
        case ev.PhaseStarted():
            _insert_attempt(db, record.ref, run, event, time)
        case ev.PhaseEnded():
            _end_attempt(db, record.ref, run, event, time)
        case ev.RunInterrupted() | ev.RunCompleted():
            db.execute(
                "UPDATE metrics SET outcome = 'interrupted', closed = ? WHERE ref = ? AND outcome = 'running'",
                (time, record.ref),
            )


def _insert_attempt(db: Database, ref: str, run: int, event: ev.PhaseStarted, time: str) -> None:
    row = {
        "ref": ref,
        "run": run,
        "phase": event.phase,
        "iteration": event.iteration,
        "attempt": event.attempt,
        "started": time,
        "outcome": "running",
        "agent": event.driver or DEFAULT_AGENT,  # the oldest events name none
        "requested_model": event.requested_model,
        "effort": event.effort,
        "escalated_from": event.escalated_from,
    }
    columns = ", ".join(row)
    placeholders = ", ".join(f":{column}" for column in row)
    db.execute(f"INSERT INTO metrics ({columns}) VALUES ({placeholders})", row)


def _end_attempt(db: Database, ref: str, run: int, event: ev.PhaseEnded, time: str) -> None:
    changes: dict[str, object] = {
        "ended": time,
        "closed": time,
        "outcome": OUTCOMES[type(event)],
        "category": None,
        "duration": event.duration,
    }
    if isinstance(event, ev.PhaseFailed):
        changes["category"] = event.category
    if event.effort_ignored:
        changes["effort"] = None
        changes["escalated_from"] = None
    if event.usage:
        changes |= asdict(event.usage)
    assignments = ", ".join(f"{column} = ?" for column in changes)
    key = (ref, run, event.phase, event.iteration, event.attempt)
    db.execute(
        f"UPDATE metrics SET {assignments} WHERE (ref, run, phase, iteration, attempt) = (?, ?, ?, ?, ?)",
        (*changes.values(), *key),
    )


def spent_since(db: Database, time: datetime) -> float:
    """Return the cost in US dollars of the attempts that have ended since then."""
    since = ev.timestamp(time.astimezone(UTC))
    (cost,) = db.execute("SELECT total(cost_usd) FROM metrics WHERE ended >= ?", (since,)).fetchone()
    return float(cost)


def unknown_costs_since(db: Database, time: datetime) -> int:
    """Return how many of the attempts that have ended since then reported no cost."""
    since = ev.timestamp(time.astimezone(UTC))
    (count,) = db.execute("SELECT count(*) FROM metrics WHERE ended >= ? AND cost_usd IS NULL", (since,)).fetchone()
    return int(count)
