"""Approving, rejecting and retrying with a message, and the remedy for a spent budget."""

import shlex

import pytest

from sequantd import protocol as p
from sequantd.admission.gather import Gatherer
from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport, SpecReport
from tests.support.world import BRANCH, FAIL, PASS, own_file


async def test_a_plan_that_is_replaced_while_the_approval_is_being_read_is_not_approved(world, monkeypatch):
    world.agent.does(spec=[SpecReport("Add a column."), SpecReport("Drop the table.")])
    shown = (await world.run(approve=("plan",))).approval
    finish = Gatherer.finish

    async def finish_after_a_new_plan(gatherer):
        if gatherer.request.cause == "approve":
            await world.prompt("Think again")
            await world.finish()
        return await finish(gatherer)

    monkeypatch.setattr(Gatherer, "finish", finish_after_a_new_plan)
    with pytest.raises(UserError, match=f"not of plan {shown.id}"):
        await world.ask(p.ApproveRequest, ("1",), shown=shown)
    assert world.events(ev.Approved) == []


async def test_a_plan_that_was_edited_on_the_issue_is_approved_only_by_a_request_that_names_none(world):
    shown = (await world.run(approve=("plan",))).approval
    (comment,) = (each for each in world.github.comments if "The plan." in each["body"])
    world.github.edit_comment(comment, comment["body"].replace("The plan.", "Drop the table."))
    with pytest.raises(UserError, match="differs from the one that you were shown"):
        await world.ask(p.ApproveRequest, ("1",), shown=shown)

    await world.ask(p.ApproveRequest, ("1",))
    assert (await world.finish()).status == "ready_for_merge"
    assert "Drop the table." in world.agent.prompts("exec")[0]


@pytest.mark.parametrize(
    ("loop", "status"), [(ChangeReport("It is so already."), "ready_for_merge"), (own_file, "blocked")]
)
async def test_a_message_with_a_commits_approval_is_read_before_the_push(world, loop, status):
    world.agent.does(loop=loop)
    shown = (await world.run(approve=("publish",))).approval
    await world.ask(p.ApproveRequest, ("1",), shown=shown, message="keep the old name")
    view = await world.finish()
    assert "keep the old name" in world.agent.prompts("loop")[0]
    assert (view.status, bool(world.project.tip(BRANCH))) == (status, status == "ready_for_merge")
    assert view.approval != shown


@pytest.mark.sweep
@pytest.mark.parametrize(("point", "phase"), [("plan", "spec"), ("publish", "loop")])
async def test_after_a_rejection_a_retry_gives_the_agent_the_reason_and_asks_again(world, point, phase):
    world.agent.does(loop=own_file)
    shown = (await world.run(approve=(point,))).approval
    (view,) = (await world.ask(p.RejectRequest, "1", shown=shown, message="too risky")).issues
    assert (view.status, view.next, view.unread) == ("cancelled", "sequantctl retry 1", ("too risky",))
    with pytest.raises(UserError, match="not waiting for approval"):
        await world.ask(p.ApproveRequest, ("1",))

    assert ((await world.retry()).approval.point, world.project.tip(BRANCH)) == (point, None)
    assert "too risky" in world.agent.prompts(phase)[-1]


async def test_a_message_is_never_dropped_silently(world):
    world.github.add_issue(2)
    await world.enqueue(1, 2)
    for issues, error in [
        (("1",), "your message was not sent: #1 has not stopped"),
        (("1", "2"), "only go to one issue"),
    ]:
        with pytest.raises(UserError, match=error):
            await world.ask(p.RetryRequest, issues, message="use the helper")
    assert world.events(ev.PromptSent) == []


async def test_the_command_that_is_printed_for_a_spent_budget_continues_the_run(world):
    view = await world.run(max_cost=0.25)
    command = view.next.partition(", then: ")[2]
    assert (command, command in world.github.bodies(1)[-1]) == ("sequantctl retry 1 --max-cost 1", True)
    assert (await world.retry(max_cost=float(shlex.split(command)[-1]))).status == "ready_for_merge"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("flags", "needed"),
    [
        ({"max_cost": 0.25}, True),
        ({"ready_gate": True, "budget": 1}, False),
        ({"ready_gate": True, "budget": 1, "max_cost": 100}, False),
    ],
)
async def test_only_a_spent_cost_limit_has_to_be_raised_for_a_retry(world, flags, needed):
    world.agent.does(qa=[PASS, FAIL])
    view = await world.run(**flags)
    assert view.error.category == "budget"
    assert (await world.ask(p.DetailsRequest, "1")).needs_higher_cost_limit is needed
    assert ("--max-cost" in view.next) is needed


async def test_the_diff_of_a_commit_is_refused_once_the_branch_has_moved(world):
    await world.run()
    with pytest.raises(UserError, match=r"is at .*, not at 0123456"):
        await world.ask(p.DiffRequest, "1", commit="0123456")


async def test_a_poll_corrects_the_comment_that_asked_for_a_rejected_approval(world):
    await world.run(approve=("plan",))
    assert "/sequant approve" in world.github.bodies(1)[-1]
    await world.ask(p.RejectRequest, "1")
    await world.poll()
    assert world.github.bodies(1)[-1].startswith("The work was cancelled")
    assert not any("/sequant approve" in body for body in world.github.bodies(1))


async def test_a_pull_requests_number_and_a_retry_at_the_cost_limit_are_explained(world):
    await world.run(max_cost=0.75)
    with pytest.raises(UserError, match="#100 is the pull request of issue #1"):
        await world.prompt("rename it", issue=100)
    assert any("pass a higher --max-cost" in note for note in (await world.ask(p.RetryRequest, ("1",))).notes)
