"""Long logs: one simulated issue's events, over and over, through a year."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from sequantd import protocol as p
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model.events import timestamp
from tests.simulation.sim import HOUR, simulate

EVENTS_EACH, LIVE = 100, 10
LABELS = ("bug", "feature", "docs", "api", "ui")
scratch = tempfile.TemporaryDirectory(prefix="sequantd-bench-")


def now():
    return datetime.now(UTC)


@cache
def _streams():
    """Of an issue that needed a loop and was merged, and of one that a pause has stopped before its qa."""

    async def story(sim):
        sim.polls, sim.failing_passes = True, {1: 1}
        await sim.enqueue(1)
        await sim.settle()
        sim.forge.merge(1)
        await sim.advance(HOUR)
        await sim.enqueue(2)
        await sim.advance(200)
        await sim.ask(p.PauseRequest)
        await sim.advance(HOUR)

    simulate(story, path := Path(scratch.name, "model.db"))
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT run, type, data FROM events WHERE stream = ? ORDER BY seq"
        merged, live = (db.execute(query, [f"acme/widgets#{number}"]).fetchall() for number in (1, 2))
    at = next(at for at, (_, kind, _) in enumerate(merged) if kind == "progress")
    merged[at:at] = [merged[at]] * (EVENTS_EACH - 3 - len(merged))
    return merged, live


def _rows(issues, live):
    merged, waiting = _streams()
    windows = [{"name": "five_hour", "utilization": 0.5, "resets_at": "2026-01-05T14:00:00Z"}]
    for number in range(1, issues + 1):
        start = now() - timedelta(days=372) + timedelta(days=364) * number / issues
        for at, (run, kind, data) in enumerate(waiting if number > issues - live else merged):
            time, fields = timestamp(start + timedelta(seconds=10 * at)), None
            if kind == "run_enqueued":
                (fields := json.loads(data))["issue"]["labels"] = [LABELS[number % 5], LABELS[number % 3]]
            elif kind == "pr_closed":
                fields = json.loads(data) | {"at": time}
            yield f"acme/widgets#{number}", at + 1, run, time, kind, json.dumps(fields) if fields else data
        for each in range(3):
            yield "daemon", 3 * number + each, None, time, "usage_reported", json.dumps({"windows": windows})
    yield "daemon", 3 * issues + 3, None, time, "queue_paused", "{}"


@cache
def _built(issues, live):
    Log(path := Path(scratch.name, f"{issues}-{live}.db"), now, Secrets({})).close()
    with closing(sqlite3.connect(path)) as db, db:
        db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", _rows(issues, live))
    with closing(Log(path, now, Secrets({}))) as log:
        log.rebuild()
    return path


def put_history(machine, issues, live=LIVE):
    """All but the live ones were merged more than a week ago, so `status` shows the same rows at any size."""
    machine.paths.create()
    shutil.copy(_built(issues, live), machine.paths.log)
    for number in range(issues - live + 1, issues + 1):
        machine.github.add_issue(number)  # or the daemon would cancel it as deleted
