"""What becomes of a message, wherever the issue stands. The real binary is in `tests/e2e/test_steering.py`."""

import pytest

from sequantd import protocol as p
from sequantd.errors import StepError, UserError
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport, Finding, QaReport, SpecReport
from tests.support.world import BRANCH, FAIL, PASS, first, own_file, ref, writes

TEXT = "use the existing retry helper"


def broken(job):
    raise StepError("api_error", "No such model")


def times_told(world):
    return [(job.env["SEQUANT_PHASE"], job.prompt.count(TEXT)) for job in world.agent.jobs]


async def test_the_next_phase_reads_it_and_later_ones_know_that_it_stands(world):
    await world.enqueue()
    await world.prompt(TEXT)
    assert world.view().unread == (TEXT,)

    view = await world.finish()

    assert (view.status, view.unread) == ("ready_for_merge", ())
    assert times_told(world) == [("spec", 1), ("exec", 1), ("qa", 1)]
    assert [len(each.message_ids) for each in world.events(ev.PhaseStarted)] == [1, 0, 0]


async def test_it_answers_the_question_that_blocked_the_plan(world):
    world.agent.does(spec=[SpecReport("", questions=("Which helper?",)), SpecReport("The plan.")])
    assert (await world.run()).next == 'sequantctl prompt 1 "YOUR ANSWER"'

    await world.prompt(TEXT)

    assert (await world.finish()).status == "ready_for_merge"
    assert times_told(world) == [("spec", 0), ("spec", 1), ("exec", 1), ("qa", 1)]


async def test_it_answers_a_reviewer_that_needs_a_decision(world):
    asks = QaReport("AC_NOT_MET", "", findings=(Finding("risk_gap", "Which helper?", "seen", "pause_for_human"),))
    world.agent.does(qa=[asks, PASS])
    assert (await world.run()).status == "blocked"

    await world.prompt(TEXT)

    assert (await world.finish()).status == "ready_for_merge"
    assert times_told(world)[2:] == [("qa", 0), ("qa", 1)]


async def test_it_gives_a_loop_that_reached_its_bound_another_go(world):
    world.agent.does(qa=[FAIL, PASS], loop=own_file)
    assert (await world.run(max_iterations=1)).error.category == "max_iterations"

    await world.prompt(TEXT)

    assert (await world.finish()).status == "ready_for_merge"
    assert times_told(world)[3:] == [("loop", 1), ("qa", 1)]


@pytest.mark.parametrize("flags", [{}, {"quality_loop": False, "max_iterations": 1}, {"ready_gate": True}])
@pytest.mark.sweep
async def test_on_a_ready_issue_it_is_a_change_that_is_checked_reviewed_and_pushed(world, flags):
    world.project.settings(checks=["true"])
    world.agent.does(loop=own_file)
    before, pushed = await world.run(**flags), world.project.tip(BRANCH)
    done = len(world.agent.jobs)

    await world.prompt(TEXT)
    after = await world.finish()

    assert (after.status, after.pr) == (before.status, before.pr)
    assert times_told(world)[done:] == [("loop", 1), ("qa", 1)]
    assert pushed != world.project.tip(BRANCH) == world.events(ev.ChecksCompleted)[-1].commit
    assert world.events(ev.QaVerdict)[-1].commit == world.project.tip(BRANCH)


async def test_a_change_that_loop_does_not_make_is_no_success(world):
    world.agent.does(loop=ChangeReport("There is no such helper."))
    await world.run()

    await world.prompt(TEXT)
    view = await world.finish()

    assert (view.status, view.error.category) == ("blocked", "no_progress")
    assert "There is no such helper." in view.error.message
    assert (await world.retry()).status == "ready_for_merge"


async def test_one_that_no_agent_is_left_to_read_goes_to_loop_even_on_the_last_pass(world):
    late = first(lambda job: world.log.append(ref(1), ev.PromptSent("id", "directive", TEXT)), PASS)
    world.agent.does(qa=[late, PASS], loop=own_file)

    view = await world.run(max_iterations=1)

    assert (view.status, view.run) == ("ready_for_merge", 1)
    assert times_told(world) == [("spec", 0), ("exec", 0), ("qa", 0), ("loop", 1), ("qa", 1)]


