"""Hands out slots, starts actors, and holds the daemon's one timer."""

import math
from contextlib import suppress
from typing import Literal

import trio

from sequantd.engine.actor import act
from sequantd.engine.runtime import Runtime
from sequantd.errors import LogUnwritable
from sequantd.log.store import FAULT_SECONDS, EventsByStream, Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.schedule import schedule

CLOCK_SECONDS = 30  # trio's clock stops while a laptop sleeps, so a deadline is checked against the wall
CHANGES_THE_QUEUE = (
    *(ev.RunEnqueued, ev.RunCompleted, ev.WaitStarted, ev.WaitEnded, ev.CancelRequested, ev.PhaseEnded),
    *(ev.ServicesStopped, ev.IssueReleased, ev.IssueTaken, ev.IssueWithdrawn),
    *(ev.DependencyClosed, ev.PredecessorMerged, ev.PrClosed, ev.PrReopened),
)


async def supervise(runtime: Runtime, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
    log = runtime.log
    acting: set[str] = set()
    crashed: set[str] = set()

    async def actor(ref: IssueRef) -> None:
        await act(runtime, ref)
        acting.remove(ref)

    def matters(record: ev.Record) -> bool:
        return record.ref == DAEMON or record.ref in crashed or isinstance(record.event, CHANGES_THE_QUEUE)

    task_status.started()
    await log.append_with_retry(_interruptions(log, "crash"))
    try:
        async with trio.open_nursery() as nursery:
            while True:
                pause = _hand_out_slots(runtime)
                queue = log.queue()
                crashed = {entry.ref for entry in queue if entry.crashes}
                for entry in queue:
                    if entry.active and entry.ref not in acting:
                        acting.add(entry.ref)
                        nursery.start_soon(actor, entry.ref, name=entry.ref)
                with trio.move_on_after(pause):
                    await log.next_append(matters)
    except* trio.Cancelled:
        with suppress(LogUnwritable):  # the next daemon then takes it for a crash, and loses nothing by that
            log.append_all(_interruptions(log, "shutdown"))
        raise


def _hand_out_slots(runtime: Runtime) -> float:
    """Returns how long nothing will change unless an event does it."""
    conditions, queue = runtime.conditions(), runtime.log.queue()
    statuses = runtime.log.statuses({edge.ref for each in queue for edge in each.relations.dependencies})
    statuses |= dict.fromkeys(runtime.reopening, "not_started")
    plan = schedule(queue, conditions, statuses)
    try:
        runtime.log.append_all({ref: [answer] for ref, answer in plan.answers.items()})
    except LogUnwritable:
        return FAULT_SECONDS
    return min((plan.wake_at - conditions.now).total_seconds(), CLOCK_SECONDS) if plan.wake_at else math.inf


def _interruptions(log: Log, cause: Literal["shutdown", "crash"]) -> EventsByStream:
    """A run that holds a slot while no actor exists was interrupted. It takes its turn in the queue again."""
    states = (log.state(entry.ref) for entry in log.queue() if entry.active)
    return {state.ref: [ev.RunInterrupted(cause)] for state in states if state and state.scheduling.has_slot}
