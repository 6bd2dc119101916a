from datetime import timedelta

import pytest

from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport
from sequantd.protocol import RetryRequest
from tests.support.repos import write_files
from tests.support.world import FAIL, PASS, first, own_file, ref, writes

READY = "ready_for_merge"
ALL_READY = {1: READY, 2: READY, 3: READY}
CHAIN, STACKED = {"chain": True}, {"stacked": True}


@pytest.fixture
def world(world):
    world.agent.does(exec=own_file, loop=own_file)
    world.project.settings(checks=["true"])
    for number in (2, 3):
        world.github.add_issue(number)
    return world


def branch(number):
    return f"feature/{number}-add-a-feature"


def own_commits(world, number, base="main"):
    return world.project.subjects(f"{base}..{branch(number)}")


def bases(world):
    return [pull["base"]["ref"] for pull in world.github.pulls if pull["state"] == "open"]


async def test_each_link_is_cut_from_the_finished_work_before_it_and_is_judged_on_its_own_change(world):
    world.agent.does(qa=[FAIL, PASS])  # so the first link's work is two commits
    await world.enqueue(1, 2, 3, group=CHAIN)

    assert await world.settle() == ALL_READY
    assert own_commits(world, 3) == ["Write 3.txt", "Write 2.txt", "Write 1.txt", "Write 1.txt"]
    assert bases(world) == ["main"] * 3
    assert "3.txt" in (diff := world.agent.prompts("qa")[-1].partition("<diff>\n")[2])
    assert "2.txt" not in diff
    assert "Built on #2" in world.github.pull_of(3)["body"]
    assert world.view(3).next == "review PR #102 (after #2)"


async def test_a_stack_targets_each_predecessor_and_names_itself(world):
    await world.enqueue(1, 2, 3, group=STACKED)
    assert await world.settle() == ALL_READY
    assert bases(world) == ["main", branch(1), branch(2)]
    assert "Part of stack: #1 → #2 (this) → #3" in world.github.pull_of(2)["body"]


@pytest.mark.parametrize(
    ("group", "how", "then", "flags"),
    [
        (STACKED, "squash", "keep", {}),
        (STACKED, "squash", "button", {}),
        (STACKED, "squash", "gh", {}),
        (STACKED, "merge", "button", {}),
        (STACKED, "squash", "button", {"rebase": False}),
        (CHAIN, "squash", "button", {}),
    ],
    ids=str,
)
@pytest.mark.sweep
async def test_after_a_merge_the_successor_is_rebased_and_retargeted_with_no_agent(world, group, how, then, flags):
    world.agent.does(qa=[FAIL, PASS])  # two commits, which a squash makes one that matches neither
    await world.enqueue(1, 2, 3, group=group, **flags)
    await world.settle()
    spent = len(world.agent.jobs)

    world.github.merge(1, how, then)
    await world.poll()
    assert await world.poll() == {1: "merged", 2: READY, 3: READY}

    assert own_commits(world, 2) == ["Write 2.txt"]
    assert bases(world) == ["main", branch(2) if group is STACKED else "main"][:: -1 if then == "gh" else 1]
    assert world.view(2).pr.number == world.github.pull_of(2)["number"] == (103 if then == "gh" else 101)
    assert world.events(ev.ChecksCompleted, 2)[-1].commit == world.project.tip(branch(2))
    assert len(world.agent.jobs) == spent
    if not flags:
        assert own_commits(world, 3) == ["Write 3.txt", "Write 2.txt"]


@pytest.mark.soak
async def test_a_link_merged_into_the_one_below_hands_its_successor_down_and_has_not_landed_yet(world):
    world.github.add_issue(4, body="Depends on #2")
    await world.enqueue(1, 2, 3, group=STACKED)
    await world.enqueue(4)
    await world.settle()

    world.github.merge(2, then="button")
    assert await world.poll() == {1: READY, 2: "merged", 3: READY, 4: "waiting"}
    assert (world.view(3).follows, own_commits(world, 3, branch(1))) == (ref(1), ["Write 3.txt"])
    assert bases(world) == ["main", branch(1)]

    world.github.merge(1, then="button")
    assert await world.poll() == {1: "merged", 2: "merged", 3: READY, 4: READY}
    assert own_commits(world, 3) == ["Write 3.txt"]


