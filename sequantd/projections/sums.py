"""The running totals behind `stats`.

Whatever a run adds to a figure is added for all runs, for its day, and for each of its labels, so that any choice of
runs is a few rows. An imported run has no row in `runs`, and so adds nothing. Each sum is rounded, so that it
does not depend on the order, which a rebuild changes.
"""

from datetime import date, timedelta

from msgspec.structs import astuple
from sqlite_utils import Database

from sequantd.protocol import Spending
from sequantd.workflow import events as ev
from sequantd.workflow.phases import LOOP
from sequantd.workflow.results import Usage
from sequantd.workflow.state import State

ADD = """
INSERT INTO sums
SELECT label.value, day.value, ?, ?, ?, ?, round(?, 3), ?, ?, ?, ?, round(?, 8)
FROM runs, json_each(json_insert(labels, '$[#]', '')) AS label, json_each(json_array('', date(opened))) AS day
WHERE ref = ? AND run = ?
ON CONFLICT (label, day, figure, name) DO UPDATE SET
    count = count + excluded.count, unknown_costs = unknown_costs + excluded.unknown_costs,
    seconds = round(seconds + excluded.seconds, 3), input_tokens = input_tokens + excluded.input_tokens,
    output_tokens = output_tokens + excluded.output_tokens,
    cost_usd = round(cost_usd + excluded.cost_usd, 8),
    cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens,
    cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens
"""


def add(db: Database, state: State, figure: str, amount: Spending) -> None:
    db.execute(ADD, (figure, *astuple(amount), state.ref, state.run.number))


def write(db: Database, record: ev.Record, before: State | None, state: State) -> None:
    if before is None or (before.status, before.run.number) != (state.status, state.run.number):
        add(db, state, "outcome", Spending(state.status, 1))
        if before:
            add(db, before, "outcome", Spending(before.status, -1))
    if before and before.agent_running and not state.agent_running:
        _add_attempt(db, record, before)
    match event := record.event:
        case ev.RunEnqueued():
            add(db, state, "count", Spending("runs", 1))
        case ev.PhaseStarted(attempt=1) if event.phase == LOOP:
            add(db, state, "count", Spending("loops", 1))
        case ev.PrClosed(merged=True):
            add(db, state, "count", Spending("merged", 1))
        case ev.RunCompleted(error=error) if error and error.category != "approval":
            add(db, state, "failure", Spending(error.category, 1))


def _add_attempt(db: Database, record: ev.Record, state: State) -> None:
    """One that a crash ended has reported nothing."""
    assert state.run.attempt
    event, today = record.event, record.time.date()
    usage, seconds = (event.usage, event.duration) if isinstance(event, ev.PhaseEnded) else (None, 0.0)
    model, *spent = astuple(usage or Usage())
    names = [("phase", state.run.attempt.phase), ("model", model or "unknown"), ("week", _monday(today)), ("total", "")]
    for figure, name in (*names, *(("label", label) for label in state.run.issue.folded_labels)):
        add(db, state, figure, Spending(name, 1, usage is None, seconds, *spent))


def _monday(day: date) -> str:
    return (day - timedelta(days=day.weekday())).isoformat()
