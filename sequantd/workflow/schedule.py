"""Who may work now, and how long an outage is waited for."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sequantd.workflow.events import StepFailed, WaitStarted
from sequantd.workflow.failures import Failure
from sequantd.workflow.state import Run
from sequantd.workflow.value import Value

LONGEST_PAUSE = timedelta(minutes=15)
MAX_OUTAGES = 100  # about a day, at the longest pause


class Entry(Value):
    """A live issue, as the scheduler sees it."""

    ref: str
    position: int
    active: bool  # it has an actor, or is due one
    started: bool
    not_before: datetime | None = None


class Schedule(Value):
    grant: tuple[Entry, ...]
    wake_at: datetime | None


def schedule(entries: Iterable[Entry], concurrency: int, now: datetime) -> Schedule:
    queue = sorted(entries, key=lambda entry: entry.position)
    idle = [entry for entry in queue if not entry.active]
    free = max(concurrency - (len(queue) - len(idle)), 0)
    due = [entry for entry in idle if entry.not_before is None or entry.not_before <= now]
    later = [entry.not_before for entry in idle if entry.not_before and entry.not_before > now]
    return Schedule(tuple(due[:free]), min(later, default=None))


def after_outage(
    run: Run, step: str, detail: str, now: datetime, base_seconds: float, retry_after: float
) -> WaitStarted | StepFailed:
    if run.outages >= MAX_OUTAGES:
        message = f"Gave up after {MAX_OUTAGES} tries. {detail}"
        return StepFailed(step, Failure("environment", message, "Check the network and the remote"))
    backoff = min(base_seconds * 2**run.outages, LONGEST_PAUSE.total_seconds())
    return WaitStarted("forge", now + timedelta(seconds=max(backoff, retry_after)), detail)
