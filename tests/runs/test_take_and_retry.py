"""Taking over, approving, going back, and what a person leaves in a worktree."""

import pytest

from sequantd import protocol as p
from sequantd.admission.cancel import cancel
from sequantd.admission.gather import Gatherer
from sequantd.admission.pipeline import open_runs
from sequantd.admission.projects import Projects
from sequantd.errors import StepError, UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.reports import ChangeReport, SpecReport
from sequantd.scheduler.admission_facts import RunRequest
from tests.support.repos import write_files
from tests.support.world import BRANCH, FAIL, FAIL_ANEW, IN_WORKTREE, PASS, first, half_done, hangs, ref, writes

READY = "ready_for_merge"


async def interrupted(world, phase, request, *args):
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works(phase)
        return await world.ask(request, *args) if request else None


async def release(world, **fields):
    await world.ask(p.ReleaseRequest, ("1",), **fields)
    return await world.finish()


async def approve(world):
    await world.ask(p.ApproveRequest, ("1",))
    return await world.finish()


def added(world):
    return world.project.files(BRANCH) - world.project.files("main")


async def test_take_stops_the_agent_and_release_goes_on_from_the_checks_with_what_both_wrote(world):
    world.project.settings(setup=["touch made-by-setup"], checks=["test -f mine.txt"], env={"APP": "${SEQUANT_SLOT}"})
    world.agent.does(exec=half_done)
    reply = await interrupted(world, "exec", p.TakeRequest, "1")
    view = world.view()
    assert (view.status, view.wait.reason, view.slot, reply.variables["APP"]) == ("waiting", "taken", 1, "1")

    write_files(world.worktree, {"mine.txt": "x"})
    view = await release(world, subject="Finish it")
    assert (view.status, view.run, world.agent.phases) == (READY, 1, ["spec", "exec", "qa"])
    assert (added(world), world.project.subjects(BRANCH)[0]) == ({"half.txt", "mine.txt"}, "Finish it")
    assert "A person took this branch over" in world.github.pulls[0]["body"]


@pytest.mark.sweep
@pytest.mark.parametrize("stopped", [False, True])
async def test_nothing_automatic_touches_a_taken_issue_and_others_go_on_with_other_numbers(world, stopped):
    world.project.settings(slots=1, setup=["mkdir node_modules; echo '*' > node_modules/.gitignore"])
    if stopped:
        await world.run()
        await world.ask(p.TakeRequest, "1")
    else:
        world.agent.does(spec=[hangs, SpecReport("The plan.")])
        await interrupted(world, "spec", p.TakeRequest, "1")
    events = world.events()

    world.github.add_issue(2)
    await world.run(2)
    notes = [*(await world.enqueue(force=True)).notes, *(await world.ask(p.RetryRequest, ("1",))).notes]
    await world.ask(p.ResumeRequest)
    await world.ask(p.CleanRequest)
    with pytest.raises(UserError, match="is taken"):
        await world.ask(p.CleanRequest, ("1",))

    assert (world.events(), world.view().status, (world.worktree / "node_modules").exists()) == (
        events,
        "waiting",
        True,
    )
    assert [note for note in notes if "is taken" in note] == notes[:1] * 2
    assert (world.view(2).status, world.agent.jobs[-1].env["SEQUANT_SLOT"]) == (READY, "2")


async def test_an_issue_that_is_given_back_untouched_before_exec_is_still_planned_and_built(world):
    world.agent.does(spec=[hangs, SpecReport("The plan.")])
    await interrupted(world, "spec", p.TakeRequest, "1")

    assert ((await release(world)).status, world.agent.phases) == (READY, ["spec", "spec", "exec", "qa"])


@pytest.mark.soak
async def test_release_gives_fresh_bounds_and_a_fresh_review(world):
    world.agent.does(qa=[FAIL, FAIL_ANEW, hangs, FAIL, PASS], loop=[writes({name: "x"}) for name in "abc"])
    await world.enqueue()
    async with world.running():
        for _ in range(3):
            await world.until_the_agent_works("qa")
        await world.ask(p.TakeRequest, "1")
    world.project.commit(world.worktree, {"mine.txt": "x"}, "Mine")

    assert (await release(world)).status == READY
    assert ("Mine" in world.project.subjects(BRANCH), [job for job in world.agent.jobs if job.resume]) == (True, [])


async def test_a_finished_issue_can_be_taken_and_its_pull_request_is_updated(world):
    world.project.settings(checks=["touch left-by-a-check"])
    await world.run()
    await world.ask(p.TakeRequest, "1")
    write_files(world.worktree, {"mine.txt": "x"})

    view = await release(world)
    assert (view.status, view.run, world.agent.phases) == (READY, 2, ["spec", "exec", "qa", "qa"])
    assert (added(world), len(world.github.pulls)) == ({"feature.txt", "mine.txt"}, 1)


