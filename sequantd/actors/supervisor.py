"""Hands out slots, starts actors, and holds the daemon's one timer."""

import math
from typing import Literal

import trio

from sequantd.actors.actor import act
from sequantd.actors.context import Services
from sequantd.workflow import events as ev
from sequantd.workflow.schedule import schedule

CLOCK_SECONDS = 30  # trio's clock stops while a laptop sleeps, so a deadline is checked against the wall
CHANGES_THE_QUEUE = (ev.RunEnqueued, ev.RunCompleted, ev.WaitStarted, ev.CancelRequested)


async def supervise(services: Services, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
    log = services.log
    acting: set[str] = set()

    async def actor(ref: str) -> None:
        await act(services, ref)
        acting.remove(ref)

    _release_slots(services, "crash")
    task_status.started()
    try:
        async with trio.open_nursery() as nursery:
            while True:
                now = services.clock()
                plan = schedule(log.queue(), services.settings.concurrency, now)
                for entry in plan.grant:
                    log.append(entry.ref, ev.RunResumed() if entry.started else ev.RunStarted())
                for entry in log.queue():
                    if entry.active and entry.ref not in acting:
                        acting.add(entry.ref)
                        nursery.start_soon(actor, entry.ref, name=entry.ref)
                pause = min((plan.wake_at - now).total_seconds(), CLOCK_SECONDS) if plan.wake_at else math.inf
                with trio.move_on_after(pause):
                    await log.next_append(lambda record: isinstance(record.event, CHANGES_THE_QUEUE))
    finally:
        _release_slots(services, "shutdown")


def _release_slots(services: Services, cause: Literal["shutdown", "crash"]) -> None:
    """A run that holds a slot while no actor exists was interrupted. It takes its turn in the queue again."""
    for entry in services.log.queue():
        state = services.log.state(entry.ref) if entry.active else None
        if state and state.run.has_slot:
            services.log.append(entry.ref, ev.RunInterrupted(cause))
