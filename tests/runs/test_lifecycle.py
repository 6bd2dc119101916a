"""Slots, cancels, restarts and bugs."""

import os
import sqlite3
from contextlib import closing

import pytest
import trio
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.admission.cancel import cancel
from sequantd.agents.driver import SessionLost
from sequantd.engine.context import Context
from sequantd.errors import DiskFull, StepError
from sequantd.git.branch import Branch
from sequantd.git.rebase import Rebaser
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport, SpecReport
from tests.simulation.sim import Dead
from tests.support.repos import write_files
from tests.support.world import BRANCH, FAIL, PASS, first, half_done, hangs, ref, writes


async def test_at_most_concurrency_issues_work_and_they_start_in_queue_order(world):
    for number in range(1, 6):
        world.github.add_issue(number)
    await world.enqueue(4, 2, 5, phases=("spec",))
    await world.enqueue(1, 3, phases=("spec",))
    async with world.running(concurrency=2):
        for number in range(1, 6):
            await world.log.until(ref(number), lambda state: not state.live)

    events = world.log.read(0, 1000, [], ["run_started", "run_completed"])
    assert [event.issue for event in events if event.type == "run_started"] == [4, 2, 5, 1, 3]
    working = [sum(1 if e.type == "run_started" else -1 for e in events[:n]) for n in range(len(events))]
    assert max(working) == 2


async def test_cancel_keeps_the_work_and_a_retry_goes_on_from_it(world):
    world.agent.does(exec=[half_done, writes({"rest.txt": "x"})])
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")
        await cancel(world.log, (ref(1),))

    assert (world.view().status, world.view().cost_usd) == ("cancelled", 0.5)
    assert (world.worktree / "app.txt").read_text() == "edited\n"
    assert (await world.retry()).status == "ready_for_merge"
    assert {"half.txt", "rest.txt"} <= world.project.files(BRANCH)
    assert world.agent.phases == ["spec", "exec", "exec", "qa"]
    assert "An earlier attempt was cut short" in world.agent.prompts("exec")[1]


@pytest.mark.soak
async def test_a_cancelled_loop_goes_on_with_its_findings(world):
    world.agent.does(qa=[FAIL, PASS], loop=[half_done, ChangeReport("It was nearly done.")])
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("loop")
        await cancel(world.log, (ref(1),))

    assert (await world.retry()).status == "ready_for_merge"
    assert "it crashes" in world.agent.prompts("loop")[1]
    assert "half.txt" in world.project.files(BRANCH)


async def test_a_queued_issue_is_cancelled_without_waiting_for_a_slot(world):
    world.github.add_issue(2)
    world.agent.does(spec=hangs)
    await world.enqueue(1, 2)
    async with world.running(concurrency=1):
        await cancel(world.log, (ref(2),))

    assert (world.view(1).status, world.view(2).status) == ("in_progress", "cancelled")
    assert world.events(ev.RunStarted, number=2) == []


async def test_force_cancels_a_live_run_and_plans_afresh_without_losing_its_files(world):
    world.agent.does(exec=[half_done, writes({"rest.txt": "x"})])
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")
        assert (await world.enqueue()).runs == {}
        await world.enqueue(force=True)
        await world.log.until(ref(1), lambda state: not state.live)

    assert [event.status for event in world.events(ev.RunCompleted)] == ["cancelled", "ready_for_merge"]
    assert world.agent.phases == ["spec", "exec", "spec", "exec", "qa"]
    assert world.project.git("show", f"{BRANCH}:app.txt") == "edited"


async def test_after_a_shutdown_the_session_resumes_and_no_cost_counts_twice(world):
    world.agent.does(exec=[half_done, ChangeReport("Finished.")])
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")
    assert [type(event) for event in world.events()[-2:]] == [ev.PhaseInterrupted, ev.RunInterrupted]
    view = await world.finish()

    interrupted, resumed = world.agent.jobs[1:3]
    assert (resumed.resume, resumed.session) == (True, interrupted.session)
    assert (view.status, view.run, view.cost_usd) == ("ready_for_merge", 1, 1.0)
    assert "half.txt" in world.project.files(BRANCH)
    with closing(sqlite3.connect(world.paths.log)) as db:
        rows = db.execute("SELECT attempt, outcome, input_tokens, cost_usd, model FROM metrics WHERE phase = 'exec'")
        assert sorted(rows) == [(1, "interrupted", 100, 0.25, "model"), (2, "completed", 100, 0.25, "model")]