@pytest.mark.soak
async def test_a_successor_follows_when_its_predecessor_is_revised(world):
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    world.project.push({"other.txt": "x"})
    world.github.review(1, "More, please.")
    await world.poll()
    await world.poll()
    assert own_commits(world, 2) == ["Write 2.txt", "Write 1.txt", "Write 1.txt"]
    assert own_commits(world, 2, branch(1)) == ["Write 2.txt"]


@pytest.mark.soak
async def test_a_predecessor_that_is_merged_while_its_successor_works_is_waited_for_and_left(world):
    world.agent.does(exec=[own_file, first(lambda job: world.github.merge(1, then="gh"), own_file)])
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    assert "the branch of #1, which this is built on, is gone" in world.events(ev.WaitStarted, 2)[-1].detail
    assert await world.poll() == {1: "merged", 2: READY}
    assert (own_commits(world, 2), bases(world)) == (["Write 2.txt"], ["main"])


@pytest.mark.soak
async def test_a_stacked_pull_request_that_a_person_closes_is_abandoned(world):
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    world.github.merge(1)
    world.github.close_pull(world.github.pull_of(2))
    assert await world.poll() == {1: "merged", 2: "abandoned"}
    assert bases(world) == []


@pytest.mark.parametrize("way", ["retry", "the same command"])
@pytest.mark.soak
async def test_a_failed_link_leaves_the_rest_waiting_until_it_passes(world, way):
    world.agent.does(qa=[PASS, FAIL, PASS])
    await world.enqueue(1, 2, 3, group=CHAIN, quality_loop=False)
    assert await world.settle() == {1: READY, 2: "failed", 3: "waiting"}
    assert (world.view(3).wait.behind, world.view(3).worktree) == (ref(2), None)

    await (world.retry(2) if way == "retry" else world.enqueue(1, 2, 3, group=CHAIN))
    assert await world.settle() == ALL_READY
    assert {"1.txt", "2.txt", "3.txt"} <= world.project.files(branch(3))
    assert world.view(1).run == 1


@pytest.mark.soak
async def test_a_chain_that_is_given_again_goes_on_from_the_base_after_a_merged_link(world):
    await world.run(1)
    world.github.merge(1)
    batch = await world.enqueue(1, 2, 3, group=STACKED)
    assert batch.notes[0].startswith("#1 is already merged")
    assert await world.settle() == {1: "merged", 2: READY, 3: READY}
    assert bases(world) == ["main", branch(2)]


@pytest.mark.soak
async def test_within_a_chain_a_dependency_is_met_once_it_is_ready_and_goes_first(world):
    world.github.issues[1]["body"] += "\n\nDepends on #3"
    world.github.issues[2]["body"] += "\n\nDepends on #3"
    batch = await world.enqueue(1, 2, 3, group=CHAIN)
    assert "dependency-order: #1 depends on #3, which therefore goes first" in batch.notes
    assert await world.settle() == ALL_READY
    assert own_commits(world, 2) == ["Write 2.txt", "Write 1.txt", "Write 3.txt"]


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"state": "closed"}, "closed-issue: #3 is closed"),
        ({"body": "Do it."}, "missing-ac: #3"),
        ({"body": "- AC-1: Fine\n\nBlocked by #2"}, "dependency-order: #3 depends on #2"),
        ({"body": "- AC-1: `src/app.py` changes."}, "file-overlap-order: #3 goes before the older #2"),
    ],
)
@pytest.mark.soak
async def test_the_preflight_warns_and_when_strict_queues_nothing(world, fields, warning):
    world.github.issues[2]["body"] += " in src/app.py."
    world.github.issues[3] |= fields
    with pytest.raises(UserError, match=warning) as refusal:
        await world.enqueue(1, 3, 2, group=CHAIN | {"strict_preflight": True})
    assert (refusal.value.code, world.log.views()) == ("failed", ())

    batch = await world.enqueue(1, 3, 2, group=CHAIN)
    assert [note for note in batch.notes if note.startswith(warning)]
    assert set((await world.settle()).values()) == {READY}


