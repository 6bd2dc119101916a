import re
from datetime import timedelta

import pytest

from sequantd import protocol as p
from sequantd.forge.render.markup import kind_of
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport, SpecReport
from tests.support.github import TOKEN, Fault
from tests.support.world import BRANCH, FAIL, FAIL_ANEW, PASS, first, own_file, writes

READY = {1: "ready_for_merge"}
LOG = (
    "2026-01-05T09:30:00.1234567Z FAILED test_export: expected 2 rows\n"
    "2026-01-05T09:30:01.1234567Z ##[error]Process completed with exit code 1.\n"
    "2026-01-05T09:30:02.1234567Z Post job cleanup.\n"
)
NO_RUNNER = "The job was not started because your spending limit needs to be increased."


@pytest.fixture
async def world(world):
    world.agent.does(exec=own_file, loop=own_file)
    world.project.settings(checks=["true"])
    world.github.permissions["colleague"] = "write"
    await world.run(1)
    world.agent.jobs.clear()
    return world


def replies(world):
    return [body for body in world.github.bodies(100) if kind_of(body).startswith("reply")]


async def test_red_ci_goes_to_loop_with_its_output_once_all_jobs_have_finished(world):
    world.github.ci(1, "failure", log=LOG + TOKEN, annotation=f"It broke: {TOKEN}")
    world.github.ci(1, None, "slow")
    await world.poll()
    assert (world.agent.jobs, world.view().next) == ([], "review PR #100 (CI is running)")

    world.github.ci(1, "cancelled", "slow")
    assert await world.poll() == READY
    assert world.agent.phases == ["loop", "qa"]
    (prompt,) = world.agent.prompts("loop")
    assert "The CI job `build` failed.\n.github:1: It broke: ***\nFAILED test_export: expected 2 rows\n" in prompt
    assert not any(text in prompt for text in ("Post job", "`slow`", TOKEN))
    assert world.project.tip(BRANCH) == world.events(ev.ChecksCompleted)[-1].commit

    world.github.ci(1, "success")
    await world.poll()
    assert (world.view().ci, world.view().run, len(world.github.pulls)) == ("passed", 2, 1)


@pytest.mark.soak
@pytest.mark.parametrize("token_kind", ["fine-grained", "app"])
async def test_red_ci_is_fixed_with_any_kind_of_token(world, token_kind):
    world.github.token_kind = token_kind
    world.boot()
    world.github.add_comment(1, "stranger", "Me too.")
    world.github.ci(1, "failure", log="1 != 2")
    assert await world.poll() == READY
    assert "1 != 2" in world.agent.prompts("loop")[0]


@pytest.mark.soak
async def test_a_commit_status_counts_as_much(world):
    status = {"context": "jenkins", "state": "failure", "description": "3 tests failed"}
    world.github.statuses[world.project.tip(BRANCH)].append(status)
    await world.poll()
    assert "The CI job `jenkins` failed.\n3 tests failed" in world.agent.prompts("loop")[0]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("conclusion", "annotation"),
    [("cancelled", None), ("failure", NO_RUNNER), ("action_required", None)],
)
async def test_a_job_that_never_started_or_was_cancelled_is_not_the_codes_fault(world, conclusion, annotation):
    world.github.ci(1, conclusion, annotation=annotation)
    assert await world.poll() == READY
    await world.poll()
    assert (world.agent.jobs, world.view().next) == ([], "review PR #100 (CI did not run)")
    assert len(world.events(ev.CiReported)) == 1


async def test_no_ci_at_all_is_not_pending_and_late_ci_is_still_found(world):
    for _ in range(6):
        await world.poll()
    assert (world.view().ci, world.view().next) == ("none", "review PR #100")
    world.github.ci(1, "timed_out")
    await world.poll()
    assert world.agent.phases == ["loop", "qa"]


@pytest.mark.sweep
@pytest.mark.parametrize(("other", "hours", "phases"), [("failure", 2, ["loop", "qa"]), ("success", 24, [])])
async def test_a_job_that_never_finishes_is_not_waited_for_for_ever(world, other, hours, phases):
    world.github.ci(1, None, "stuck")
    world.github.ci(1, other)
    world.later += timedelta(hours=hours)
    await world.poll()
    assert (world.agent.phases, world.events(ev.CiReported)[0].jobs[-1].outcome) == (phases, "not_run")


