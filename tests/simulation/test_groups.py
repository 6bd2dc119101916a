"""Sequences, batches and limits, a story each."""

import pytest
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.errors import StepError
from sequantd.model import events as ev
from tests.simulation.sim import HOUR, simulate, story
from tests.support.world import ref

READY = "ready_for_merge"
BROKEN = StepError("api_error", "No such model")


def waves(sim):
    """The issues in the order that they started, with those together that worked at the same time."""
    found, working = [], 0
    for event in sim.log.read(0, 10_000, (), ("run_started", "run_completed")):
        if event.type == "run_started":
            found += [] if working else [[]]
            found[-1].append(event.issue)
        working += 1 if event.type == "run_started" else -1
    return found


@story
async def test_a_sequence_runs_one_at_a_time_and_stops_at_a_failure_until_that_is_retried(sim):
    sim.agent.mishaps[1].append(BROKEN)
    await sim.enqueue(3, 1, 2, group={"sequential": True})
    await sim.advance(HOUR)
    sim.kill()
    await sim.advance(HOUR)
    assert (sim.statuses(), sim.view(2).wait.behind) == ({3: READY, 1: "failed", 2: "waiting"}, ref(1))
    await sim.ask(p.RetryRequest, 1)
    await sim.settle()
    assert waves(sim) == [[3], [1], [1], [2]]


@story
async def test_a_member_that_is_cancelled_and_retried_keeps_its_place(sim):
    await sim.enqueue(1, 2, group={"sequential": True})
    await sim.ask(p.CancelRequest, 2)
    await sim.ask(p.RetryRequest, 2)
    await sim.advance(5)
    assert sim.view(2).next == "waits for #1 to pass"


@story
async def test_a_sequence_puts_a_dependency_first(sim):
    sim.forge.add_issue(1, body="Depends on #2")
    await sim.enqueue(1, 2, group={"sequential": True})
    await sim.advance(HOUR)
    assert sim.statuses() == {1: "waiting", 2: READY}


@story
async def test_the_settings_stand_for_the_flags_unless_those_are_given(sim):
    sim.run_settings["run.sequential"] = True
    await sim.enqueue(1, 2)
    await sim.settle()
    await sim.enqueue(3, 4, group={"sequential": False})
    await sim.settle()
    sim.run_settings |= {"run.sequential": False, "run.concurrency": 1}
    await sim.enqueue(5, 6)
    await sim.settle()
    assert waves(sim) == [[1], [2], [3, 4], [5], [6]]


@story
async def test_a_limit_holds_back_its_own_group_alone_and_never_raises_the_daemons(sim):
    await sim.enqueue(1, 2, group={"concurrency": 1})
    await sim.enqueue(3, 4, 5, 6, group={"concurrency": 9})
    await sim.advance(30)
    assert [number for number, status in sim.statuses().items() if status == "in_progress"] == [1, 3, 4]
    await sim.settle()


@pytest.mark.parametrize(("sequential", "after"), [(False, [[1, 2], [3, 4], [5]]), (True, [[1, 2]])])
def test_batches_go_in_turn_and_a_failure_stops_the_rest_only_in_a_sequence(tmp_path, sequential, after):
    async def batches(sim):
        sim.agent.mishaps[1].append(BROKEN)
        group = {"batches": (("1", "2"), ("3", "4"), ("5",)), "sequential": sequential}
        await sim.enqueue(1, 2, 3, 4, 5, group=group)
        await sim.advance(2 * HOUR)
        assert waves(sim) == after

    simulate(batches, tmp_path / "events.db")


@story
async def test_a_group_that_could_not_work_is_refused_whole(sim):
    sim.forge.add_issue(4, body="Depends on #3")
    for group, why in (
        ({"batches": (("4",), ("3",))}, "cycle"),
        ({"batches": (("3", "4"), ("3",))}, "#3 is in several batches"),
        ({"batches": (("3",),)}, "#4 is in no batch"),
        ({"batches": (("3", "4"),), "chain": True}, "cannot be combined"),
    ):
        assert why in (await sim.enqueue(3, 4, group=group)).message
    assert sim.log.seq == 0


@story
async def test_a_group_is_logged_in_one_transaction(sim):
    sim.settings = replace(sim.settings, concurrency=1)
    sim.dies_at = lambda name: len(sim.points) == 1
    await sim.enqueue(1, 2, 3, group={"stacked": True})
    await sim.settle()
    assert sim.points[0] == " and ".join([ev.type_name(ev.RunEnqueued)] * 3)
    assert waves(sim) == [[1], [2], [3]]


@story
async def test_neither_a_forced_member_nor_a_cancelled_batch_lets_a_later_one_start(sim):
    await sim.enqueue(1, 2, 3, group={"batches": (("1",), ("2",), ("3",))})
    await sim.ask(p.CancelRequest, 2)
    for _ in range(8):
        await sim.advance(30)
        await sim.enqueue(1, force=True)
    assert sim.view(3).status == "waiting"