async def test_a_session_that_is_gone_gives_one_fresh_one_that_is_told_of_the_work(world):
    def lost(job):
        raise SessionLost

    world.agent.does(exec=[half_done, lost, ChangeReport("Finished.")])
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")

    assert (await world.finish()).status == "ready_for_merge"
    assert [job.resume for job in world.agent.jobs[1:4]] == [False, True, False]
    assert "An earlier attempt was cut short" in world.agent.jobs[3].prompt


async def test_a_restart_with_fewer_slots_resumes_only_that_many(world):
    world.github.add_issue(2)
    world.agent.does(spec=hangs)
    await world.enqueue(1, 2)
    async with world.running(concurrency=2):
        while len(world.agent.jobs) < 2:
            await world.until_the_agent_works("spec")
    async with world.running(concurrency=1):
        await world.until_the_agent_works("spec")

    assert [len(world.events(ev.RunResumed, number=n)) for n in (1, 2)] == [1, 0]


@pytest.mark.soak
async def test_a_rebase_that_was_done_but_not_logged_is_done_again_with_no_second_review(world, monkeypatch):
    world.agent.does(qa=first(lambda _: world.project.push({"other.txt": "x"}, "Meanwhile"), PASS))
    rebase, rebased = Rebaser.rebase, trio.Event()

    async def dies_before_logging(*arguments):
        await rebase(*arguments)
        rebased.set()
        await trio.sleep_forever()

    await world.enqueue()
    with monkeypatch.context() as patch:
        patch.setattr(Rebaser, "rebase", dies_before_logging)
        async with world.running():
            await rebased.wait()

    assert (await world.finish()).status == "ready_for_merge"
    assert world.agent.phases == ["spec", "exec", "qa"]
    assert world.project.subjects(BRANCH) == ["Add the feature", "Meanwhile", "Start"]


async def test_a_phase_that_runs_out_of_time_fails_and_keeps_its_files(world):
    world.agent.does(exec=half_done)
    view = await world.run(timeout=1)

    assert (view.status, view.error.category) == ("failed", "timeout")
    assert (world.worktree / "half.txt").exists()


async def test_a_bug_fails_its_own_issue_and_no_other(world, caplog):
    def spec(job):
        return SpecReport("Plan.") if job.env["SEQUANT_ISSUE"] == "2" else 1 / 0

    world.github.add_issue(2)
    world.agent.does(spec=spec)
    view = await world.run(1, 2)

    assert (view.status, view.error.category, world.view(2).status) == ("failed", "internal", "ready_for_merge")
    assert "ZeroDivisionError" in caplog.text


async def test_a_bug_on_the_way_out_still_ends_the_run(world, monkeypatch):
    monkeypatch.setattr("sequantd.engine.actor.next_step", lambda _: 1 / 0)
    assert (await world.run()).error.category == "internal"


@pytest.mark.sweep
@pytest.mark.parametrize("fault", [lambda *_: 1 / 0, lambda *_: os.stat("/no/such/certificate")])  # noqa: PTH116
async def test_no_fault_in_a_comment_fails_a_run_or_is_tried_without_end(world, monkeypatch, fault):
    monkeypatch.setattr("sequantd.forge.render.comments.comment", fault)
    assert (await world.run()).status == "ready_for_merge"
    assert len(world.events(ev.CommentFailed)) == 4


@pytest.mark.soak
async def test_rebuilt_projections_equal_the_live_ones(world):
    def tables():
        with closing(sqlite3.connect(world.paths.log)) as db:
            return [sorted(db.execute(f"SELECT * FROM {name}")) for name in ("status", "waits", "metrics")]

    world.github.add_issue(2)
    world.agent.does(qa=[FAIL, None], loop=writes({"fix.txt": "x"}))
    await world.run(1)
    await world.enqueue(2)
    world.log.append(ref(2), ev.RunStarted(), ev.WaitStarted("forge", world.view().started, "down"))
    live = tables()

    assert world.log.rebuild() == 2
    assert tables() == live
    assert [len(rows) for rows in live] == [2, 1, 5]