async def test_what_cannot_be_taken_or_released_says_why(world):
    await world.enqueue()
    with pytest.raises(UserError, match="has no worktree"):
        await world.ask(p.TakeRequest, "1")
    assert (await world.ask(p.ReleaseRequest, ("1",))).notes == ("#1 is not taken, so nothing was done",)

    await world.finish()
    await world.ask(p.TakeRequest, "1")
    with pytest.raises(StepError):
        await world.git.output(world.worktree, "rebase", "--exec", "false", "HEAD~")
    with pytest.raises(UserError, match="A rebase is in progress"):
        await world.ask(p.ReleaseRequest, ("1",))
    await cancel(world.log, (ref(1),))
    assert world.view().status == READY


@pytest.mark.parametrize("change", ["mine.txt", "README.md", "half.txt"])
@pytest.mark.parametrize("idle", ["cancelled", "shut down"])
@pytest.mark.sweep
async def test_a_change_amid_an_agents_unfinished_work_blocks_until_it_is_handed_over(world, idle, change):
    world.agent.does(exec=half_done)
    await interrupted(world, "exec", *((p.CancelRequest, ("1",)) if idle == "cancelled" else (None,)))
    write_files(world.worktree, {change: "mine"})

    for view in (await (world.retry() if idle == "cancelled" else world.finish()), await world.retry()):
        assert (view.status, view.error.category, view.error.output) == ("blocked", "environment", change)
    assert (world.agent.phases, (world.worktree / change).read_text()) == (["spec", "exec"], "mine")

    await world.ask(p.TakeRequest, "1")
    assert ((await release(world)).status, world.project.git("show", f"{BRANCH}:{change}")) == (READY, "mine")


async def test_a_new_file_in_an_idle_worktree_blocks_until_it_is_gone(world):
    await world.run(approve=("plan",))
    write_files(world.worktree, {"notes.txt": "x"})
    assert (await approve(world)).error.output == "notes.txt"

    (world.worktree / "notes.txt").unlink()
    assert ((await world.retry()).status, added(world)) == (READY, {"feature.txt"})


async def test_what_is_written_after_a_release_was_not_asked_for(world):
    await world.run()
    await world.ask(p.TakeRequest, "1")
    await world.ask(p.ReleaseRequest, ("1",))
    write_files(world.worktree, {"later.txt": "x"})

    assert (await world.finish()).error.output == "later.txt"


async def test_diff_shows_what_would_be_published_and_changes_nothing(world):
    write_files(world.project.checkout, {".env.local": "secret"})
    world.agent.does(exec=half_done)
    await interrupted(world, "exec", p.CancelRequest, ("1",))
    status = world.project.git("status", "--porcelain", cwd=world.worktree)
    patch = (await world.ask(p.DiffRequest, "1")).patch.decode()

    assert [line for line in patch.splitlines() if line.startswith("+++")] == ["+++ b/app.txt", "+++ b/half.txt"]
    assert world.project.git("status", "--porcelain", cwd=world.worktree) == status


async def test_each_gate_stops_the_work_until_it_is_approved(world):
    view = await world.run(approve=("plan", "publish"))
    assert (view.status, view.error.category, view.error.output) == ("blocked", "approval", "The plan.")
    assert (view.next, (await world.retry()).error) == ("Read the plan, then: sequantctl approve 1", view.error)
    assert world.agent.phases == ["spec"]

    view = await approve(world)
    assert (view.error.category, world.project.tip(BRANCH), world.github.pulls) == ("approval", None, [])

    world.project.push({"meanwhile.txt": "x"})
    assert ((await approve(world)).status, world.agent.phases) == (READY, ["spec", "exec", "qa"])
    with pytest.raises(UserError, match="not waiting for approval"):
        await approve(world)


@pytest.mark.soak
async def test_an_approval_is_of_what_was_shown_and_nothing_later(world):
    world.project.settings(checks=["test ! -f meanwhile.txt -o ! -f feature.txt -o -f fix.txt"])
    world.agent.does(loop=writes({"fix.txt": "x"}))
    await world.run(approve=("plan", "publish"))
    await approve(world)
    world.project.push({"meanwhile.txt": "x"})
    assert ((await approve(world)).error.category, world.project.tip(BRANCH)) == ("approval", None)

    assert (await world.retry(start="spec")).error.message == "The plan waits for approval."


async def test_approving_a_plan_needs_one(world):
    with pytest.raises(UserError, match="needs a plan"):
        await world.enqueue(approve=("plan",), phases=("exec", "qa"))


@pytest.mark.parametrize(
    ("start", "phases", "commands"),
    [
        ("spec", ["spec", "exec", "qa"], ["check"]),
        ("exec", ["exec", "qa"], ["check"]),
        ("checks", ["qa"], ["check"]),
        ("qa", ["qa"], []),
        ("setup", [], ["setup", "check"]),
    ],
)
@pytest.mark.sweep
async def test_retry_from_does_that_step_and_those_after_it_again(world, start, phases, commands):
    world.project.settings(
        setup=["echo setup >> $HOME/shared/seen"], checks=["echo check >> $HOME/shared/seen"], evidence=IN_WORKTREE
    )
    await world.run()

    assert ((await world.retry(start=start)).status, world.agent.phases[3:]) == (READY, phases)
    assert (world.shared / "seen").read_text().split()[2:] == commands