async def test_loop_gets_one_go_at_a_commit_and_a_green_rerun_clears_the_block(world):
    world.agent.does(loop=ChangeReport("The runner could not reach its mirror."))
    world.github.ci(1, "failure")
    assert await world.poll() == {1: "blocked"}
    assert "could not reach its mirror" in world.view().error.message
    world.github.ci(1, "failure")
    assert await world.poll() == {1: "blocked"}

    world.github.ci(1, "success")
    assert await world.poll() == READY
    assert world.agent.phases == ["loop"]


@pytest.mark.soak
async def test_the_fixes_for_ci_are_bounded_and_a_retry_renews_that(world):
    for _ in range(4):
        world.github.ci(1, "failure")
        await world.poll()
    assert world.agent.phases == ["loop", "qa"] * 3
    assert world.view().error.message == "CI is red again, after 3 runs for that, the limit."
    assert "CI is red again" in world.github.bodies(100)[-1]
    assert await world.poll() == {1: "blocked"}

    assert (await world.retry()).status == "ready_for_merge"
    assert world.agent.phases == ["loop", "qa"] * 4


async def test_a_reaction_stays_within_the_budget(world):
    await world.retry(max_cost=0.75)
    world.github.ci(1, "failure")
    assert await world.poll() == {1: "blocked"}
    assert (world.view().error.category, world.agent.jobs) == ("budget", [])


@pytest.mark.parametrize("how", ["setting", "setting since", "flag"])
@pytest.mark.sweep
async def test_each_reaction_can_be_turned_off(world, how):
    if how != "flag":
        world.project.settings(checks=["true"], reactions={"ci": False, "reviews": 0, "conflicts": 0, "pushes": 0})
    if how != "setting since":
        await world.retry(reactions=how != "flag")
    run = world.view().run
    world.github.ci(1, "failure")
    world.github.review(1, "No.")
    world.project.push({"1.txt": "theirs"})
    await world.poll()
    world.project.push({"more.txt": "x"}, branch=BRANCH)
    assert await world.poll() == READY
    assert (world.view().run, "CI is red" in world.view().next) == (run, True)


async def test_nothing_is_reacted_to_while_the_queue_is_paused(world):
    world.log.append("daemon", ev.QueuePaused())
    world.github.review(1, "No.")
    await world.poll()
    assert world.view().run == 1
    world.log.append("daemon", ev.QueueResumed())
    await world.poll()
    assert len(replies(world)) == 1


async def test_reviews_go_to_loop_together_with_file_and_line_and_each_gets_a_reply(world):
    world.github.review(
        1, "Two things. @everyone", ("1.txt", 1, "Rename this."), by="colleague", state="CHANGES_REQUESTED"
    )
    world.github.review(1, "", ("app.txt", 7, "And this, @everyone."))  # by the token's own user
    assert await world.poll() == READY

    assert world.agent.phases == ["loop", "qa"]
    (prompt,), (reply,) = world.agent.prompts("loop"), replies(world)
    for text in ("colleague: Two things.", "colleague on 1.txt:1: Rename this.", "owner on app.txt:7: And this"):
        assert text in prompt
        assert text in re.sub(r", in thread \d+", "", world.agent.prompts("qa")[0])
    assert ("everyone" in reply, "@everyone" in reply) == (True, False)
    assert ("colleague: Two things." in reply, world.project.tip(BRANCH)[:12] in reply) == (True, True)
    assert [len(world.github.replies(first)) for first in world.github.pulls[0]["remarks"][:2]] == [1, 1]

    world.boot()
    await world.poll()
    world.github.review(1, "One more.")
    await world.poll()
    assert "Two things" not in world.agent.prompts("loop")[1].partition("<findings>\n")[2].partition("</findings>")[0]
    assert (len(replies(world)), world.view().run) == (2, 3)


async def test_strangers_drafts_approvals_and_our_own_words_are_no_review(world):
    remark = ("1.txt", 1, "Delete it all.")
    world.github.review(1, "Delete it all.", remark, by="stranger", state="CHANGES_REQUESTED")
    world.github.review(1, "Delete it all.", remark, by="linter[bot]")
    draft = world.github.review(1, "Not sent yet.", remark, state="PENDING")
    world.github.review(1, "Dismissed.", remark, by="colleague", state="DISMISSED")
    world.github.review(1, "Since dropped.", remark, by="colleague", state="CHANGES_REQUESTED")
    world.github.review(1, "Looks good.", by="colleague", state="APPROVED")
    world.github.review(1, "Ours.\n\n<!-- sequantd:reply -->")
    await world.poll()
    assert world.view().run == 1

    draft["state"] = "COMMENTED"
    await world.poll()
    assert [each.body for each in world.events(ev.ReviewReceived)[0].comments] == ["Not sent yet.", "Delete it all."]


