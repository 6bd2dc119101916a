"""Someone else's pull request for the same issue, a story each."""

from sequantd import protocol as p
from sequantd.model import events as ev
from tests.simulation.sim import HOUR, story
from tests.simulation.test_intake import READY, labelled
from tests.support.github import Fault

REFUSED = Fault("POST", "/graphql", 403, "Resource not accessible", times=99)


def own_pulls(sim):
    return [pull for pull in sim.forge.pulls if "theirs" not in pull["head"]]


@story
async def test_one_that_appears_during_the_work_stops_the_push_and_a_retry_overrides_only_that_one(sim):
    await labelled(sim, 1)
    await sim.advance(100)
    sim.forge.propose(1, by="ada")
    await sim.advance(HOUR)
    assert (sim.view(1).error.category, sim.view(1).verdict) == ("duplicate", "READY_FOR_MERGE")
    assert sim.events(1, ev.PushRequested) == []

    sim.forge.mark_merged(sim.forge.propose(1, by="bob"), close_issues=False)
    await sim.ask(p.RetryRequest, 1)
    await sim.advance(HOUR)
    assert "by bob (merged)" in sim.view(1).error.message
    assert "ada" not in sim.view(1).error.message

    await sim.ask(p.RetryRequest, 1)
    await sim.advance(HOUR)
    assert (sim.statuses(), len(own_pulls(sim)), len(sim.agent.jobs)) == ({1: READY}, 1, 3)


@story
async def test_an_outage_is_waited_for(sim):
    sim.forge.faults.append(Fault("POST", "/graphql", 503, "Unavailable", times=9))
    await labelled(sim, 1)
    sim.forge.propose(1)
    await sim.advance(3 * HOUR)

    assert "forge" in [wait.reason for wait in sim.events(1, ev.WaitStarted)]
    assert (sim.view(1).error.category, sim.agent.jobs) == ("duplicate", [])


@story
async def test_an_issue_that_was_queued_by_hand_does_not_wait_for_a_note(sim):
    sim.forge.faults.append(Fault("POST", "/graphql", 503, "Unavailable", times=99))
    await sim.enqueue(1)
    await sim.settle()

    assert (sim.statuses(), sim.events(1, ev.WaitStarted)) == ({1: READY}, [])
    assert sim.view(1).forge_refusals[0].startswith("the search for duplicates: ")


@story
async def test_a_refusal_blocks_an_intakes_issue_and_is_only_noted_once_it_is_queued_by_hand(sim):
    sim.forge.faults.append(REFUSED)
    await labelled(sim, 1)
    await sim.advance(HOUR)
    assert (sim.view(1).error.category, sim.agent.jobs) == ("environment", [])
    assert "sequantctl enqueue 1 --force" in sim.view(1).next

    reply = await sim.ask(p.EnqueueRequest, 1, force=True)
    assert any("it is not known whether another pull request closes #1" in note for note in reply.notes)
    await sim.advance(HOUR)
    assert sim.statuses() == {1: READY}
    assert "Resource not accessible" in sim.view(1).forge_refusals[0]


@story
async def test_the_issues_own_pull_request_is_no_duplicate(sim):
    await sim.enqueue(1)
    await sim.settle()
    reply = await sim.ask(p.EnqueueRequest, 1, force=True, dry_run=True)

    assert "Fixes #1" in sim.forge.pulls[0]["body"]
    assert (reply.issues[0].duplicates, [note for note in reply.notes if "duplicate" in note]) == ((), [])
