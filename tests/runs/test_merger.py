"""A conflict with the base, and all that can come between it and its resolution."""

import pytest

from sequantd import protocol as p
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport
from tests.support.repos import write_files
from tests.support.signing import sign_with_ssh, signatures
from tests.support.world import BRANCH, PASS, first, hangs, writes

READY = "ready_for_merge"
RESOLVES = writes({"app.txt": "both\n"})


@pytest.fixture
def world(world):
    theirs = first(lambda job: world.project.push({"app.txt": "theirs\n", "package-lock.json": "{}"}, "Theirs"), PASS)
    world.project.settings(setup=["echo >> $HOME/shared/installs"])
    world.agent.does(exec=writes({"app.txt": "ours\n"}), qa=[theirs, PASS], merger=RESOLVES)
    return world


def published(world):
    assert world.project.git("merge-base", "main", BRANCH, cwd=world.project.remote) == world.project.tip("main")
    assert "package-lock.json" in world.project.files(BRANCH)
    return world.project.git("show", f"{BRANCH}:app.txt", cwd=world.project.remote)


async def test_the_merge_is_signed_and_its_new_lockfile_installed(world):
    sign_with_ssh(world.project)
    assert ((await world.run()).status, published(world)) == (READY, "both")
    assert (signatures(world.project, BRANCH), len(world.events(ev.SetupCompleted))) == (["G", "G"], 2)


@pytest.mark.sweep
async def test_merger_may_conclude_the_merge_itself(world, either_way):
    world.agent.does(merger=world.runs("echo both > app.txt; git commit -qam Merged"))
    assert ((await world.run()).status, published(world)) == (READY, "both")


async def test_keeping_our_side_is_a_resolution_too(world):
    world.agent.does(merger=writes({"app.txt": "ours\n"}))
    assert ((await world.run()).status, published(world)) == (READY, "ours")


@pytest.mark.parametrize("command", ["merge --abort", "reset --hard", "commit -am 'With markers'"])
@pytest.mark.sweep
async def test_a_merger_that_gives_up_or_cheats_blocks_with_the_branch_as_it_was(world, command):
    world.agent.does(merger=[world.runs(f"git {command}", ChangeReport("No luck.")), RESOLVES])
    view = await world.run()

    assert (view.status, view.error.category, world.agent.phases[3:]) == ("blocked", "conflict", ["merger"])
    assert ((world.worktree / "app.txt").read_text(), world.project.tip(BRANCH)) == ("ours\n", None)
    assert ((await world.retry()).status, published(world)) == (READY, "both")
    assert "No luck" not in world.github.pulls[0]["body"]


@pytest.mark.parametrize("then", ["restart", "retry", "force", "by hand"])
@pytest.mark.sweep
async def test_an_interrupted_merger_leaves_a_merge_that_can_be_finished(world, then):
    world.agent.does(merger=[hangs, RESOLVES])
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("merger")
        if then == "by hand":
            await world.ask(p.TakeRequest, "1")
        elif then != "restart":
            await world.ask(p.CancelRequest, ("1",))
    if then == "by hand":
        write_files(world.worktree, {"app.txt": "both\n"})
        world.project.git("add", "app.txt", cwd=world.worktree)
        await world.ask(p.ReleaseRequest, ("1",))
    view = await {"retry": world.retry, "force": world.run}.get(then, world.finish)()

    assert (view.status, published(world), world.agent.phases[-1]) == (READY, "both", "qa")


async def test_a_hook_that_rejects_the_merge_goes_to_loop(world):
    world.project.hook("pre-commit", "! grep both app.txt")
    world.agent.does(loop=writes({"app.txt": "the two\n"}, subject=""))
    assert ((await world.run()).status, published(world)) == (READY, "the two")


@pytest.mark.sweep
@pytest.mark.parametrize("settles", [None, "git rm -q app.txt", "git add app.txt"])
async def test_a_conflict_without_markers_counts_as_resolved_only_if_merger_settles_it(world, settles):
    project = world.project

    def they_delete_it(job):
        project.git("rm", "-q", "app.txt", cwd=project.colleague)
        project.push({"package-lock.json": "{}"})

    merger = world.runs(settles or "true", ChangeReport("I give up."))
    world.agent.does(
        exec=writes({"app.txt": "ours", "more.txt": "x"}), qa=[first(they_delete_it, PASS), PASS], merger=merger
    )
    view = await world.run()

    assert (view.status, view.phases[-1].status) == ((READY, "completed") if settles else ("blocked", "failed"))
    assert not settles or ("app.txt" in project.files(BRANCH)) == ("add" in settles)