@pytest.mark.soak
async def test_a_link_that_had_work_of_its_own_is_moved_onto_its_predecessor_before_exec(world):
    await world.run(2)
    await world.enqueue(1, 2, group=CHAIN, force=True)
    await world.settle()
    assert world.events(ev.WorktreeReady, 2)[-1].tip.base == world.project.tip(branch(1))


async def test_another_base_takes_a_link_out_of_its_chain(world):
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    assert (await world.retry(2, base="main")).follows is None
    assert (own_commits(world, 2), bases(world)) == (["Write 2.txt"], ["main", "main"])


async def test_a_conflict_on_leaving_the_predecessor_goes_to_merger(world):
    world.agent.does(exec=[own_file, writes({"app.txt": "ours\n"})], merger=writes({"app.txt": "both\n"}, ""))
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    world.project.push({"app.txt": "theirs\n"})
    world.github.merge(1, then="button")
    assert await world.poll() == {1: "merged", 2: READY}
    assert world.agent.phases[-2:] == ["merger", "qa"]
    assert world.project.git("diff", "--name-only", f"main...{branch(2)}", cwd=world.project.remote) == "app.txt"


async def test_task_files_chain_on_local_branches(world):
    write_files(world.project.checkout, {"a.md": "# One\nDo it.", "b.md": "# Two\nDo it."})
    await world.enqueue("a.md", "b.md", group=CHAIN)
    await world.settle()
    last = world.log.views()[-1]
    assert world.project.git("log", "--format=%s", f"main..{last.branch}").split("\n") == [
        "Write b.md.txt",
        "Write a.md.txt",
    ]


@pytest.mark.soak
async def test_a_fork_can_chain_but_not_stack(world):
    fork = world.project.fork()
    with pytest.raises(UserError, match="cannot target a branch in a fork"):
        await world.enqueue(1, 2, group=STACKED)
    await world.enqueue(1, 2, group=CHAIN)
    await world.settle()
    assert await world.poll() == {1: READY, 2: READY}
    assert len(world.project.git("rev-list", f"main..{branch(2)}", cwd=fork).split()) == 2


async def test_an_empty_link_stops_the_chain(world):
    world.agent.does(exec=ChangeReport("Nothing to do."))
    await world.enqueue(1, 2, group=CHAIN)
    assert await world.settle() == {1: "failed", 2: "waiting"}


@pytest.mark.soak
async def test_a_link_merged_into_a_branch_that_was_merged_before_gets_a_new_pull_request(world):
    await world.enqueue(1, 2, 3, group=STACKED)
    await world.settle()
    world.github.merge(1)
    world.later += timedelta(seconds=20)
    world.github.merge(2)
    await world.poll()
    assert await world.poll() == {1: "merged", 2: READY, 3: READY}
    assert (own_commits(world, 3), world.github.pull_of(2)["base"]["ref"]) == (["Write 3.txt", "Write 2.txt"], "main")


@pytest.mark.soak
async def test_the_first_link_waits_for_what_a_later_one_needs_from_outside(world):
    world.github.issues[2]["body"] += "\n\nDepends on #3"
    await world.enqueue(1, 2, group=STACKED)
    assert await world.settle() == {1: "waiting", 2: "waiting"}
    world.project.push({"3.txt": "x"})
    world.github.close_issue(3)
    await world.poll()
    assert "3.txt" in world.project.files(branch(2))


@pytest.mark.soak
async def test_a_retry_does_not_make_a_link_wait_for_the_merge_of_the_one_below(world):
    world.github.issues[2]["body"] += "\n\nDepends on #1"
    world.agent.does(exec=[own_file, ChangeReport("Nothing."), own_file])
    await world.enqueue(1, 2, group=CHAIN)
    await world.settle()
    await world.ask(RetryRequest, ("2",))
    assert await world.settle() == {1: READY, 2: READY}


