"""A run, stopped dead at every point in turn: after each event, and after each effect."""

from functools import partial

import pytest

from sequantd.forge.github.forge import GitHubForge
from sequantd.forge.github.tracker import GitHubTracker
from sequantd.model import events as ev
from sequantd.settings.schema import ServiceSettings
from tests.simulation import fake_git, invariants
from tests.simulation.sim import WITH_EVIDENCE, simulate

pytestmark = pytest.mark.long


def run_with_a_crash(path, at):
    """A run with a service, one loop and a rebase. The clean checkout is left to `run_with_every_experiment`."""

    async def story(sim):
        sim.run_settings |= {"evidence.cleanCheckout": False, "evidence.baseTests": False, "evidence.revertSeconds": 0}
        sim.failing_passes[1], sim.run_settings["services"] = 1, ServiceSettings("up", "ready", "down")
        sim.dies_at = lambda name: move_the_base(sim, name) or len(sim.points) == at
        await sim.enqueue(1)
        await sim.settle()

        invariants.check(sim)
        invariants.check_rebuild(sim)
        assert (sim.view(1).status, sim.view(1).run) == ("ready_for_merge", 1)
        assert [event.phase for event in sim.events(1, ev.PhaseCompleted)] == ["spec", "exec", "qa", "loop", "qa"]
        assert (len(sim.forge.pulls), len(sim.forge.comments), len(sim.agent.sessions)) == (1, 2, 5)
        assert sim.view(1).cost_usd == sim.agent.billed[1]  # a resumed session reports its killed attempt too

    return simulate(story, path)


def run_with_every_experiment(path, at, services):
    async def story(sim):
        sim.run_settings["services"] = services
        sim.tested, sim.flaky = {1}, {1}
        sim.forge.add_issue(1, body=WITH_EVIDENCE)
        sim.dies_at = lambda name: len(sim.points) == at
        await sim.enqueue(1, phases=("exec", "qa"))
        await sim.settle()

        invariants.check(sim)
        assert (sim.view(1).status, sim.view(1).run) == ("ready_for_merge", 1)
        assert [event.phase for event in sim.events(1, ev.PhaseCompleted)] == ["exec", "qa"]
        on_base, on_head = sim.events(1, ev.EvidenceCommandsRun)
        assert (on_head.runs[0].passed, on_base.runs[0].passed) == (True, False)
        (base_tests,) = sim.events(1, ev.BaseTestsTried)
        (old_source,) = sim.events(1, ev.TestsTried)
        (hunks,) = sim.events(1, ev.HunksReverted)
        assert (base_tests.results[0].passed, old_source.results[0].passed, hunks.noticed) == (True, False, 1)

    return simulate(story, path)


def move_the_base(sim, point):
    if point == "commit_requested":
        sim.repo.remote["main"] = sim.repo.add(frozenset())


def sweep(directory, run=run_with_a_crash):
    def log_in(name):  # each run has a directory of its own, or it would find the base's results there
        (directory / name).mkdir()
        return directory / name / "events.db"

    points = run(log_in("whole"), at=None).points
    for at, name in enumerate(points, start=1):
        try:
            run(log_in(str(at)), at)
        except Exception as error:
            raise AssertionError(f"the contract is broken by a crash after {name} (point {at})") from error
    return points


def test_the_contract_holds_at_every_point(tmp_path):
    points = sweep(tmp_path)

    effects = ("worktree_requested", "`install`", "commit_requested", "`test`", "update_requested", "push_requested")
    effects += ("`up`", "`down`")
    writes = ("POST /issues/1/comments", "PATCH /issues/comments/", "POST /pulls")
    assert {f"the effect of {name}" for name in effects + writes} <= set(points)
    assert {"run_enqueued", "the answer of loop", "phase_completed and qa_verdict", "run_completed"} <= set(points)


@pytest.mark.soak
@pytest.mark.parametrize("services", [(), ServiceSettings("up", "ready", "down")], ids=["plain", "with a service"])
def test_the_contract_holds_at_every_point_of_every_experiment(tmp_path, services):
    points = sweep(tmp_path, partial(run_with_every_experiment, services=services))

    effects = ("making the clean checkout", "switching the clean checkout", "removing the clean checkout", "`verify`")
    assert {f"the effect of {name}" for name in effects} <= set(points)
    ends = {"failures_compared", "evidence_commands_run", "base_tests_tried", "tests_tried", "hunks_reverted"}
    assert ends <= set(points)


async def finds_nothing(*args, **options):
    return []


@pytest.mark.soak
def test_the_sweep_notices_when_the_look_for_a_pull_request_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(GitHubForge, "_pulls_from", finds_nothing)
    with pytest.raises(AssertionError, match="after the effect of POST /pulls"):
        sweep(tmp_path)


@pytest.mark.soak
def test_the_sweep_notices_when_the_look_for_a_comment_is_dropped(tmp_path, monkeypatch):
    put = GitHubTracker.put_comment

    async def posts_the_plan_blindly(tracker, ref, kind, body):  # the plan is put once, unless there is a crash
        return await put(tracker, ref, "another" if kind == "plan" else kind, body)

    monkeypatch.setattr(GitHubTracker, "put_comment", posts_the_plan_blindly)
    with pytest.raises(AssertionError, match="after the effect of POST /issues/1/comments"):
        sweep(tmp_path)


@pytest.mark.soak
def test_the_sweep_notices_when_an_unlogged_rebase_is_not_taken_back(tmp_path, monkeypatch):
    monkeypatch.setattr(fake_git.Rebaser, "undo", finds_nothing)
    with pytest.raises(AssertionError, match="after the effect of update_requested"):
        sweep(tmp_path)


def test_a_first_run_looks_for_a_pull_request_before_it_opens_one(tmp_path):
    async def story(sim):
        await sim.enqueue(1)
        await sim.settle()

        methods = [method for method, path, _ in sim.forge.requests if path.partition("?")[0].endswith("/pulls")]
        assert methods[-2:] == ["GET", "POST"], methods

    simulate(story, tmp_path / "events.db")
