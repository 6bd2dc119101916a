"""The lines on stderr that a program which drives `sequant run` reads, if it has set `SEQUANT_ORCHESTRATOR`."""

import json
import time
import uuid
from datetime import datetime

from sequantctl.render.console import say
from sequantd.protocol import EventView

EVENTS = {"phase_started": "start", "phase_completed": "complete", "phase_failed": "failed", "wait_started": "waiting"}
FIELDS = {"phase": "phase", "iteration": "iteration", "duration": "durationSeconds", "error": "error"}


def begin() -> None:
    say(f"SEQUANT_RUN_ID:{uuid.uuid4()}")


def progress(event: EventView) -> None:
    if event.type not in EVENTS:
        return
    line = {"issue": event.issue, "phase": None, "event": EVENTS[event.type]}
    line |= {theirs: event.data[ours] for ours, theirs in FIELDS.items() if ours in event.data}
    if until := event.data.get("until"):
        wake = datetime.fromisoformat(until).timestamp()
        line |= {"wakeAtMs": round(wake * 1000), "remainingMs": max(round((wake - time.time()) * 1000), 0)}
    say(f"SEQUANT_PROGRESS:{json.dumps(line, separators=(',', ':'))}")
