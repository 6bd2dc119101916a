"""Mistakes that a tool of this kind makes easily, and that no test of a single feature would notice."""

import dataclasses
import json
import shutil
from datetime import timedelta

import pytest
import trio

from sequantd import protocol as p
from sequantd.admission.cancel import cancel
from sequantd.errors import TransientError
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport, QaReport, SpecReport
from sequantd.model.results import RateLimit
from tests.support.github import Fault
from tests.support.repos import executable, write_files
from tests.support.world import BRANCH, FAIL, PASS, Agent, World, first, half_done, hangs, now, ref, writes

READY = "ready_for_merge"
PLAN = SpecReport("The plan.")


async def test_after_a_refused_push_a_plain_enqueue_does_not_take_the_issue_for_done(world):
    hook = world.project.remote / "hooks/pre-receive"
    executable(hook, "exit 1")
    await world.run()
    assert READY not in [event.data["to"] for event in world.log.read(0, 1000, [], ["issue_status_changed"])]

    hook.unlink()
    view = await world.run()
    assert (view.status, view.run, len(world.github.pulls)) == (READY, 2, 1)


async def test_a_pull_request_that_github_refuses_fails_the_run_though_the_push_worked(world):
    world.github.faults.append(Fault("POST", "/pulls$", 422, "Validation Failed"))
    view = await world.run()

    assert (view.status, view.error.category, view.pr) == ("failed", "pr_creation", None)
    assert "feature.txt" in world.project.files(BRANCH)
    assert [event.success for event in world.events(ev.RunCompleted)] == [False]


@pytest.mark.sweep
@pytest.mark.parametrize("base", ["chosen", "default", "local"])
async def test_the_commits_of_a_base_other_than_main_do_not_pass_for_execs_work(world, base):
    project = world.project
    world.agent.does(exec=ChangeReport("All done!"))
    if base == "local":
        project.git("remote", "remove", "origin")
        project.git("switch", "-qc", "trunk")
        project.commit(project.checkout, {"task.md": "# A task\n\n- [ ] AC-1: It works\n"}, "Ahead of main")
        view = await world.run("task.md", base="trunk")
    else:
        project.push({"theirs.txt": "x"}, "Ahead of main", branch="trunk")
        if base == "default":
            project.git("symbolic-ref", "HEAD", "refs/heads/trunk", cwd=project.remote)
        view = await world.run(base="trunk" if base == "chosen" else None)

    assert (view.base, view.status, view.error.category) == ("trunk", "failed", "no_changes")
    assert world.agent.phases == ["spec", "exec"]


async def test_the_gate_works_with_the_configured_models_efforts_and_servers(world):
    desktop = {"mcpServers": {"allowed": {"command": "true"}, "private": {"command": "true"}}}
    write_files(world.project.root, {"home/.config/Claude/claude_desktop_config.json": json.dumps(desktop)})
    phases = {"qa": {"model": "opus", "effort": "high"}, "loop": {"model": "haiku", "effort": "low"}}
    world.project.settings(run={"phases": phases, "mcpAllowlist": ["allowed"]})
    world.agent.does(qa=[PASS, FAIL, PASS], loop=writes({"fix.txt": "x"}))
    assert (await world.run(ready_gate=True)).status == "waiting_for_human_merge"

    qa, loop = ("opus", "high", ["allowed"]), ("haiku", "low", ["allowed"])
    assert [(job.model, job.effort, list(job.mcp)) for job in world.agent.jobs[3:]] == [qa, loop, qa]


async def test_the_gate_uses_the_runs_own_agent(world):
    aider = world.runtime.drivers["aider"] = Agent()
    aider.does(qa=[PASS, FAIL, PASS], loop=writes({"fix.txt": "x"}))

    assert (await world.run(agent="aider", ready_gate=True)).status == "waiting_for_human_merge"
    assert (aider.phases[3:], world.agent.phases) == (["qa", "loop", "qa"], [])


async def test_the_settings_for_waiting_and_escalating_take_effect_without_a_warning(world):
    world.project.settings(checks=["true"], run={"autoWaitMinutes": 45, "effortEscalation": True})
    batch = await world.enqueue()

    options = batch.runs[ref(1)].options
    assert (batch.notes, options.auto_wait_minutes, options.escalate_effort) == ([], 45, True)


@pytest.mark.parametrize(
    ("said", "reason"),
    [("The build is running in the background. More soon.", "put its answer off"), ("Nice.", "none that can be read")],
)
async def test_a_review_that_is_put_off_is_told_apart_from_one_that_cannot_be_read(world, monkeypatch, said, reason):
    run = world.agent.run

    async def speaks(job, observer):
        return dataclasses.replace(await run(job, observer), text=said)

    monkeypatch.setattr(world.agent, "run", speaks)
    world.agent.does(qa=None)
    error = (await world.run()).error

    assert (error.category, reason in error.message, error.output) == ("no_verdict", True, said)
    assert all("your only turn" in job.prompt for job in world.agent.jobs)


async def test_work_that_is_good_but_not_perfect_is_published_with_its_verdict_and_no_loop(world):
    world.agent.does(qa=QaReport("AC_MET_BUT_NOT_A_PLUS", "Good.", PASS.criteria, suggestions=("Shorten it",)))
    view = await world.run(quality_loop=True)

    assert (view.status, world.agent.phases) == (READY, ["spec", "exec", "qa"])
    assert "AC_MET_BUT_NOT_A_PLUS" in world.github.pulls[0]["body"]


