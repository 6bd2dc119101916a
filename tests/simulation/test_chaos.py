"""Fifty issues under a seeded schedule of faults. To replay one: pytest --soak -k 'test_fifty and [SEED]'."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.errors import StepError, TransientError
from sequantd.forge.github.forge import GitHubForge
from sequantd.model.options import Flags
from sequantd.settings.schema import ServiceSettings
from tests.simulation import invariants
from tests.simulation.sim import HOUR, WITH_EVIDENCE, simulate
from tests.support.github import Fault

pytestmark = pytest.mark.long

ISSUES = range(1, 51)
FAULTS = 100
EVERYTHING = {"ready_gate": True, "testgen": True, "phases": ("spec", "security-review", "exec", "verify", "qa")}
DONE = ("ready_for_merge", "waiting_for_human_merge")
SERVICE = ServiceSettings("up", "ready", "down")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(1000 if metafunc.config.getoption("soak") else 1))


async def mishap(sim, keeps_the_work=False):
    random = sim.random
    known = [view.issue for view in sim.log.views()] or [1]
    busy = sorted(sim.agent.working) or known
    match random.randrange(29):
        case 0 | 1:
            sim.kill()
        case 2 | 3 | 4:
            at = len(sim.points) + random.randint(1, 30)
            sim.dies_at = lambda name: len(sim.points) == at
        case 5:
            await sim.stop()
        case 6:
            sim.agent.mishaps[None].append(timedelta(minutes=random.randint(1, 40)))
        case 7:
            overloaded, broken = TransientError("api_error", "Overloaded"), StepError("api_error", "No such model")
            sim.agent.mishaps[None] += random.choices(["stall", overloaded, overloaded, broken], k=random.randint(1, 4))
        case 8 | 9:
            sim.turn_on(random.choice(["forge outage", "git outage", "lost replies"]), random.randint(10, 1200))
        case 10:
            sim.turn_on(random.choice(["full disk", "full disk", "signed out"]), random.randint(10, 200))
        case 11:
            limited = Fault("GET", "", 403, "rate limit", {"Retry-After": "300"})
            sim.forge.faults.append(random.choice([limited, Fault("POST", "", 502, after_doing_it=True)]))
        case 12:
            if (number := random.choice(random.choice([busy, known]))) not in taken(sim):  # or their file would block
                await sim.ask(p.CancelRequest, number)
        case 13:
            await sim.ask(p.RetryRequest, *random.sample(known, min(len(known), 5)))
        case 14 if not keeps_the_work:
            await sim.enqueue(random.choice(random.choice([busy, known])), force=True)
        case 15:
            await sim.ask(p.PauseRequest if random.random() < 0.4 else p.ResumeRequest)
        case 16:
            await sim.ask(p.ResumeRequest, now=random.random() < 0.3)
        case 17:
            sim.repo.remote["main"] = sim.repo.add(frozenset())
        case 18:
            sim.kill()
            await sim.gone.wait()
            sim.agent.sessions.clear()
        case 19:
            sim.slept += timedelta(hours=random.randint(1, 9))  # the laptop's lid was closed
        case 20:
            await sim.take(random.choice(random.choice([busy, known])))
        case 21:
            await give_back(sim)
        case 22:
            start = random.choice(["setup", "spec", "exec", "checks", "qa", "fresh", "fresh"])
            start = None if keeps_the_work and start == "fresh" else start
            await sim.ask(p.RetryRequest, random.choice(known), start=start)
        case 23:
            sim.shell.broken.add(random.choice(busy))
        case 24:
            await approve(sim)
        case 25:
            await sim.ask(p.ReadyRequest, issue=str(random.choice(known)))
        case 26 | 27 | 28:
            number, kind = (
                random.choice(random.choice([busy, known])),
                random.choice(["directive", "directive", "query"]),
            )
            await sim.prompt(number, f"Message {len(sim.points)}", kind)


def taken(sim):
    return [view.issue for view in sim.log.views() if view.wait and view.wait.reason == "taken"]


async def give_back(sim):
    if numbers := taken(sim):
        await sim.release(*numbers)


async def approve(sim):
    if held := [view.issue for view in sim.log.views() if view.error and view.error.category == "approval"]:
        await sim.ask(p.ApproveRequest, *held)


async def chaos(sim):
    random = sim.random
    sim.settings = replace(sim.settings, concurrency=random.randint(1, 5), daily_budget_usd=random.choice([None, 60]))
    sim.red_passes = {number: random.choice([0, 0, 0, 1]) for number in ISSUES}
    sim.failing_passes = {number: random.choice([0, 0, 0, 1, 3]) for number in ISSUES}
    sim.hook_refuses = {number: random.choice([0, 0, 0, 1]) for number in ISSUES}
    sim.tested = set(random.sample(ISSUES, 15))
    sim.artifacts = dict.fromkeys(random.sample(ISSUES, 10), 1)
    sim.run_settings |= {"slots": random.choice([None, 2]), "services": random.choice([(), SERVICE, SERVICE])}
    sim.flaky = set(random.sample(ISSUES, 5))
    sim.run_settings["evidence.cleanCheckout"] = random.random() < 0.8
    for number in random.sample(ISSUES, 5):
        sim.forge.add_issue(number, body=WITH_EVIDENCE)
    batches = [ISSUES[start : start + 10] for start in range(0, 50, 10)]

    for step in range(FAULTS):
        if step % 20 == 0:
            waits, gates = {"auto_wait": random.choice([0, 30])}, {"approve": ("plan", "publish")}
            flags = random.choice([{}, {}, waits, gates, {"max_cost": 2}, {"retry": False}, EVERYTHING, EVERYTHING])
            await sim.enqueue(*batches[step // 20], **flags)
        await sim.advance(random.randint(1, 1000 // sim.settings.concurrency))
        if step % 25 == 24:
            invariants.check(sim)
            invariants.check_rebuild(sim)
        await mishap(sim)

    sim.dies_at, sim.faults, sim.forge.faults = lambda name: False, {}, []
    sim.agent.mishaps.clear()
    sim.shell.broken.clear()
    await sim.advance(HOUR)
    await give_back(sim)
    await sim.ask(p.ResumeRequest)
    await sim.settle(within=200 * HOUR)
    invariants.check(sim)

    # Whatever stopped on the way, nothing about it is beyond a retry. Only a person may remove a person's artifact.
    sim.artifacts = {number: files for number, files in sim.artifacts.items() if "mine" not in sim.repo.written[number]}
    if stopped := [number for number, status in sim.statuses().items() if status not in DONE]:
        await sim.ask(p.RetryRequest, *stopped, flags=Flags(max_cost=1000, max_iterations=9, approve=()))
    if missing := set(ISSUES) - set(sim.statuses()):
        await sim.enqueue(*sorted(missing), max_iterations=9)
    await sim.settle(within=200 * HOUR)
    assert len(sim.statuses()) == len(ISSUES)
    left = {view.issue: view.error for view in sim.log.views() if view.status not in DONE}
    assert not left, left
    invariants.check(sim)
    invariants.check_rebuild(sim)


@pytest.mark.sweep
def test_fifty_issues_keep_the_invariants_and_settle_once_the_faults_stop(tmp_path, seed):
    try:
        simulate(chaos, tmp_path / "events.db", seed)
    except Exception as error:
        raise AssertionError(f"seed {seed} failed") from error


@pytest.mark.soak
def test_dropping_the_look_before_acting_is_noticed(tmp_path, monkeypatch):
    async def finds_nothing(*args, **options):
        return []

    monkeypatch.setattr(GitHubForge, "_pulls_from", finds_nothing)
    with pytest.raises(ExceptionGroup) as failure:
        simulate(chaos, tmp_path / "events.db", 0)
    assert failure.group_contains(AssertionError, match="list it yet")
