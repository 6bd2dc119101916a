"""Runs that stop, or go on, after an agent says that the work is not needed or impossible."""

import pytest

from sequantd.model import events as ev
from sequantd.model.reports import Assessment, ChangeReport, QaReport
from tests.support.repos import write_files
from tests.support.world import BRANCH, FAIL, NO_EXPERIMENTS, PASS, first, own_file

NOT_NEEDED = ChangeReport("", outcome="not_needed", outcome_evidence="feature.txt has it.")
IMPOSSIBLE = ChangeReport("", outcome="impossible", outcome_evidence="They clash.")


async def test_the_same_fault_in_other_words_stops_the_loop_until_a_retry(world):
    again = QaReport("AC_NOT_MET", "No.", (Assessment("AC-1", "not_met", "an error is raised", same_reason=True),))
    world.agent.does(qa=[FAIL, again, PASS], loop=own_file)
    view = await world.run()

    assert (view.status, view.error.category, world.project.tip(BRANCH)) == ("blocked", "no_progress", None)
    assert all(review.commit[:12] in view.error.message for review in world.events(ev.QaVerdict))
    assert "<unmet-before>" not in world.agent.prompts("qa")[0]
    assert "<unmet-before>\nAC-1: it crashes" in world.agent.prompts("qa")[1]

    assert (await world.retry()).status == "ready_for_merge"
    assert world.agent.phases == ["spec", "exec", "qa", "loop", "qa", "loop", "qa"]


@pytest.mark.soak
async def test_a_change_that_loop_stands_by_can_still_be_published(world):
    world.agent.does(qa=[FAIL, PASS], loop=NOT_NEEDED)
    view = await world.run()
    assert (view.error.category, world.project.tip(BRANCH)) == ("not_needed", None)
    assert "--from checks" in view.next

    assert (await world.retry(start="checks")).status == "ready_for_merge"
    assert world.agent.phases == ["spec", "exec", "qa", "loop", "qa"]


@pytest.mark.soak
async def test_what_a_phase_had_written_stays_for_the_retry(world):
    gives_up = first(lambda job: write_files(job.worktree, {"half.txt": "x"}), IMPOSSIBLE)
    world.agent.does(exec=[gives_up, own_file])
    view = await world.run()
    assert (view.error.category, world.events(ev.ChangesCommitted)) == ("impossible", [])

    assert (await world.retry()).status == "ready_for_merge"
    assert {"half.txt", "1.txt"} <= world.project.files(BRANCH)


@pytest.mark.soak
async def test_a_review_comment_that_needs_no_change_is_answered_and_the_pull_request_stays_ready(world):
    await world.run()
    world.agent.does(loop=NOT_NEEDED)
    world.github.review(1, "Add the feature file.", state="CHANGES_REQUESTED")

    assert await world.poll() == {1: "ready_for_merge"}
    assert "feature.txt has it." in world.github.bodies(100)[-1]
    assert world.project.subjects(BRANCH) == ["Add the feature", "Start"]


@pytest.mark.soak
async def test_red_ci_that_needs_no_change_blocks_until_it_is_green(world):
    await world.run()
    world.agent.does(loop=NOT_NEEDED)
    world.github.ci(1, "failure")
    await world.poll()
    assert world.view().error.category == "not_needed"

    world.github.ci(1, "success")
    assert await world.poll() == {1: "ready_for_merge"}


async def test_an_evidence_command_runs_on_the_base_once_before_the_work(world):
    runs = world.shared / "runs"
    command = f"echo ran >> {runs}; test -f feature.txt"
    world.github.add_issue(1, body=f"## Acceptance criteria\n- It works. Evidence: `{command}`")
    world.project.settings(evidence=NO_EXPERIMENTS)

    assert (await world.run()).status == "ready_for_merge"
    assert [event.on_base for event in world.events(ev.EvidenceCommandsRun)] == [True, False]
    assert runs.read_text() == "ran\nran\n"
    assert "all of them pass there already" not in world.agent.prompts("spec")[0]
    assert "It fails on the base." in world.agent.prompts("qa")[0]


@pytest.mark.soak
async def test_a_command_that_the_guard_refuses_does_not_run_before_the_work_either(world):
    ran = world.shared / "ran"
    world.github.add_issue(1, body=f"## Acceptance criteria\n- It works. Evidence: `touch {ran}; git push`")
    await world.run(phases=("spec",))

    (event,) = world.events(ev.EvidenceCommandsRun)
    assert ([run.not_run for run in event.runs], ran.exists()) == (["guard"], False)
