"""The lines on stderr that a program which drives `sequant run` reads, if it has set `SEQUANT_ORCHESTRATOR`."""

import json
import time
import uuid
from datetime import datetime

from sequantctl.render.console import print_stderr
from sequantd.protocol import EventView

# Our names, and sequant's for the same things.
EVENTS = {"phase_started": "start", "phase_completed": "complete", "phase_failed": "failed", "wait_started": "waiting"}
FIELDS = {"phase": "phase", "iteration": "iteration", "duration": "durationSeconds", "error": "error"}


def print_run_id() -> None:
    print_stderr(f"SEQUANT_RUN_ID:{uuid.uuid4()}")


def print_progress(event: EventView) -> None:
    """Print a line for the event, if sequant has one like it."""
    if event.type not in EVENTS:
        return
    line = {"issue": event.issue, "phase": None, "event": EVENTS[event.type]}
    line |= {theirs: event.data[ours] for ours, theirs in FIELDS.items() if ours in event.data}
    if event.data.get("until"):
        wake_at = datetime.fromisoformat(event.data["until"]).timestamp()
        line["wakeAtMs"] = round(wake_at * 1000)
        line["remainingMs"] = max(round((wake_at - time.time()) * 1000), 0)
    print_stderr(f"SEQUANT_PROGRESS:{json.dumps(line, separators=(',', ':'))}")
