from datetime import timedelta

import pytest
import trio
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.errors import Outage
from sequantd.forge.github.tracker import GitHubTracker
from sequantd.git.backup import Backup
from sequantd.model import events as ev
from tests.support.repos import write_files
from tests.support.world import BRANCH, FAIL, PASS, first, hangs, own_file, ref

READY = "ready_for_merge"


@pytest.fixture
def world(world):
    world.agent.does(exec=own_file, loop=own_file)
    return world


def has_branch(world):
    return bool(world.project.git("branch", "--list", BRANCH))


@pytest.mark.sweep
@pytest.mark.parametrize("how", ["squash", "merge"])
async def test_a_merge_gives_merged_and_removes_the_worktree_and_the_branch(world, how):
    write_files(world.project.checkout, {".env.local": "KEY=1"})
    world.project.settings(setup=["echo x > left-by-setup"])
    await world.run(1)
    before = world.project.fingerprint()
    world.github.merge(1, how, then="button")

    assert await world.poll() == {1: "merged"}
    view = world.view()
    assert (view.worktree, view.next, view.pr.number, view.error) == (None, "nothing", 100, None)
    assert (world.worktree.exists(), has_branch(world)) == (False, False)
    assert world.project.fingerprint() == before
    assert not await world.poller.poll()


async def test_a_closed_pull_request_gives_abandoned_and_its_remote_branch_stays(world):
    await world.run(1)
    world.github.close_pull(pull := world.github.pull_of(1))
    assert await world.poll() == {1: "abandoned"}
    assert (world.worktree.exists(), has_branch(world), world.project.tip(BRANCH)) == (False, False, pull["sha"])

    assert (await world.retry()).pr.number == 101
    assert world.project.tip(BRANCH) == pull["sha"]


async def test_a_reopened_pull_request_is_looked_after_again(world):
    await world.run(1)
    world.github.close_pull(pull := world.github.pull_of(1))
    await world.poll()
    pull.update(state="open", sha=None)
    world.github.review(1, "One more thing.")
    await world.poll()
    assert await world.poll() == {1: READY}
    assert world.project.subjects(f"main..{BRANCH}") == ["Write 1.txt"] * 2


async def test_a_tip_below_the_last_head_is_removed_though_that_head_was_never_fetched(world):
    await world.run(1)
    world.project.push({"theirs.txt": "x"}, branch=BRANCH)
    world.github.merge(1, then="gh")
    assert await world.poll() == {1: "merged"}
    assert (world.worktree.exists(), has_branch(world)) == (False, False)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda world: write_files(world.worktree, {"app.txt": "edited"}), "it has uncommitted changes"),
        (lambda world: write_files(world.worktree, {"notes.txt": "new"}), "it has uncommitted changes"),
        (lambda world: world.project.commit(world.worktree, {"b": "x"}, "Mine"), "it has commits that the pull"),
    ],
)
async def test_a_worktree_that_holds_more_than_the_pull_request_stays_and_says_why(world, change, why):
    await world.run(1)
    change(world)
    world.github.merge(1)
    assert await world.poll() == {1: "merged"}
    assert (world.worktree.exists(), has_branch(world)) == (True, True)
    assert why in world.view().next


async def test_a_taken_issue_is_merged_and_keeps_its_worktree(world):
    await world.run(1)
    await world.ask(p.TakeRequest, "1")
    world.github.merge(1)
    assert await world.poll() == {1: "merged"}
    assert world.worktree.exists()


async def test_the_clean_up_of_one_issue_leaves_a_branch_with_a_longer_number_alone(world):
    world.github.add_issue(11)
    await world.run(1, 11)
    world.github.merge(1)
    assert await world.poll() == {1: "merged", 11: READY}
    assert world.project.git("branch", "--list", "--format=%(refname:short)", "feature/*") == world.view(11).branch


async def test_a_merge_stops_the_agent(world):
    await world.run(1)
    world.agent.does(spec=hangs)
    await world.enqueue(1, force=True)
    async with world.running():
        await world.until_the_agent_works("spec")
        world.github.merge(1)
        await world.poller.poll()
        await world.log.until(ref(1), lambda state: not state.live)
    assert (world.view().status, world.events(ev.RunCompleted)[-1].success) == ("merged", True)
    await world.poll()
    assert not world.worktree.exists()


async def test_a_merge_that_no_poll_has_seen_stops_the_push_and_a_second_pull_request(world):
    await world.run(1)
    world.agent.does(qa=first(lambda job: world.github.merge(1, then="button"), PASS))
    assert (await world.run(1, force=True, rebase=False)).status == "merged"
    assert (world.project.tip(BRANCH), len(world.github.pulls)) == (None, 1)
    await world.poll()
    assert "commits that the pull request lacks" in world.view().next


@pytest.mark.sweep
@pytest.mark.parametrize("polled", [True, False])
async def test_a_failed_issue_whose_branch_a_person_got_merged_is_merged_and_is_not_run_again(world, polled):
    world.agent.does(qa=FAIL)
    await world.run(1, quality_loop=False)
    world.later += timedelta(seconds=5)
    world.project.git("push", "-q", "origin", BRANCH)
    world.github.add_pull(BRANCH, base="main")
    world.github.merge(1)
    if polled:
        await world.poll()
    assert "already merged" in (await world.enqueue(1)).notes[0]
    assert (world.view().status, world.view().run) == ("merged", 1)
    assert (await world.ask(p.RetryRequest, ("1",))).notes == ("#1 is merged, so nothing was done",)


