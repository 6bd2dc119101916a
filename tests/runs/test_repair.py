"""An issue that has lost events goes on with the remedy that `repair` prints, and keeps its work."""

import pytest

from sequantd.log.repair import repair
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from tests.adapters.test_formats import rows
from tests.support.damage import spoil_events
from tests.support.world import first, hangs, ref, writes

BRANCH = "feature/1-add-a-feature"


def lose(world, condition):
    """Loses the issue's events that meet an SQL condition, repairs the log, and returns what is said of the issue."""
    world.log.close()
    path = world.paths.log
    spoil_events(
        path, [seq for (seq,) in rows(path, f"SELECT seq FROM events WHERE stream = '{ref(1)}' AND {condition}")]
    )
    (loss,) = repair(world.paths, world.now).issues
    world.log = Log(path, world.now, Secrets(world.environ))
    world.boot()
    return loss


@pytest.mark.parametrize(
    "condition",
    [
        "type IN ('run_enqueued', 'changes_committed', 'qa_verdict')",
        "seq > (SELECT min(seq) FROM events WHERE type = 'phase_completed')",
        "type IN ('push_requested', 'branch_pushed', 'pr_opened')",
        "true",
    ],
)
@pytest.mark.soak
async def test_a_retry_checks_and_reviews_again_and_ends_with_the_same_pull_request(world, condition):
    world.project.settings(checks=["test -f feature.txt"])
    world.agent.does(exec=writes({"feature.txt": "new"}))
    before = await world.run()

    loss = lose(world, condition)
    assert (loss.status, loss.worktree) == ("blocked", before.worktree)
    assert loss.next.endswith("sequantctl retry 1")
    after = await world.retry()

    assert (after.status, after.pr, after.branch) == ("ready_for_merge", before.pr, before.branch)
    assert world.agent.phases.count("qa") == 2
    assert world.events(ev.ChecksCompleted)[-1].commit == world.events(ev.QaVerdict)[-1].commit


@pytest.mark.soak
async def test_what_an_agent_wrote_after_the_last_readable_event_is_kept(world):
    world.agent.does(exec=first(lambda job: (job.worktree / "half.txt").write_text("half"), hangs))
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")

    lose(world, "seq > (SELECT min(seq) FROM events WHERE type = 'phase_completed')")
    world.agent.does(exec=writes({"feature.txt": "new"}))
    view = await world.retry()

    assert view.status == "ready_for_merge"
    assert {"half.txt", "feature.txt"} <= set(world.project.files(BRANCH))
