"""Replay frozen logs, and describe what the workflow makes of each event."""

import json
import lzma
import sqlite3
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step
from sequantd.workflow.fold import apply

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDINGS = Path(__file__).parent / "recordings"
SIMULATED = "simulated-logs"
LOGS = [*sorted(path.stem for path in FIXTURES.glob("log-format-*.sql")), SIMULATED]


def describe(state):
    """Give the status and, while the run is live, its next step. Messages are left out, so they may be reworded."""
    status = f"{state.status}({state.wait.reason})" if state.wait else state.status
    if not state.live:
        return status
    match step := next_step(state):
        case steps.RunPhase():
            categories = ",".join(finding.category for finding in step.findings)
            inputs = [step.phase, f"iteration={step.iteration}", f"attempt={step.attempt}"]
            inputs += [f"session={step.resume}", f"findings=[{categories}]"]
        case steps.StartService():
            inputs = [step.service.name]
        case steps.RecordDecision():
            noted = codec.to_builtins(step.event)
            inputs = [noted["type"], *noted.get("phases", ()), noted.get("source"), noted.get("reason")]
        case steps.PostComment():
            inputs = [step.kind, *(describe_ending(step.ending) if step.ending else ())]
        case steps.Finish():
            inputs = describe_ending(step)
        case _:
            inputs = []
    return " ".join([status, "acts" if state.needs_actor else "idle", step.stored_name, *filter(None, inputs)])


def describe_ending(step):
    return [step.status, step.error and step.error.category, f"reservations={len(step.reservations)}"]


def replay(records):
    """Yield a line for each event of one stream."""
    state = None
    for record in records:
        event = f"event {record.seq} {ev.type_name(record.event)}"
        try:
            state = apply(state, record)
            yield f"{event}: {describe(state)}"
        except Exception as error:
            error.add_note(f"at {event} of {record.ref}")
            raise


def streams(log):
    """Read the records of each issue of a log, by the stream's name."""
    return simulated_streams() if log == SIMULATED else migrated_streams(log)


def migrated_streams(log):
    with TemporaryDirectory() as directory:
        path = Path(directory, "events.db")
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA synchronous = OFF")
            db.executescript((FIXTURES / f"{log}.sql").read_text())
            refs = [ref for (ref,) in db.execute("SELECT DISTINCT stream FROM events WHERE stream != ?", [DAEMON])]
        with closing(Log(path, lambda: datetime.now(UTC), Secrets({}))) as opened:
            return {ref: list(opened.records(ref)) for ref in sorted(refs)}


def simulated_streams():
    """Read the streams that were taken from many simulated logs. Each is named after its log and its issue."""
    found = defaultdict(list)
    with lzma.open(FIXTURES / f"{SIMULATED}.jsonl.xz") as lines:
        for row in map(json.loads, lines):
            event = codec.decode(json.dumps(row["data"]), ev.EVENT_TYPES[row["type"]])
            record = ev.Record(row["seq"], datetime.fromisoformat(row["time"]), row["stream"], event)
            found[f"{row['log']}/{row['stream']}"].append(record)
    return found


def read_recording(log):
    """Read the recorded lines of each stream. To see them, use `xzless`."""
    found = defaultdict(list)
    for line in lzma.decompress((RECORDINGS / f"{log}.txt.xz").read_bytes()).decode().splitlines():
        stream, _, text = line.partition("\t")
        found[stream].append(text)
    return found


def write_recording(log):
    text = "".join(f"{stream}\t{line}\n" for stream, records in streams(log).items() for line in replay(records))
    (RECORDINGS / f"{log}.txt.xz").write_bytes(lzma.compress(text.encode()))
