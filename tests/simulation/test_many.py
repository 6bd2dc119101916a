"""A request for many issues is logged a batch at a time, and comes to the same."""

import pytest

from sequantd import protocol as p
from sequantd.admission import pipeline
from sequantd.engine import supervisor
from sequantd.errors import LogUnwritable
from sequantd.model import events as ev
from tests.simulation.sim import story
from tests.support.world import ref


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(pipeline, "BATCH_SIZE", 2)
    monkeypatch.setattr(supervisor, "ISSUES_PER_TURN", 2)


@story
async def test_every_issue_is_queued_paused_cancelled_and_retried(sim):
    numbers = range(1, 6)
    await sim.ask(p.PauseRequest)

    reply = await sim.enqueue(*numbers)
    await sim.advance(1)
    assert reply.changed == tuple(map(ref, numbers))
    assert set(sim.statuses().values()) == {"waiting"}

    await sim.ask(p.CancelRequest, *numbers)
    assert set(sim.statuses().values()) == {"cancelled"}

    await sim.ask(p.RetryRequest, *numbers)
    await sim.ask(p.ResumeRequest)
    await sim.settle()
    assert set(sim.statuses().values()) == {"ready_for_merge"}


@story
async def test_a_disk_that_fills_between_batches_is_reported_with_how_far_it_got(sim):
    await sim.start()
    append_all = sim.log.append_all

    def fails_at_the_third(streams):
        if ref(3) in streams:
            raise LogUnwritable("the disk is full")
        append_all(streams)

    sim.log.append_all = fails_at_the_third
    refusal = await sim.enqueue(1, 2, 3)
    del sim.log.append_all

    assert refusal.message == "only the first 2 issues were queued: the disk is full"
    await sim.enqueue(1, 2, 3)
    await sim.settle()
    assert [len(sim.events(number, ev.RunEnqueued)) for number in (1, 2, 3)] == [1, 1, 1]
