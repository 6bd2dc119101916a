"""Two agents with two accounts, and limits that come and go."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.errors import StepError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from tests.simulation import invariants
from tests.simulation.sim import HOUR, START, simulate, story

READY = "ready_for_merge"
CLAUDE = "claude-code"


def drivers(sim, number):
    return [(event.phase, event.driver) for event in sim.events(number, ev.PhaseStarted)]


@story
async def test_the_queue_moves_to_the_fallback_and_back_and_the_interrupted_session_waits(sim):
    sim.settings = replace(sim.settings, concurrency=1)
    sim.run_settings["run.fallbackAgent"] = "codex"
    sim.agent.mishaps[1] += [None, timedelta(hours=3)]  # after its first reply
    await sim.enqueue(1, 2)
    await sim.advance(HOUR)

    assert (sim.statuses(), drivers(sim, 1)) == ({1: "waiting", 2: READY}, [("spec", CLAUDE)])
    assert drivers(sim, 2) == [("spec", "codex"), ("exec", "codex"), ("qa", "codex")]
    assert [switch.phase for switch in sim.view(2).switches] == ["spec", "exec", "qa"]

    await sim.settle()
    await sim.enqueue(3)
    await sim.settle()
    assert {driver for number in (1, 3) for _, driver in drivers(sim, number)} == {CLAUDE}
    assert sim.events(1, ev.PhaseStarted)[1].resumed


@story
async def test_a_phase_that_the_model_never_answered_goes_to_whichever_agent_is_free_first(sim):
    sim.run_settings["run.fallbackAgent"] = "codex"
    sim.agent.limited_until = START + timedelta(hours=3)
    sim.second_agent.limited_until = START + timedelta(days=6)
    await sim.enqueue(1, phases=("exec",), auto_wait=0)
    await sim.advance(4 * HOUR)

    assert drivers(sim, 1) == [("exec", CLAUDE), ("exec", "codex"), ("exec", CLAUDE)]
    assert sim.view(1).written_by == (CLAUDE,)


@story
async def test_a_retry_with_another_agent_keeps_the_author_and_only_the_roles(sim):
    sim.run_settings["run.modelRoles"] = {"strong": {CLAUDE: "opus", "codex": "big"}}
    sim.second_agent.mishaps[1] += [None, None, StepError("api_error", "No such model.")]
    await sim.enqueue(1, agent="codex", phases=("exec", "qa"), models={"qa": "gpt", "loop": "role:strong"})
    await sim.settle()
    await sim.ask(p.RetryRequest, 1, flags=Flags(agent=CLAUDE))
    await sim.settle()

    assert [(each.phase, each.model) for each in sim.view(1).models] == [("loop", "opus")]
    stats = (await sim.ask(p.StatsRequest)).stats
    assert set(stats.pairings) == {p.Pairing(("codex",), None, 1, 0, 0), p.Pairing(("codex",), CLAUDE, 1, 1, 1)}


@story
async def test_a_session_that_the_fallback_began_stays_with_it_after_a_crash_and_the_reset(sim):
    sim.settings = replace(sim.settings, concurrency=1)
    sim.run_settings["run.fallbackAgent"] = "codex"
    sim.agent.mishaps[1] += [None, timedelta(hours=3)]  # after its first reply
    sim.second_agent.mishaps[2] += [None, "stall"]
    await sim.enqueue(1, 2)
    await sim.advance(300)
    sim.kill()
    sim.slept += timedelta(hours=4)
    await sim.settle()

    assert drivers(sim, 2) == [("spec", "codex"), ("spec", "codex"), ("exec", CLAUDE), ("qa", CLAUDE)]
    assert (sim.events(2, ev.PhaseStarted)[1].resumed, len(sim.view(2).switches)) == (True, 1)


@story
async def test_a_phase_waits_only_for_its_own_agents_provider_and_holds_no_slot_meanwhile(sim):
    sim.settings = replace(sim.settings, concurrency=1)
    sim.second_agent.limited_until = START + timedelta(hours=3)
    await sim.enqueue(1, 2, phase_agents={"qa": "codex"})
    await sim.enqueue(3)
    await sim.advance(2 * HOUR)

    assert sim.statuses() == {1: "waiting", 2: "waiting", 3: READY}
    assert drivers(sim, 2) == [("spec", CLAUDE), ("exec", CLAUDE)]
    assert (len(sim.events(2, ev.WaitStarted)), sim.events(2, ev.RunResumed)) == (1, [])
    await sim.settle()
    assert set(sim.statuses().values()) == {READY}


@pytest.mark.sweep
@pytest.mark.parametrize("seed", [*range(10), *(pytest.param(n, marks=pytest.mark.soak) for n in range(10, 200))])
def test_with_random_limits_and_crashes_every_issue_ends_and_no_session_changes_agent(tmp_path, seed):
    async def chaos(sim):
        random = sim.random
        sim.run_settings["run.fallbackAgent"] = "codex"
        for number in range(1, 7):
            await sim.enqueue(number, phase_agents=random.choice([None, {"qa": "codex"}, {"exec": "codex"}]))
            for _ in range(2):
                await sim.advance(random.randint(1, 300))
                agent = random.choice([sim.agent, sim.agent, sim.second_agent, None])
                if agent:
                    agent.limited_until = max(agent.limited_until or START, sim.now()) + timedelta(
                        minutes=random.randint(1, 20)
                    )
                else:
                    sim.kill()
        await sim.settle()

        for number in range(1, 7):
            view = sim.view(number)
            assert view.status == READY or view.error.category == "rate_limit"
            owners = {}  # of the phases in which a model has answered
            for event in sim.events(number, ev.PhaseStarted | ev.PhaseEnded):
                if isinstance(event, ev.PhaseStarted):
                    driver = event.driver
                    assert owners.get(event.phase, driver) == driver
                elif event.answered:
                    owners[event.phase] = driver
            assert len(sim.events(number, ev.WaitStarted)) < 40  # it never spins between a slot and a wait
        invariants.check(sim)
        invariants.check_rebuild(sim)

    simulate(chaos, tmp_path / "events.db", seed)