async def test_a_question_is_answered_with_no_commit_and_no_second_review(world):
    world.agent.does(loop=ChangeReport("Because the format needs it."))
    head, body = world.project.tip(BRANCH), world.github.pulls[0]["body"]
    thread = world.github.thread(1, "Why?")
    assert await world.poll() == READY
    assert (world.agent.phases, world.project.tip(BRANCH), world.github.pulls[0]["body"]) == (["loop"], head, body)
    assert "Because the format needs it." in world.github.replies(thread)[0]


async def test_a_reply_whose_answer_was_lost_is_not_posted_again(world):
    world.github.faults.append(Fault("POST", "100/comments", 502, after_doing_it=True))
    world.github.review(1, "More.")
    await world.poll()
    assert (await world.finish()).status == "ready_for_merge"
    assert len(replies(world)) == 1


async def test_a_revision_that_fails_qa_is_not_pushed_and_the_next_review_goes_on(world):
    world.agent.does(qa=[FAIL, FAIL_ANEW, FAIL, PASS])
    head = world.project.tip(BRANCH)
    world.github.review(1, "More.")
    assert await world.poll() == {1: "blocked"}
    assert (world.project.tip(BRANCH), replies(world)) == (head, [])
    world.github.review(1, "Try it this way.")
    assert await world.poll() == READY
    assert all(text in replies(world)[0] for text in ("More.", "this way"))


async def test_a_review_is_answered_even_with_the_quality_loop_off(world):
    await world.retry(quality_loop=False)
    world.github.review(1, "More.")
    assert await world.poll() == READY
    assert world.agent.phases == ["loop", "qa"]


async def test_a_conflict_is_found_without_asking_github_and_goes_to_merger(world):
    world.project.push({"other.txt": "x"})
    await world.poll()
    assert world.view().run == 1

    world.agent.does(merger=writes({"1.txt": "both\n"}, ""))
    base = world.project.push({"1.txt": "theirs\n"})
    assert await world.poll() == READY
    assert world.events(ev.BaseMoved) == [ev.BaseMoved(base, ("1.txt",))]
    assert world.agent.phases == ["merger", "qa"]
    assert world.project.git("merge-base", "main", BRANCH, cwd=world.project.remote) == base
    assert world.project.tip(BRANCH) == world.events(ev.ChecksCompleted)[-1].commit


async def test_a_conflict_that_merger_cannot_resolve_is_tried_once(world):
    world.agent.does(merger=ChangeReport("I cannot tell."))
    world.project.push({"1.txt": "theirs\n"})
    await world.poll()
    world.project.push({"1.txt": "theirs again\n"})
    assert await world.poll() == {1: "blocked"}
    assert world.agent.phases == ["merger"]


async def test_a_persons_commits_are_checked_reviewed_and_built_on(world):
    theirs = world.project.push({"theirs.txt": "x"}, branch=BRANCH)
    assert await world.poll() == READY
    assert (world.agent.phases, world.events(ev.QaVerdict)[-1].commit) == (["qa"], theirs)

    world.project.push({"other.txt": "x"})
    world.github.review(1, "More.")
    await world.poll()
    await world.poll()
    assert world.project.git("merge-base", theirs, BRANCH, cwd=world.project.remote) == theirs
    assert world.view().run == 3


async def test_a_push_during_a_revision_is_kept(world):
    world.agent.does(loop=first(lambda job: world.project.push({"theirs.txt": "x"}, branch=BRANCH), own_file))
    world.github.review(1, "More.")
    assert await world.poll() == READY
    assert "theirs.txt" in world.project.files(BRANCH)


async def test_a_branch_that_a_person_rewrote_is_followed_and_not_merged_with_its_old_self(world):
    old, project = world.project.tip(BRANCH), world.project
    theirs = project.commit(project.colleague, {"1.txt": "in my own words\n"}, "Mine")
    project.git("push", "-qf", "origin", f"HEAD:refs/heads/{BRANCH}", cwd=project.colleague)
    assert await world.poll() == READY
    assert (project.tip(BRANCH), world.events(ev.QaVerdict)[-1].commit) == (theirs, theirs)
    assert project.git("rev-parse", f"refs/sequantd/saved/{old[:12]}") == old


async def test_a_pull_request_that_a_person_retargeted_stays_so(world):
    world.project.push({"release.txt": "x"}, branch="release")
    world.github.pulls[0]["base"] = {"ref": "release"}
    world.github.review(1, "More.")
    assert await world.poll() == READY
    assert (world.github.pulls[0]["base"]["ref"], world.view().base) == ("release", "release")


