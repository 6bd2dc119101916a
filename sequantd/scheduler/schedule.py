"""Decide which issues may work now, and what each of the others waits for.

An issue needs a slot to work, and there are `daemon.concurrency` of them. Each slot in use has a number, which
commands see as `SEQUANT_SLOT` and can derive their ports from.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import field

from sequantd.model.delay import Delay
from sequantd.model.events import Event, RunResumed, RunStarted, WaitEnded, WaitStarted
from sequantd.model.forge_words import DEFAULT_WORDS, ForgeWords
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.model.results import Wait
from sequantd.model.statuses import Status
from sequantd.model.value import Value
from sequantd.scheduler.blocking import blocked_by
from sequantd.scheduler.daemon_state import DaemonState
from sequantd.scheduler.quota import Contender, Quota, Stage, another_goes_first

BACKOFF_WAITS = ("forge", "disk", "retry")  # these last until their time; every other wait is worked out anew
SUSPECT_AFTER = 2  # crashes of the daemon within one step


class Entry(Value):
    """A live issue, as the scheduler sees it."""

    ref: IssueRef
    position: int
    active: bool  # it has an actor, or is due one
    started: bool  # this run has had a slot before
    wait: Wait | None = None
    crashes: int = 0
    begun: bool = False  # it has a worktree, from this run or an earlier one
    project: str = ""
    slots: int | None = None  # how many slots its project may use at once
    slot: int = 0  # the number that it has, or had last
    agents: tuple[str, ...] = ("",)  # that of its next phase, and then any fallback
    priority: int = 0
    relations: Relations = Relations()
    waiting_since: datetime | None = None
    unreviewed_limit: int | None = None  # it waits while this many of its project's pull requests have no review
    forge: ForgeWords = DEFAULT_WORDS

    def backs_off(self, now: datetime) -> bool:
        """Return whether it is waiting to try a step again."""
        wait = self.wait
        if wait is None or wait.reason not in BACKOFF_WAITS or wait.until is None:
            return False
        return not Delay(self.waiting_since or now, wait.until).is_over(now)

    @property
    def taken(self) -> bool:
        """Whether a person has taken the issue over."""
        return self.wait is not None and self.wait.reason == "taken"

    @property
    def suspect(self) -> bool:
        """Whether it may be what crashes the daemon. It then works alone, so that no other is blamed with it."""
        return self.crashes >= SUSPECT_AFTER


class Lease(Value):
    """A slot that `check` or `merge-check` has, or is waiting for."""

    project: str
    slot: int


class Conditions(Value):
    """Everything apart from the issues themselves that scheduling depends on."""

    now: datetime
    tomorrow: datetime  # the next local midnight
    daemon: DaemonState = field(default_factory=DaemonState)
    providers: Mapping[str, str | None] = field(default_factory=dict)  # by agent
    concurrency: int = 1
    ceiling: float | None = None  # the share of a usage window above which no agent starts
    wake_buffer: float = 0  # seconds to wait beyond a window's reset
    left_today: float | None = None  # of the daily budget
    leases: tuple[Lease, ...] = ()

    def contender(self, agent: str, stage: Stage) -> Contender:
        return Contender(self.providers.get(agent), stage)


class Choice(Value):
    """Who starts a phase, or what the phase waits for."""

    agent: str
    wait: Wait | None = None
    limited_until: datetime | None = None  # if `agent` is the fallback: when the phase's own agent can work again


class Schedule(Value):
    """The event to append for each issue whose situation changes, and when to schedule again."""

    events: dict[IssueRef, Event]
    wake_at: datetime | None


def schedule(
    entries: Iterable[Entry],
    conditions: Conditions,
    statuses: Mapping[IssueRef, Status] = {},
    unreviewed: Mapping[str, int] = {},
) -> Schedule:
    """Give out the free slots by priority and then in queue order.

    `statuses` are those of the dependencies. `unreviewed` counts each project's pull requests that have no review.
    """
    queue = sorted(entries, key=lambda entry: (-entry.priority, entry.position))
    blocked = blocked_by({entry.ref: entry.relations.dependencies for entry in queue}, statuses)
    working = [entry for entry in queue if entry.active]
    numbers_in_use = slots_in_use(queue, conditions.leases)
    reserved = any(entry.suspect for entry in working)  # all slots, for a suspect
    events: dict[IssueRef, Event] = {}
    deadlines = []

    for entry in queue:
        if entry.active or entry.taken:
            continue
        wait = blocked.get(entry.ref)
        if wait is None:
            wait = _review_queue_wait(entry, unreviewed.get(entry.project, 0))
        if wait is None:
            wait = _queued_wait(entry, working, conditions)

        if wait is None and not reserved and _has_room(entry, working, conditions):
            slot = free_slot(numbers_in_use, entry.slot)
            numbers_in_use.add(slot)
            working.append(entry)
            events[entry.ref] = RunResumed(slot) if entry.started else RunStarted(slot)
        elif wait != entry.wait:
            events[entry.ref] = _wait_event(wait)

        if wait is None and entry.suspect:
            reserved = True  # it has started alone, or will once those at work have finished
        if wait and wait.until:
            deadlines.append(wait.until)
    return Schedule(events, min(deadlines, default=None))


def choose_agent(conditions: Conditions, agents: Sequence[str], stage: Stage, others: Sequence[Contender]) -> Choice:
    """Return the phase's own agent, or its fallback while the first is at a usage limit.

    `agents` are those two, or only the first. This is asked before an issue gets a slot, and again before each attempt.
    """
    own, *fallbacks = agents
    wait = wait_reason(conditions, conditions.contender(own, stage), others)
    # A limit's wait without an end lasts only until another issue's agent is answered.
    if wait is None or wait.reason != "rate_limit" or wait.until is None or not fallbacks:
        return Choice(own, wait)
    fallbacks_wait = wait_reason(conditions, conditions.contender(fallbacks[0], stage), others)
    if fallbacks_wait is None:
        return Choice(fallbacks[0], limited_until=wait.until)
    if fallbacks_wait.until and fallbacks_wait.until < wait.until:
        return Choice(own, fallbacks_wait)
    return Choice(own, wait)


def wait_reason(conditions: Conditions, issue: Contender, others: Iterable[Contender]) -> Wait | None:
    """Return why an issue's agent may not start now, or None if it may."""
    quota = conditions.daemon.quota(issue.provider)
    if quota.hold:
        return Wait("paused", None, f"the queue is held ({quota.hold.category}); sequantctl resume")
    if conditions.daemon.paused:
        return Wait("paused", None, "paused; sequantctl resume")
    if quota.wake_at and conditions.now < quota.wake_at:
        return Wait("rate_limit", quota.wake_at, "usage limit")
    above_ceiling = _ceiling_wait(quota, conditions)
    if above_ceiling:
        return above_ceiling
    if conditions.left_today is not None and conditions.left_today <= 0:
        return Wait(
            "budget",
            conditions.tomorrow,
            "today's budget is spent (raise daemon.dailyBudgetUsd and restart to continue sooner)",
        )
    if quota.wake_at and another_goes_first(issue, others):
        return Wait("rate_limit", None, "waiting for another issue to get past the usage limit")
    return None


