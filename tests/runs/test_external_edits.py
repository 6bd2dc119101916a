"""What an agent, a person or a hook does in the worktree between two steps is seen."""

import pytest

from sequantd.forge.github.tracker import GitHubTracker
from sequantd.model.reports import ChangeReport, InspectionReport
from tests.support.machine import alive
from tests.support.repos import write_files
from tests.support.world import BRANCH


@pytest.mark.parametrize("elsewhere", [("-b", "mine"), ("--detach",)])
async def test_what_an_agent_commits_off_its_branch_is_published(world, elsewhere):
    def commits(job):
        world.project.git("checkout", "-q", *elsewhere, cwd=job.worktree)
        world.project.commit(job.worktree, {"feature.txt": "new\n"}, "Mine")
        return ChangeReport("Did it.")

    world.agent.does(exec=commits)
    assert (await world.run()).status == "ready_for_merge"
    assert "feature.txt" in world.project.files(BRANCH)


@pytest.fixture
def while_the_plan_is_posted(world, monkeypatch):
    def write(files):
        async def slowly(tracker, number, kind, body):
            write_files(world.worktree, files if kind == "plan" else {})
            return await put(tracker, number, kind, body)

        monkeypatch.setattr(GitHubTracker, "put_comment", slowly)

    put = GitHubTracker.put_comment
    return write


async def test_a_persons_new_file_between_two_phases_is_not_published(world, while_the_plan_is_posted):
    while_the_plan_is_posted({"notes.txt": "mine"})
    assert (await world.run()).status == "ready_for_merge"
    assert "notes.txt" not in world.project.files(BRANCH)


async def test_a_persons_edit_between_two_phases_is_left_alone(world, while_the_plan_is_posted):
    while_the_plan_is_posted({"app.txt": "mine"})
    world.agent.does(**{"security-review": InspectionReport("Seen.")})
    assert (await world.run(security_review=True)).status == "blocked"
    assert (world.worktree / "app.txt").read_text() == "mine"


async def test_what_a_hook_starts_while_files_are_staged_does_not_outlive_that(world):
    world.without_sandbox()  # with it, the daemon's git runs no hook
    pids = world.project.root / "pids"
    staging = "grep -qE 'update-index|write-tree' /proc/$PPID/cmdline"
    world.project.hook("post-index-change", f"if {staging}; then sleep 60 >/dev/null 2>&1 & echo $! >> {pids}; fi")
    await world.run()
    assert {alive(pid) for pid in pids.read_text().split()} == {False}
