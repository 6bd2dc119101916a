"""An issue that is deleted or transferred, which no list shows."""

import pytest

from sequantd.model import events as ev
from sequantd.model.reports import SpecReport
from tests.support.world import BRANCH, half_done, own_file, ref

READY = {1: "ready_for_merge"}


@pytest.mark.parametrize("how", ["deleted", "hidden"])
@pytest.mark.sweep
async def test_an_issue_that_is_deleted_under_a_run_stops_it_and_retry_finishes_with_the_files(world, how):
    world.agent.does(exec=[half_done, own_file])
    await world.enqueue(1)
    async with world.running():
        await world.until_the_agent_works("exec")
        await world.poller.poll()
        if how == "deleted":
            world.github.delete_issue(1)
            why = "the issue was deleted"
        else:
            world.github.transfer_issue(1, to=None)
            why = "the issue was deleted, or transferred to where the daemon's token cannot see it"
        await world.poller.poll()
        await world.log.until(ref(1), lambda state: not state.live)
    assert (world.view().status, world.view().next) == ("cancelled", f"{why}; to continue: sequantctl retry 1")

    await world.retry()
    assert await world.poll() == READY
    assert {"half.txt", "1.txt"} <= world.project.files(BRANCH)
    assert len(world.events(ev.IssueWithdrawn)) == 1


@pytest.mark.soak
async def test_a_review_of_a_deleted_issues_pull_request_waits_for_the_retry_that_status_names(world):
    world.agent.does(loop=own_file)
    await world.run(1)
    world.github.delete_issue(1)
    world.github.review(1, "Rename it.")
    await world.poll()
    waits = "the issue was deleted, so reviews and CI get no reaction until `sequantctl retry 1`"
    assert (world.view().next, world.agent.prompts("loop")) == (f"review PR #100 ({waits})", [])

    await world.retry()
    assert await world.poll() == READY
    assert "Rename it." in world.agent.prompts("loop")[0]
    world.github.merge(1)
    assert await world.poll() == {1: "merged"}


@pytest.mark.soak
async def test_an_issue_that_is_transferred_under_a_run_is_followed_to_its_merge(world):
    def transferred_meanwhile(job):
        world.github.transfer_issue(1)
        return own_file(job)

    world.agent.does(exec=transferred_meanwhile, loop=own_file)
    await world.run(1)
    assert "Fixes acme/tracker#55" in world.github.pulls[0]["body"]
    assert world.events(ev.CommentFailed) == []

    world.github.review(1, "Rename it.")
    assert await world.poll() == READY
    assert "Rename it." in world.agent.prompts("loop")[0]
    world.github.merge(1)
    assert await world.poll() == {1: "merged"}


@pytest.mark.soak
async def test_an_answer_on_a_transferred_issue_is_heard_and_so_is_its_closing(world):
    world.agent.does(spec=[SpecReport("", questions=("Sure?",)), SpecReport("The plan.")])
    await world.run(1)
    await world.poll()
    world.github.transfer_issue(1)
    world.github.add_comment(1, "owner", "Yes.")
    assert await world.poll() == READY

    world.github.close_issue(1)
    await world.poll()
    assert world.view().next == "review PR #100 (the issue was closed)"


@pytest.mark.soak
async def test_each_of_several_deleted_issues_is_noticed_in_its_turn_and_at_once_if_it_has_news(world):
    world.agent.does(exec=own_file)
    for number in (2, 3):
        world.github.add_issue(number)
    await world.run(1, 2, 3)
    for _ in range(3):
        await world.poll()
    for number in (1, 2, 3):
        world.github.delete_issue(number)
    world.github.review(3, "Rename it.")

    for expected in ([1, 3], [1, 2, 3]):
        await world.poll()
        assert [number for number in (1, 2, 3) if world.events(ev.IssueWithdrawn, number)] == expected


@pytest.mark.soak
async def test_an_issue_that_waits_for_a_deleted_one_is_told(world):
    world.github.add_issue(2, body="- AC-1: It works\n\nDepends on #1")
    await world.enqueue(2)
    assert await world.poll() == {2: "waiting"}
    world.github.delete_issue(1)
    await world.poll()  # the two take turns
    assert await world.poll() == {2: "blocked"}
