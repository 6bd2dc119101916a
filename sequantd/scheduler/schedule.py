"""Who may work now, and what each of the others waits for."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta

from sequantd.model.events import Event, RunResumed, RunStarted, Status, WaitEnded, WaitStarted
from sequantd.model.options import CLAUDE
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.model.results import Wait
from sequantd.model.value import Value
from sequantd.scheduler.blocking import blocked_by
from sequantd.scheduler.daemon_state import DaemonState

OWN_WAITS = ("forge", "disk", "retry")  # an issue's own; the others are the account's, and are worked out anew
SUSPECT_AFTER = 2  # crashes of the daemon within one step


class Entry(Value):
    """A live issue, as the scheduler sees it."""

    ref: IssueRef
    position: int
    active: bool  # it has an actor, or is due one
    started: bool
    wait: Wait | None = None
    crashes: int = 0
    begun: bool = False  # it has a worktree, from this run or an earlier one
    project: str = ""
    slots: int | None = None  # how many of its project's worktrees may be busy
    slot: int = 0  # the one that it has, or had last
    agent: str = CLAUDE
    priority: int = 0
    relations: Relations = Relations()

    @property
    def taken(self) -> bool:
        return self.wait is not None and self.wait.reason == "taken"


class Lease(Value):
    """A slot that `check` or `merge-check` has, or is waiting for."""

    project: str
    slot: int


class Conditions(Value):
    now: datetime
    tomorrow: datetime  # the next local midnight
    account: DaemonState = DaemonState()
    concurrency: int = 1
    ceiling: float | None = None
    wake_buffer: float = 0
    left_today: float | None = None  # of the daily budget
    leases: tuple[Lease, ...] = ()


class Schedule(Value):
    answers: dict[IssueRef, Event]
    wake_at: datetime | None


def wait_reason(at: Conditions, agent: str = CLAUDE, *, another_goes_first: bool) -> Wait | None:
    """Why no agent may start now. The supervisor asks before it gives a slot, and an actor before each attempt."""
    account = at.account if agent == CLAUDE else DaemonState(paused=at.account.paused)
    if account.hold:
        return Wait("paused", None, f"the queue is held ({account.hold.category}); sequantctl resume")
    if account.paused:
        return Wait("paused", None, "paused; sequantctl resume")
    if account.wake_at and at.now < account.wake_at:
        return Wait("rate_limit", account.wake_at, "usage limit")
    for window in sorted(account.windows, key=lambda window: window.resets_at, reverse=True):
        wake_at = window.resets_at + timedelta(seconds=at.wake_buffer)
        if at.ceiling is not None and window.utilization > at.ceiling and at.now < wake_at:
            return Wait("rate_limit", wake_at, f"the {window.name} window is above the usage ceiling")
    if at.left_today is not None and at.left_today <= 0:
        return Wait("budget", at.tomorrow, "today's budget is spent")
    if account.wake_at and another_goes_first:
        return Wait("rate_limit", None, "waiting for another issue to get past the usage limit")
    return None


def schedule(entries: Iterable[Entry], at: Conditions, statuses: Mapping[IssueRef, Status] = {}) -> Schedule:
    """`statuses` are those of the issues that the entries' edges lead to."""
    queue = sorted(entries, key=lambda entry: (-entry.priority, entry.position))
    behind_others = blocked_by({entry.ref: entry.relations.dependencies for entry in queue}, statuses)
    working = [entry for entry in queue if entry.active]
    # An issue that may be what crashes the daemon works alone, so that no other is blamed with it.
    free = 0 if any(map(_suspect, working)) else at.concurrency - len(working)
    answers: dict[IssueRef, Event] = {}
    deadlines = []
    in_use = slots_in_use(queue, at.leases)
    busy = Counter([entry.project for entry in working] + [lease.project for lease in at.leases])
    in_group = Counter(entry.relations.group for entry in working)
    for entry in (entry for entry in queue if not (entry.active or entry.taken)):
        same_agent_works = any(other.agent == entry.agent for other in working)
        wait = behind_others.get(entry.ref) or _reason_to_wait(entry, at, another_goes_first=same_agent_works)
        has_room = free > 0 and (entry.slots is None or busy[entry.project] < entry.slots)
        has_room &= entry.relations.limit is None or in_group[entry.relations.group] < entry.relations.limit
        if wait is None and has_room and not (working and _suspect(entry)):
            in_use.add(slot := free_slot(in_use, entry.slot))
            answers[entry.ref] = RunResumed(slot) if entry.started else RunStarted(slot)
            busy[entry.project] += 1
            in_group[entry.relations.group] += 1
            working.append(entry)
            free -= 1
        elif wait != entry.wait:
            answers[entry.ref] = WaitStarted(wait.reason, wait.until, wait.detail, wait.behind) if wait else WaitEnded()
        if wait is None and _suspect(entry):
            free = 0
        if wait and wait.until:
            deadlines.append(wait.until)
    return Schedule(answers, min(deadlines, default=None))


def slots_in_use(entries: Iterable[Entry], leases: Iterable[Lease]) -> set[int]:
    """Over all repositories, since ports belong to the machine."""
    return {entry.slot for entry in entries if entry.active or entry.taken} | {lease.slot for lease in leases}


def free_slot(in_use: Collection[int], last: int = 0) -> int:
    """An issue gets the number that it had if it can, since setup may have written it into a file."""
    return next(slot for slot in itertools.chain([last], itertools.count(1)) if slot and slot not in in_use)


def _reason_to_wait(entry: Entry, at: Conditions, *, another_goes_first: bool) -> Wait | None:
    wait = entry.wait
    if wait and wait.reason in OWN_WAITS and wait.until and at.now < wait.until:
        return wait
    # One that waited to push, or was restarted or retried, may need no agent again. If it does, its actor asks.
    needs_agent = wait.reason not in ("forge", "disk") if wait else not entry.begun
    return wait_reason(at, entry.agent, another_goes_first=another_goes_first) if needs_agent else None


def _suspect(entry: Entry) -> bool:
    return entry.crashes >= SUSPECT_AFTER
