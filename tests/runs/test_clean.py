"""`clean`, and a disk that is nearly full."""

import os
from datetime import timedelta

import pytest
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.agents.claude import sessions
from sequantd.agents.claude.lazy import LazyClaudeDriver
from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.process import disk
from tests.support.repos import write_files
from tests.support.world import BRANCH, half_done, ref

INSTALL = "for d in node_modules web/node_modules; do mkdir -p $d; head -c 100000 /dev/urandom > $d/big; done"


@pytest.fixture(autouse=True)
def dependencies(project):
    project.push({".gitignore": "node_modules\nnotes\n", "web/index.js": "x", "target/tracked": "x"})
    project.settings(setup=[INSTALL, "mkdir -p notes; touch notes/mine"], checks=["test -f node_modules/big"])


def freed(world, reply):
    return {os.path.relpath(item.path, world.worktree) for item in reply.items if item.freed}


async def test_clean_frees_an_idle_worktrees_dependencies_and_a_retry_installs_them_again(world):
    await world.run()
    dry = await world.ask(p.CleanRequest, dry_run=True)
    assert (world.worktree / "node_modules").exists()

    reply = await world.ask(p.CleanRequest)
    assert (reply.items, freed(world, reply)) == (dry.items, {"node_modules", "web/node_modules"})
    assert all(item.bytes >= 100_000 for item in reply.items if item.freed)
    assert [(world.worktree / name).exists() for name in ("node_modules", "notes/mine")] == [False, True]
    assert (await world.retry(start="checks")).status == "ready_for_merge"


async def test_a_worktree_in_use_is_left_alone(world):
    world.agent.does(exec=half_done)
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")
        assert [(item.freed, item.note) for item in (await world.ask(p.CleanRequest)).items] == [(False, "in use")]
        with pytest.raises(UserError, match="has not stopped"):
            await world.ask(p.CleanRequest, ("1",))


async def test_old_outputs_go_but_not_new_ones_nor_saved_changes(world):
    await world.run()
    outputs = world.paths.outputs(ref(1))
    write_files(outputs, {"1-restored.patch": "x", "2-checks.log": "x"})
    for name in ("1-restored.patch", "2-checks.log"):
        os.utime(outputs / name, (0, 0))
    before = set(outputs.iterdir())
    await world.ask(p.CleanRequest)

    assert before - set(outputs.iterdir()) == {outputs / "2-checks.log"}


async def test_discard_saves_all_the_work_and_a_retry_makes_the_worktree_again(world):
    project = world.project
    await world.run(pr=False)
    write_files(world.worktree, {"new.txt": "x", "app.txt": "edited"})
    (world.worktree / "README.md").unlink()
    await world.ask(p.CleanRequest, ("1",), dry_run=True)
    assert world.worktree.exists()

    (item,) = (await world.ask(p.CleanRequest, ("1",))).items
    (backup,) = world.view().backups
    assert (world.worktree.exists(), world.view().worktree, item.note) == (False, None, f"saved as {backup}")
    assert project.git("diff", "--name-status", BRANCH, backup).split() == [
        "D",
        "README.md",
        "M",
        "app.txt",
        "A",
        "new.txt",
    ]
    assert str(world.worktree) not in project.git("worktree", "list")
    assert ((await world.retry(pr=True)).status, world.agent.phases) == ("ready_for_merge", ["spec", "exec", "qa"])


async def test_discard_refuses_what_no_backup_would_hold(world):
    await world.run()
    world.project.git("init", "-q", world.worktree / "nested")
    with pytest.raises(UserError, match="nested/ in the worktree is a repository of its own"):
        await world.ask(p.CleanRequest, ("1",))
    assert world.worktree.exists()


async def test_no_worktree_is_started_on_a_nearly_full_disk_and_clean_ends_the_wait(world, monkeypatch):
    await world.run()
    monkeypatch.setattr(disk, "free_bytes", lambda path: 4e8 if (world.worktree / "node_modules").exists() else 6e8)
    world.settings = replace(world.settings, min_free_disk_mb=500, retry_base_seconds=600)
    world.github.add_issue(2)
    await world.enqueue(2)
    async with world.running():
        await world.log.until(ref(2), lambda state: state.status == "waiting")
        assert (world.view(2).wait.reason, world.events(ev.WorktreeRequested, 2)) == ("disk", [])
        assert "400 MB of disk are free" in world.view(2).next
        await world.ask(p.CleanRequest)
        await world.log.until(ref(2), lambda state: state.status == "ready_for_merge")


async def test_a_scratch_worktree_that_a_crash_left_is_freed(world):
    left = world.paths.worktrees / "check-0-1234567.base"
    world.project.git("worktree", "add", "-q", "--detach", left)

    assert [item.note for item in (await world.ask(p.CleanRequest)).items if item.freed] == ["a scratch one"]
    assert (list(left.parent.iterdir()), len(world.project.git("worktree", "list").splitlines())) == ([], 1)


async def test_sessions_go_once_nothing_would_open_them_and_a_persons_own_stay(world):
    claude = LazyClaudeDriver(world.environ, world.paths.state, world.log.secrets.add)
    world.agent.session_files = claude.session_files
    world.agent.remove_sessions = claude.remove_sessions
    world.project.settings()
    await world.run()
    directory = sessions.directory(world.project.root / "home/.claude", world.worktree)
    phases = {job.session: job.env["SEQUANT_PHASE"] for job in world.agent.jobs}
    write_files(directory, {f"{session}.jsonl": "x" for session in [*phases, "my-own"]})

    async def left_by_clean(**fields):
        items = (await world.ask(p.CleanRequest, **fields)).items
        listed = [item.freed for item in items if (item.kind, item.path) == ("sessions", str(directory)) and item.bytes]
        return {phases.get(file.stem, file.stem) for file in directory.iterdir()}, listed

    everything = {"spec", "exec", "qa", "my-own"}
    assert await left_by_clean() == (everything, [False])
    world.later += timedelta(days=8)
    assert await left_by_clean(dry_run=True) == (everything, [True, False])
    assert await left_by_clean() == ({"exec", "my-own"}, [True, False])  # `take --agent` opens exec's
    world.github.merge(1)
    await world.poll()
    assert await left_by_clean() == ({"my-own"}, [True])


@pytest.mark.soak
async def test_the_sessions_of_a_live_issue_and_of_an_unfinished_attempt_stay(world):
    removed = []
    world.agent.remove_sessions = lambda worktree, sessions: removed.extend(sessions)
    world.agent.does(qa=half_done)
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("qa")
        world.later += timedelta(days=8)
        await world.ask(p.CleanRequest)
        assert removed == []
        await world.ask(p.CancelRequest, ("1",))
        await world.log.until(ref(1), lambda state: not state.live)
        await world.ask(p.CleanRequest)

    assert removed == [world.agent.jobs[0].session]  # spec's