async def test_neither_an_empty_branch_nor_an_old_pull_request_is_evidence_of_a_merge(world):
    world.project.push({"old.txt": "x"}, branch=BRANCH)
    world.github.add_pull(BRANCH, base="main")
    world.github.merge(1, then="button")
    world.github.issues[1]["state"] = "open"
    world.later += timedelta(seconds=5)
    await world.run(1, phases=("spec",))
    assert await world.poll() == {1: "planned"}
    assert world.worktree.exists()


async def test_closing_the_pull_request_and_planning_afresh_at_once_gives_a_new_one(world):
    await world.run(1)
    world.github.close_pull(world.github.pull_of(1))
    view = await world.run(1, force=True)
    assert (view.status, view.pr.number) == (READY, 101)
    assert await world.poll() == {1: READY}


async def test_an_issue_that_is_worked_on_again_after_a_squash_starts_from_the_base(world):
    await world.run(1)
    world.github.merge(1)
    await world.poll()
    world.github.issues[1]["state"] = "open"
    assert (await world.run(1, force=True)).pr.number == 101
    assert world.project.subjects(f"main..{BRANCH}") == ["Write 1.txt"]


@pytest.mark.parametrize(("ttl", "shown"), [(None, [1, 0]), (30, [1, 1]), (0, [1, 1]), (-1, [0, 0])])
@pytest.mark.sweep
async def test_status_hides_what_was_resolved_long_ago_and_the_log_keeps_it(world, ttl, shown):
    await world.run(1)
    world.github.merge(1)
    await world.poll()
    world.project.settings(run={} if ttl is None else {"resolvedIssueTTL": ttl})
    for days, count in zip((6, 2), shown, strict=True):
        world.later += timedelta(days=days)
        reply = await world.ask(p.StatusRequest)
        assert (len(reply.issues), reply.hidden) == (count, 1 - count)
    assert len((await world.ask(p.StatusRequest, all=True)).issues) == 1
    assert (await world.ask(p.StatusRequest, ("1",))).issues[0].status == "merged"


async def test_a_clean_up_that_was_cut_short_looks_again(world):
    await world.run(1)
    world.github.merge(1)
    await world.enqueue(1)
    world.log.append(ref(1), ev.CleanupStarted())
    world.project.commit(world.worktree, {"b": "x"}, "Mine")
    await world.poll()
    assert (world.worktree.exists(), has_branch(world)) == (True, True)


async def test_a_retry_that_finds_the_pull_request_closed_goes_on_with_its_work(world, monkeypatch):
    await world.run()
    pull = world.github.pull_of(1)
    world.github.close_pull(pull)
    world.project.git("push", "-q", "origin", "--delete", BRANCH)
    jobs = len(world.agent.jobs)
    read_issue = GitHubTracker.read_issue

    async def reads_slowly(*arguments):
        with trio.move_on_after(1):  # time enough for a clean-up
            await world.log.until(ref(1), lambda state: state.workspace.path is None)
        return await read_issue(*arguments)

    monkeypatch.setattr(GitHubTracker, "read_issue", reads_slowly)
    async with world.running():
        await world.ask(p.RetryRequest, ("1",))
        await world.log.until(ref(1), lambda state: not state.live)

    assert (world.view().status, world.project.tip(BRANCH)) == ("ready_for_merge", pull["sha"])
    assert (world.events(ev.WorktreeRemoved), len(world.agent.jobs)) == ([], jobs)


async def test_a_pull_request_that_was_reopened_before_its_clean_up_keeps_its_worktree(world):
    await world.run()
    pull = world.github.pull_of(1)
    world.github.close_pull(pull)
    world.later += timedelta(minutes=1)
    await world.poller.poll()
    assert world.log.cleanups_due() == [ref(1)]

    world.later += timedelta(minutes=1)
    pull.update(state="open", sha=None)

    assert await world.settle() == {1: "ready_for_merge"}
    assert world.worktree.exists()


async def test_a_clean_up_that_fails_is_shown_and_tried_again(world, monkeypatch):
    await world.run()
    world.github.merge(1)
    world.settings = replace(world.settings, poll_seconds=0.05)
    remove, shown = Backup.remove, []

    async def fails_until_shown(backup, **options):
        if not shown:
            raise Outage("the remote is down")
        await remove(backup, **options)

    monkeypatch.setattr(Backup, "remove", fails_until_shown)
    async with world.running():
        await world.poller.poll()
        while not shown:
            shown += (await world.ask(p.StatusRequest)).daemon.poll_faults
            await trio.sleep(0.01)
        await world.log.until(ref(1), lambda state: state.workspace.path is None)

    assert shown == ["the worktree of acme/widgets#1 could not be removed: the remote is down"]
    assert (world.worktree.exists(), world.runtime.health.cleanup_errors) == (False, {})