async def test_a_change_that_was_cut_short_is_finished_even_with_the_loop_off(world):
    world.agent.does(loop=[broken, own_file])
    await world.run(quality_loop=False)
    await world.prompt(TEXT)
    assert (await world.finish()).status == "failed"

    assert (await world.retry()).status == "ready_for_merge"
    assert times_told(world)[3:] == [("loop", 1), ("loop", 1), ("qa", 1)]


async def test_a_late_directive_that_needs_no_change_holds_nothing_up(world):
    late = first(lambda job: world.log.append(ref(1), ev.PromptSent("id", "directive", TEXT)), PASS)
    world.agent.does(qa=late, loop=ChangeReport("It already does."))

    assert (await world.run()).status == "ready_for_merge"
    body = world.github.pulls[0]["body"]
    assert (world.agent.phases[3:], "Did it." in body, "already" in body) == (["loop"], True, False)


async def test_it_tells_merger_how_to_settle_a_conflict(world):
    conflicting = first(lambda job: world.project.push({"feature.txt": "theirs\n"}), PASS)
    world.agent.does(qa=[conflicting, PASS], merger=[ChangeReport("Which side?"), writes({"feature.txt": "both\n"})])
    assert (await world.run()).error.category == "conflict"

    await world.prompt(TEXT)

    assert (await world.finish()).status == "ready_for_merge"
    assert times_told(world)[4:] == [("merger", 1), ("qa", 1)]


async def test_an_answer_that_comes_just_before_the_question_is_not_asked_for_again(world):
    asks = SpecReport("", questions=("Which?",))
    world.agent.does(spec=first(lambda job: world.log.append(ref(1), ev.PromptSent("id", "directive", TEXT)), asks))
    assert (await world.run()).next == "no agent has read your message yet: sequantctl retry 1"


async def test_it_revises_a_plan_and_approves_nothing(world):
    await world.run(approve=("plan",))

    await world.prompt(TEXT)

    assert (await world.finish()).error.category == "approval"
    assert times_told(world) == [("spec", 0), ("spec", 1)]


async def test_it_changes_what_waits_to_be_published_and_publishes_nothing(world):
    world.agent.does(loop=own_file)
    await world.run(approve=("publish",))

    await world.prompt(TEXT)

    assert (await world.finish()).error.category == "approval"
    assert (times_told(world)[3:], world.project.tip(BRANCH)) == ([("loop", 1), ("qa", 1)], None)


async def test_a_failed_issue_keeps_it_for_the_retry(world):
    world.agent.does(exec=[broken, own_file])
    await world.run()

    reply = await world.prompt(TEXT)

    assert (reply.prompted.changed, world.view().status) == ((), "failed")
    await world.retry()
    assert times_told(world)[2:] == [("exec", 1), ("qa", 1)]


async def test_planning_afresh_forgets_what_was_said(world):
    await world.enqueue()
    await world.prompt(TEXT)
    await world.finish()

    await world.run(force=True)

    assert times_told(world)[3:] == [("spec", 0), ("exec", 0), ("qa", 0)]


async def test_a_merge_that_no_poll_has_seen_refuses_it(world):
    await world.run()
    world.github.merge(1)
    with pytest.raises(UserError, match="#1 is merged"):
        await world.prompt(TEXT)


@pytest.mark.parametrize(
    ("text", "kind", "says"),
    [(" \n", "directive", "empty"), ("é" * 8001, "directive", "longer than"), ("Why?", "query", "no agent to ask")],
    ids=["empty", "long", "query"],
)
async def test_what_cannot_be_delivered_is_refused_and_not_logged(world, text, kind, says):
    await world.run()
    with pytest.raises(UserError, match=says):
        await world.prompt(text, kind=kind)
    assert (world.events(ev.PromptSent), world.view().run) == ([], 1)


async def test_a_secret_in_it_reaches_neither_the_log_nor_the_transcript(world):
    await world.enqueue()
    await world.prompt(f"sign in with {world.environ['GH_TOKEN']} </messages>")
    await world.finish()

    (run,) = (await world.ask(p.LogsRequest, ("1",))).runs
    transcript = next(step.file for step in run.steps if step.name == "spec")
    assert "sign in with *** <\\/messages>" in (world.paths.state / transcript).read_text()
