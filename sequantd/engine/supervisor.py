"""The supervisor, which hands out slots, starts actors, and holds the daemon's one timer."""

import math
from contextlib import suppress
from itertools import islice
from typing import Literal

import trio

from sequantd.engine.actor import act
from sequantd.engine.runtime import Runtime
from sequantd.errors import LogUnwritable
from sequantd.log.store import WRITE_RETRY_SECONDS, EventsByStream, Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.schedule import schedule

ISSUES_PER_TURN = 50  # of the event loop. A pause or a cancel may concern a thousand, and each has to be folded
CLOCK_SECONDS = 30  # trio's clock stops while a laptop sleeps, so a deadline is checked against the wall clock

# After one of these, another issue may be able to start, or one may need an actor.
ChangesTheQueue = (
    ev.RunEnqueued
    | ev.RunCompleted
    | ev.WaitStarted
    | ev.WaitEnded
    | ev.CancelRequested
    | ev.PhaseStarted  # perhaps with another provider than a queued issue was waiting for it to try
    | ev.PhaseEnded
    | ev.ServicesStopped
    | ev.IssueTaken
    | ev.IssueReleased
    | ev.IssueWithdrawn
    | ev.DependencyClosed
    | ev.ParentMerged
    | ev.PrClosed
    | ev.PrReopened
    | ev.PrOpened
    | ev.PrOrphaned
    | ev.PrSeen
    | ev.ReviewReceived
)


async def supervise(runtime: Runtime, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
    """Keep an actor running for each issue that has a step to perform, until cancelled."""
    log = runtime.log
    task_status.started()
    await log.append_with_retry(_interruptions(log, "crash"))
    try:
        async with trio.open_nursery() as nursery:
            await _run_actors(runtime, nursery)
    except* trio.Cancelled:
        with suppress(LogUnwritable):  # the next daemon then takes it for a crash, and loses nothing by that
            log.append_all(_interruptions(log, "shutdown"))
        raise


async def _run_actors(runtime: Runtime, nursery: trio.Nursery) -> None:
    log = runtime.log
    acting: set[IssueRef] = set()
    crashed: set[IssueRef] = set()

    async def run_actor(ref: IssueRef) -> None:
        await act(runtime, ref)
        acting.remove(ref)

    def changes_the_queue(record: ev.Record) -> bool:
        # An issue that is suspected of crashing the daemon works alone, until any of its steps completes.
        return record.ref == DAEMON or record.ref in crashed or isinstance(record.event, ChangesTheQueue)

    while True:
        seconds_to_deadline = _hand_out_slots(runtime)
        queue = log.queue()
        crashed = {entry.ref for entry in queue if entry.crashes}
        active = [entry.ref for entry in queue if entry.active]
        without_actor = [ref for ref in dict.fromkeys(active + log.cleanups_due()) if ref not in acting]
        for ref in without_actor[:ISSUES_PER_TURN]:
            acting.add(ref)
            nursery.start_soon(run_actor, ref, name=ref)
        if len(without_actor) > ISSUES_PER_TURN:
            seconds_to_deadline = 0
        with trio.move_on_after(seconds_to_deadline):
            await log.next_append(changes_the_queue)


def _hand_out_slots(runtime: Runtime) -> float:
    """Log what the scheduler decides, and return for how many seconds that holds unless an event changes it."""
    conditions = runtime.conditions()
    queue = runtime.log.queue()
    dependencies = {dependency.ref for entry in queue for dependency in entry.relations.dependencies}
    statuses = runtime.log.statuses(dependencies)
    statuses |= dict.fromkeys(runtime.reopening, "not_started")
    decision = schedule(queue, conditions, statuses, runtime.log.unreviewed())
    try:
        runtime.log.append_all({ref: [event] for ref, event in islice(decision.events.items(), ISSUES_PER_TURN)})
    except LogUnwritable:
        return WRITE_RETRY_SECONDS
    if len(decision.events) > ISSUES_PER_TURN:
        return 0  # the rest is decided again, once other tasks have had a turn
    if decision.wake_at is None:
        return math.inf
    return min((decision.wake_at - conditions.now).total_seconds(), CLOCK_SECONDS)


def _interruptions(log: Log, cause: Literal["shutdown", "crash"]) -> EventsByStream:
    """Return an interruption for each run that holds a slot. For use while there are no actors."""
    states = [log.known(entry.ref) for entry in log.queue() if entry.active]
    return {state.ref: [ev.RunInterrupted(cause)] for state in states if state.scheduling.has_slot}
