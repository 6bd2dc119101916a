"""Duration, tokens, cost and model of each attempt at a phase."""

from datetime import UTC, datetime

from msgspec.structs import asdict
from sqlite_utils import Database

from sequantd.model import events as ev

OUTCOMES: dict[type[ev.Event], str] = {
    ev.PhaseCompleted: "completed",
    ev.PhaseFailed: "failed",
    ev.PhaseInterrupted: "interrupted",
}


def write(db: Database, record: ev.Record, run: int) -> None:
    match event := record.event:
        case ev.PhaseStarted():
            db.execute(
                "INSERT INTO metrics (ref, run, phase, iteration, attempt, started, outcome, agent, requested_model,"
                " effort, escalated_from) VALUES (?, ?, ?, ?, ?, ?, 'running', ?, ?, ?, ?)",
                (
                    *(record.ref, run, event.phase, event.iteration, event.attempt, ev.timestamp(record.time)),
                    *(event.driver, event.requested_model, event.effort, event.escalated_from),
                ),
            )
        case ev.PhaseEnded():
            columns = {
                "ended": ev.timestamp(record.time),
                "closed": ev.timestamp(record.time),
                "outcome": OUTCOMES[type(event)],
                "category": event.category if isinstance(event, ev.PhaseFailed) else None,
                "duration": event.duration,
                **({"effort": None, "escalated_from": None} if event.effort_ignored else {}),
                **(asdict(event.usage) if event.usage else {}),
            }
            db.execute(  # `Table.update` would first ask for the table's schema, in seven queries
                f"UPDATE metrics SET {', '.join(f'{name} = ?' for name in columns)}"
                " WHERE (ref, run, phase, iteration, attempt) = (?, ?, ?, ?, ?)",
                (*columns.values(), record.ref, run, event.phase, event.iteration, event.attempt),
            )
        case ev.RunInterrupted() | ev.RunCompleted():
            db.execute(
                "UPDATE metrics SET outcome = 'interrupted', closed = ? WHERE ref = ? AND outcome = 'running'",
                (ev.timestamp(record.time), record.ref),
            )


def spent_since(db: Database, time: datetime) -> float:
    since = ev.timestamp(time.astimezone(UTC))
    return float(db.execute("SELECT total(cost_usd) FROM metrics WHERE ended >= ?", (since,)).fetchone()[0])