async def test_a_phase_that_fails_and_then_passes_has_passed_everywhere(world):
    def overloaded(job):
        raise TransientError("api_error", "Overloaded")

    world.agent.does(qa=[overloaded, PASS])
    view = await world.run()

    assert [event.phase for event in world.events(ev.PhaseFailed)] == ["qa"]
    assert (view.status, view.error, {phase.status for phase in view.phases}) == (READY, None, {"completed"})
    assert [(event.success, event.status) for event in world.events(ev.RunCompleted)] == [(True, READY)]


async def test_a_run_that_is_stopped_in_its_first_phase_is_no_success_and_its_empty_branch_is_not_done(world):
    world.agent.does(spec=[hangs, hangs, PLAN])
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("spec")
    assert (world.events(ev.RunInterrupted), world.events(ev.RunCompleted)) == ([ev.RunInterrupted("shutdown")], [])

    async with world.running():
        await world.until_the_agent_works("spec")
        await cancel(world.log, (ref(1),))
    assert [(event.success, event.status) for event in world.events(ev.RunCompleted)] == [(False, "cancelled")]
    assert world.project.git("rev-parse", BRANCH) == world.project.tip("main")

    assert (await world.run()).status == READY
    assert "feature.txt" in world.project.files(BRANCH)


@pytest.mark.sweep
@pytest.mark.parametrize("bound", ["timeout", "stallTimeout"])
async def test_a_hang_after_a_usage_limit_is_put_down_to_the_limit_and_not_retried(world, monkeypatch, bound):
    reset = now().replace(microsecond=0) + timedelta(hours=2)

    async def limited(job, observer):
        observer.alive()
        observer.rate_limited(RateLimit("five_hour", reset))
        await trio.sleep_forever()

    monkeypatch.setattr(world.agent, "run", limited)
    world.project.settings(run={bound: 1})
    await world.enqueue()
    async with world.running():
        await world.log.until(ref(1), lambda state: state.status == "waiting" or not state.live)

    assert (len(world.events(ev.PhaseStarted)), world.events(ev.PhaseFailed)) == (1, [])
    assert (world.view().wait.reason, world.view().wait.until) == ("rate_limit", reset + timedelta(seconds=60))


async def test_a_marker_in_inline_code_hides_no_posted_plan(world):
    marker = '<!-- SEQUANT_SPEC: {"phases":["exec","qa"]} -->'
    world.github.add_comment(1, "owner", f"Keep the old parser.\n\n{marker}")
    world.github.add_comment(1, "owner", f"What is `{marker}` for?")
    await world.run(phases=("exec", "qa"))

    assert "<plan>\nKeep the old parser." in world.agent.prompts("exec")[0]


async def test_a_dependency_that_is_only_talked_about_or_quoted_does_not_reorder_the_queue(world):
    world.github.add_issue(1, body="Whether step 1 depends on 2 is open.\n\n```\nDepends on #2\n```")
    world.github.add_issue(2)
    await world.enqueue(1, 2, phases=("spec",))
    async with world.running(concurrency=1):
        await world.log.until(ref(2), lambda state: not state.live)

    assert [job.env["SEQUANT_ISSUE"] for job in world.agent.jobs] == ["1", "2"]


async def test_a_queued_issue_starts_from_the_base_as_it_is_when_its_turn_comes(world):
    world.github.add_issue(2)
    world.agent.does(spec=[first(lambda _: world.project.push({"meanwhile.txt": "x"}), PLAN), PLAN])
    await world.enqueue(1, 2, phases=("spec",))
    async with world.running(concurrency=1):
        await world.log.until(ref(2), lambda state: not state.live)

    assert [(job.worktree / "meanwhile.txt").exists() for job in world.agent.jobs] == [False, True]


async def test_discarding_a_worktree_spares_issues_with_like_numbers_and_every_pushed_branch(world):
    numbers, project = (1, 11, 21), world.project
    for number in numbers:
        world.github.add_issue(number)
    await world.run(*numbers)
    branches = [world.view(number).branch for number in numbers]
    pushed, written = [project.tip(branch) for branch in branches], world.github.writes()
    await world.ask(p.CleanRequest, ("1",))
    await world.ask(p.CleanRequest)

    assert [(world.paths.worktree(ref(n)) / "feature.txt").exists() for n in numbers] == [False, True, True]
    assert [project.tip(branch) for branch in branches] == pushed == project.git("rev-parse", *branches).split()
    assert world.github.writes() == written


async def test_a_session_is_not_resumed_in_another_directory(world):
    world.agent.does(exec=half_done)
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")
    world.log.close()
    moved = shutil.move(world.paths.state, world.project.root / "moved")
    world.project.environ["SEQUANTD_HOME"] = str(moved)
    elsewhere = World(world.project, world.github)
    try:
        world.project.git("worktree", "repair", elsewhere.worktree)
        view = await elsewhere.finish()
    finally:
        await elsewhere.hosts.aclose()
        elsewhere.log.close()

    before, after = world.agent.jobs[-1], elsewhere.agent.jobs[0]
    assert (after.worktree != before.worktree, after.session != before.session, after.resume) == (True, True, False)
    assert (view.status, "half.txt" in world.project.files(BRANCH)) == (READY, True)


async def test_the_time_of_issues_that_work_side_by_side_is_not_added_up(world):
    ahead, both = [], trio.Event()

    async def half_an_hour_together(job):
        if len(world.agent.jobs) == 2:
            ahead.append(timedelta(minutes=30))
            both.set()
        await both.wait()
        return PLAN

    world.runtime = dataclasses.replace(world.runtime, clock=lambda: now() + sum(ahead, timedelta()))
    world.github.add_issue(2)
    world.agent.does(spec=half_an_hour_together)
    await world.run(1, 2, phases=("spec",))

    assert [1800 <= world.view(number).duration < 2000 for number in (1, 2)] == [True, True]