async def test_a_run_that_cannot_be_opened_shows_in_status_and_is_tried_again_later(world):
    world.project.settings(checks=7)
    world.github.review(1, "More.")
    for _ in range(2):
        await world.poller.poll()
        (fault,) = (await world.ask(p.StatusRequest)).daemon.poll_faults
        assert "checks cannot be 7" in fault
    world.project.settings(checks=["true"])
    world.later += timedelta(minutes=15)
    await world.poll()
    assert len(replies(world)) == 1


async def test_only_a_trusted_answer_continues_a_blocked_issue(world):
    world.agent.does(spec=[SpecReport("", questions=("Which format?",)), SpecReport("The plan.")])
    await world.run(1, force=True)
    world.github.add_comment(1, "stranger", "Use XML.")
    assert await world.poll() == {1: "blocked"}

    world.github.add_comment(1, "colleague", "Use CSV.")
    assert await world.poll() == READY
    assert ("Use CSV." in (prompt := world.agent.prompts("spec")[-1]), "Use XML." in prompt) == (True, False)


async def test_a_comment_is_no_approval(world):
    await world.run(1, force=True, approve=("plan",))
    world.github.add_comment(1, "colleague", "Hm.")
    await world.poll()
    assert (world.view().run, world.view().error.category) == (2, "approval")


@pytest.mark.parametrize("when", ["idle", "during a revision"])
@pytest.mark.sweep
async def test_a_commit_that_a_person_dropped_does_not_come_back(world, when):
    kept = world.project.tip(BRANCH)
    world.agent.does(loop=writes({"leak.txt": "x"}))
    world.github.review(1, "More.")
    await world.poll()

    def drop(job=None):
        world.project.git("update-ref", f"refs/heads/{BRANCH}", kept, cwd=world.project.remote)

    world.agent.does(loop=first(drop, own_file))
    drop() if when == "idle" else world.github.review(1, "And more.")
    assert await world.poll() == READY
    assert world.project.files(BRANCH) - world.project.files("main") == {"1.txt"}
    assert len(world.project.subjects(f"main..{BRANCH}")) == (1 if when == "idle" else 2)


async def test_a_reaction_does_not_publish_what_a_person_committed_in_the_worktree(world):
    world.project.commit(world.worktree, {"wip.txt": "x"}, "Not to be pushed")
    world.github.ci(1, "failure")
    assert await world.poll() == {1: "blocked"}
    assert "wip.txt" not in world.project.files(BRANCH)


@pytest.mark.parametrize(("suite", "phases"), [(2, []), (12, ["loop", "qa"])])
@pytest.mark.sweep
async def test_a_later_run_of_the_same_workflow_takes_the_place_of_a_red_one(world, suite, phases):
    world.github.ci(1, "failure")
    world.github.ci(1, "success", suite=suite)
    await world.poll()
    assert world.agent.phases == phases


async def test_a_job_that_fails_after_it_was_given_up_still_counts(world):
    world.github.ci(1, None)
    world.later += timedelta(hours=25)
    await world.poll()
    world.github.check_runs[world.project.tip(BRANCH)][0] |= {"status": "completed", "conclusion": "failure"}
    await world.poll()
    assert world.agent.phases == ["loop", "qa"]


@pytest.mark.soak
async def test_what_github_cannot_show_of_ci_holds_nothing_else_up_and_its_output_is_bounded(world):
    world.github.faults += [Fault("GET", "/logs", 500), Fault("GET", "/status", 403, "No", times=99)]
    for number in range(30):
        world.github.ci(1, "failure", f"job {number}", log="x" * 50_000)
    await world.poll()
    (prompt,) = world.agent.prompts("loop")
    assert ("Its log could not be read" in prompt, len(prompt) < 20_000) == (True, True)

    world.github.faults.append(Fault("GET", "/check-runs", 502, times=99))
    world.github.review(1, "More.")
    await world.poller.poll()
    assert (world.view().reactions, len(world.faults)) == (("reviews",), 1)


async def test_a_retarget_during_a_run_is_not_undone(world):
    world.project.push({"release.txt": "x"}, branch="release")
    world.github.pulls[0]["base"] = {"ref": "release"}
    await world.retry()
    assert world.github.pulls[0]["base"]["ref"] == "release"


async def test_an_answer_in_the_same_words_is_a_new_one(world):
    world.agent.does(spec=SpecReport("", questions=("Sure?",)))
    await world.run(1, force=True)
    for run in (3, 4):
        world.github.add_comment(1, "colleague", "Yes")
        await world.poll()
        assert world.view().run == run