def slots_in_use(entries: Iterable[Entry], leases: Iterable[Lease]) -> set[int]:
    """Return the slot numbers in use in all repositories, since ports belong to the machine."""
    of_issues = {entry.slot for entry in entries if entry.active or entry.taken}
    return of_issues | {lease.slot for lease in leases}


def free_slot(in_use: Collection[int], last: int = 0) -> int:
    """Return a free slot number. The `last` one is preferred, since setup may have written it into a file."""
    if last and last not in in_use:
        return last
    slot = 1
    while slot in in_use:
        slot += 1
    return slot


def _review_queue_wait(entry: Entry, unreviewed: int) -> Wait | None:
    limit = entry.unreviewed_limit
    if limit is None or unreviewed < limit:
        return None
    detail = f"waits until a {entry.forge.pull} is reviewed; pullRequest.maxUnreviewed is {limit}"
    return Wait("review_queue", None, detail)


def _queued_wait(entry: Entry, working: Sequence[Entry], conditions: Conditions) -> Wait | None:
    """Return what an issue without a slot waits for, apart from its dependencies and a free slot."""
    if entry.backs_off(conditions.now):
        return entry.wait
    if not _needs_agent(entry):
        return None
    others = [conditions.contender(other.agents[0], Stage.HAS_SLOT) for other in working]
    return choose_agent(conditions, entry.agents, Stage.QUEUED, others).wait


def _needs_agent(entry: Entry) -> bool:
    """Tell whether an issue is sure to need an agent.

    One that waited to push, or was restarted or retried, may need none again. If it does, the agent step asks.
    """
    if entry.wait:
        return entry.wait.reason not in ("forge", "disk")
    return not entry.begun


def _ceiling_wait(quota: Quota, conditions: Conditions) -> Wait | None:
    """Return a wait for the last to reset of the usage windows that are above the user's ceiling."""
    if conditions.ceiling is None:
        return None
    for window in sorted(quota.windows, key=lambda window: window.resets_at, reverse=True):
        wake_at = window.resets_at + timedelta(seconds=conditions.wake_buffer)
        if window.utilization > conditions.ceiling and conditions.now < wake_at:
            return Wait("rate_limit", wake_at, f"the {window.name} window is above the usage ceiling")
    return None


def _has_room(entry: Entry, working: Sequence[Entry], conditions: Conditions) -> bool:
    """Tell whether the daemon's, the project's and the group's limits all allow one more issue to work."""
    if len(working) >= conditions.concurrency:
        return False
    if entry.suspect and working:
        return False
    if entry.slots is not None:
        projects = [other.project for other in working] + [lease.project for lease in conditions.leases]
        if projects.count(entry.project) >= entry.slots:
            return False
    if entry.relations.limit is not None:
        groups = [other.relations.group for other in working]
        if groups.count(entry.relations.group) >= entry.relations.limit:
            return False
    return True


def _wait_event(wait: Wait | None) -> Event:
    if wait is None:
        return WaitEnded()
    return WaitStarted(wait.reason, wait.until, wait.detail, wait.behind)