@pytest.mark.sweep
@pytest.mark.parametrize("commits", [False, True])
async def test_what_a_person_does_while_the_daemon_is_stopped_is_left_alone(world, commits):
    world.agent.does(qa=[hangs, PASS])
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("qa")
    write_files(world.worktree, {"app.txt": "mine\n"})
    if commits:
        world.project.git("commit", "-qam", "Mine", cwd=world.worktree)

    assert (await world.finish()).status == "blocked"
    assert (world.worktree / "app.txt").read_text() == "mine\n"


async def test_an_agent_whose_edits_failed_on_a_full_disk_is_resumed_and_not_blamed(world, monkeypatch):
    def fills_the_disk(job):
        monkeypatch.setattr("sequantd.process.disk.FULL_BYTES", 1 << 60)

    world.agent.does(exec=[first(fills_the_disk, ChangeReport("Done, I think.")), writes({"feature.txt": "x"})])
    await world.enqueue()
    async with world.running():
        await world.log.until(ref(1), lambda state: state.status == "waiting")
    monkeypatch.undo()

    assert (await world.finish()).status == "ready_for_merge"
    assert (world.events(ev.WaitStarted)[0].reason, world.agent.jobs[2].resume) == ("disk", True)


async def test_an_answer_is_not_paid_for_again_because_git_had_no_room_for_it(world, monkeypatch):
    stage, failures = Branch.stage, [DiskFull(), DiskFull()]

    async def over_quota(branch, **commits):
        if failures:
            raise failures.pop()
        return await stage(branch, **commits)

    monkeypatch.setattr(Branch, "stage", over_quota)
    assert (await world.run()).status == "ready_for_merge"
    assert (world.agent.phases, failures) == (["spec", "exec", "qa"], [])


@pytest.mark.soak
async def test_a_crash_as_setup_starts_amid_uncommitted_work_loses_none_of_it(world):
    def capped(job):
        write_files(job.worktree, {"half.txt": "x", "app.txt": "edited\n"})
        raise StepError("turn_cap", "Too many turns")

    world.agent.does(exec=[capped, ChangeReport("It was done.")])
    await world.run()
    world.project.settings(setup=["true"])
    await world.ask(p.RetryRequest, ("1",))
    append = world.log.append_all

    def dies_after_the_intent(batch):
        append(batch)
        if any(isinstance(event, ev.SetupStarted) for event in batch.get(ref(1), ())):
            raise Dead

    world.log.append_all = dies_after_the_intent
    with pytest.raises(BaseExceptionGroup):
        await world.finish()
    del world.log.append_all

    assert (await world.finish()).status == "ready_for_merge"
    assert world.events(ev.RunInterrupted) == [ev.RunInterrupted("crash")]
    assert (world.project.git("show", f"{BRANCH}:app.txt"), "half.txt" in world.project.files(BRANCH)) == (
        "edited",
        True,
    )


@pytest.mark.sweep
@pytest.mark.parametrize("person_steps_in", [False, True])
async def test_a_killed_rebase_is_cleared_away_by_a_later_run_unless_a_person_has_taken_over(world, person_steps_in):
    await world.run(pr=False)
    world.project.push({"other.txt": "x"})
    world.project.git("fetch", "-q")
    files, last = Context(world.runtime, world.log.state(ref(1))).bare_branch.worktree, world.events(ev.RunEnqueued)[0]
    (files.git_dir / "sequantd-combining").write_text(await files.head())
    await world.git.run(world.worktree, "rebase", "--exec", "false", "origin/main", check=False)
    assert files.operation() == "rebase"
    killed = (ev.RunStarted(), ev.UpdateRequested(), ev.RunInterrupted("crash"), ev.RunCompleted(0, False, "cancelled"))
    world.log.append(ref(1), replace(last, cause="retry"), *killed)
    if person_steps_in:
        world.project.git("rebase", "--abort", cwd=world.worktree)
        world.project.commit(world.worktree, {"mine.txt": "x"}, "Mine")

    assert (await world.retry(pr=True)).status == "ready_for_merge"
    assert ("mine.txt" in world.project.files(BRANCH)) == person_steps_in
    assert world.agent.phases.count("qa") == 1 + person_steps_in