async def test_retry_from_qa_judges_an_unfinished_exec_as_it_stands(world):
    world.agent.does(exec=half_done)
    await interrupted(world, "exec", p.CancelRequest, ("1",))

    assert ((await world.retry(start="qa")).status, world.agent.phases) == (READY, ["spec", "exec", "qa"])
    with pytest.raises(UserError, match="has no such step"):
        await world.retry(start="spec", phases=("exec", "qa"))


async def test_skipping_an_exec_that_wrote_nothing_is_no_dead_end(world):
    world.agent.does(exec=[hangs, writes({"feature.txt": "x"})])
    await interrupted(world, "exec", p.CancelRequest, ("1",))

    assert (await world.retry(start="checks")).error.category == "no_changes"
    assert (await world.retry()).status == READY


async def test_fresh_starts_from_the_base_in_the_same_pull_request_and_keeps_the_old_work(world):
    project = world.project
    write_files(project.checkout, {".env.local": "secret"})
    await world.run()
    write_files(world.worktree, {"uncommitted.txt": "x"})
    project.push({"meanwhile.txt": "x"})
    before = project.fingerprint()
    world.agent.does(exec=first(lambda job: write_files(job.worktree, {"second.txt": "x"}), ChangeReport("Anew.")))
    view = await world.retry(start="fresh")

    assert (view.status, world.agent.phases[3:], len(world.github.pulls)) == (READY, ["spec", "exec", "qa"], 1)
    assert (added(world), len(world.events(ev.SetupCompleted)), project.fingerprint()) == ({"second.txt"}, 2, before)
    saved = project.git("ls-tree", "--name-only", *view.backups).split()
    assert saved == ["README.md", "app.txt", "feature.txt", "uncommitted.txt"]


@pytest.mark.parametrize("how", ["edited", "staged", "committed", None])
@pytest.mark.sweep
async def test_a_file_that_setup_made_is_published_only_if_the_person_touched_it(world, how):
    project = world.project
    project.settings(setup=["test -f made.lock || echo 1 > made.lock"])
    await world.run()
    await world.ask(p.TakeRequest, "1")
    if how == "edited":
        write_files(world.worktree, {"made.lock": "mine"})
    elif how:
        project.git("add", "made.lock", cwd=world.worktree)
    if how == "committed":
        project.git("commit", "-qm", "Lock it", cwd=world.worktree)

    assert (b"made.lock" in (await world.ask(p.DiffRequest, "1")).patch) == bool(how)
    assert ((await release(world)).status, "made.lock" in project.files(BRANCH)) == (READY, bool(how))


async def test_unresolved_conflicts_are_not_released(world):
    await world.run()
    await world.ask(p.TakeRequest, "1")
    write_files(world.worktree, {"app.txt": "stashed\n"})
    world.project.git("stash", cwd=world.worktree)
    world.project.commit(world.worktree, {"app.txt": "committed\n"}, "Mine")
    with pytest.raises(AssertionError):
        world.project.git("stash", "pop", cwd=world.worktree)

    with pytest.raises(UserError, match=r"app\.txt in the worktree has conflicts"):
        await release(world)


async def test_a_fresh_start_that_was_cancelled_in_time_is_forgotten(world):
    await world.run()
    await world.ask(p.RetryRequest, ("1",), start="fresh")
    world.log.append(ref(1), ev.CancelRequested())
    await world.finish()

    assert ((await world.retry(start="qa")).status, world.events(ev.WorktreeRemoved)) == (READY, [])


@pytest.mark.soak
async def test_work_by_hand_on_a_planned_issue_is_reviewed_and_work_undone_by_hand_is_done_again(world):
    await world.run(phases=("spec",))
    await world.ask(p.TakeRequest, "1")
    write_files(world.worktree, {"mine.txt": "x"})
    assert ((await release(world)).status, world.agent.phases) == (READY, ["spec", "qa"])

    await world.run(force=True, pr=False)
    await world.ask(p.TakeRequest, "1")
    world.project.git("reset", "-q", "--hard", "origin/main", cwd=world.worktree)
    assert ((await release(world)).status, world.agent.phases[-4:]) == (READY, ["exec", "qa", "exec", "qa"])


async def test_diff_leaves_out_what_a_rebase_by_hand_brought_in(world):
    await world.run()
    await world.ask(p.TakeRequest, "1")
    world.project.push({"theirs.txt": "x"})
    world.project.git("pull", "-q", "--rebase", "origin", "main", cwd=world.worktree)

    assert (await world.ask(p.DiffRequest, "1", stat=True)).patch.split()[::4][0:2] == [b"feature.txt", b"1"]


async def test_a_merge_that_is_seen_while_a_retry_is_being_read_is_not_lost(world):
    await world.run(1)
    gatherer = Gatherer(
        world.runtime, Projects(world.git, world.log, world.paths, {}, world.hosts), RunRequest("retry")
    )
    await gatherer.read_for_next_run(world.log.state(ref(1)), Flags())
    world.github.merge(1)
    await world.poll()
    open_runs(world.runtime, await gatherer.finish())
    assert (world.view().status, world.view().run) == ("merged", 1)