@pytest.mark.soak
@pytest.mark.parametrize(("again", "group"), [((3, 2), CHAIN), ((2,), None)])
async def test_force_takes_links_that_have_not_begun_out_from_behind_a_stopped_one(world, again, group):
    world.agent.does(exec=[ChangeReport("Nothing."), own_file])
    await world.enqueue(1, 2, 3, group=CHAIN)
    await world.settle()
    async with world.running():
        await world.enqueue(*again, group=group, force=True)
    assert await world.settle() == {1: "failed", 2: READY, 3: READY}
    assert own_commits(world, again[0]) == [f"Write {again[0]}.txt"]


@pytest.mark.soak
async def test_a_link_says_when_it_holds_the_commits_of_an_abandoned_one(world):
    await world.enqueue(1, 2, group=CHAIN)
    await world.settle()
    world.github.close_pull(world.github.pull_of(1))
    await world.poll()
    assert "it holds the commits of #1, which was abandoned" in world.view(2).next


@pytest.mark.soak
@pytest.mark.parametrize("parent_merged", [True, False])
async def test_a_stacked_pull_request_that_is_closed_during_a_run_needs_no_poll(world, parent_merged):
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    await world.ask(RetryRequest, ("2",), start="qa")
    if parent_merged:
        world.github.merge(1)
    world.github.close_pull(world.github.pull_of(2))
    # The parent's branch goes only once the run has reached its publishing, which first asks for the pull request.
    respond = world.github.respond

    def delete_then_respond(method, path, *rest):
        if parent_merged and path.endswith("/pulls/101") and world.project.tip(branch(1)):
            world.project.delete(branch(1))
        return respond(method, path, *rest)

    world.github.respond = delete_then_respond

    if parent_merged:
        assert await world.settle() == {1: "merged", 2: READY}
        assert (bases(world), own_commits(world, 2)) == (["main"], ["Write 2.txt"])
    else:
        assert await world.settle() == {1: READY, 2: "abandoned"}
        assert len(world.github.pulls) == 2


@pytest.mark.soak
async def test_a_retry_learns_without_a_poll_that_its_pull_request_was_orphaned(world):
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    world.github.merge(1, then="gh")

    await world.ask(RetryRequest, ("2",))

    assert await world.settle() == {1: "merged", 2: READY}
    assert (bases(world), own_commits(world, 2)) == (["main"], ["Write 2.txt"])


async def poll_while_failing(world, part_of_path):
    """Poll and settle, while GitHub answers 502 for such paths. Returns every issue's status."""
    respond = world.github.respond

    def fail(method, path, *rest):
        status, *reply = respond(method, path, *rest)
        return (502 if part_of_path in path else status, *reply)

    world.github.respond = fail
    world.later += timedelta(minutes=1)
    await world.poller.poll()
    world.github.respond = respond
    return await world.settle()


@pytest.mark.soak
async def test_a_stack_that_is_merged_from_the_top_needs_no_answer_about_branches(world):
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    world.github.merge(2)
    world.later += timedelta(seconds=10)
    world.github.merge(1)

    assert await poll_while_failing(world, "/branches/") == {1: "merged", 2: "merged"}
    assert world.faults == []
    assert len(world.events(ev.RunEnqueued, 2)) == 1


@pytest.mark.soak
async def test_a_link_whose_pull_request_could_not_be_followed_is_left_for_the_next_poll(world):
    await world.enqueue(1, 2, group=STACKED)
    await world.settle()
    world.github.merge(1, then="gh")
    before = world.events(number=2)

    assert await poll_while_failing(world, "/branches/") == {1: "merged", 2: READY}
    assert "the pull request of acme/widgets#2 could not be followed" in world.faults[0]
    assert world.events(number=2) == before

    assert await world.poll() == {1: "merged", 2: READY}
    assert (bases(world), own_commits(world, 2)) == (["main"], ["Write 2.txt"])
