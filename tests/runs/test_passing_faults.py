"""Faults of git and of the machine that pass by themselves, and that a run waits out."""

import pytest
import trio

from sequantd import protocol as p
from sequantd.model import events as ev
from tests.support.repos import executable
from tests.support.tools import lend
from tests.support.world import BRANCH, IN_WORKTREE, PASS, ref, writes

READY = "ready_for_merge"


async def first_wait(world, number=1):
    """Runs until the issue waits, and returns what for."""
    async with world.running():
        await world.log.until(ref(number), lambda state: state.wait or not state.live)
    return world.events(ev.WaitStarted, number)[-1].detail


async def test_a_fetch_waits_for_the_lock_of_the_users_own(world):
    world.project.push({"newer.txt": "x"})
    lock = world.project.checkout / ".git/refs/remotes/origin/main.lock"
    lock.parent.mkdir(exist_ok=True)
    lock.touch()
    await world.enqueue()

    assert f"another git holds the lock {lock}" in await first_wait(world)
    lock.unlink()
    assert (await world.finish()).status == READY


@pytest.mark.soak
async def test_a_rebase_waits_for_the_lock_of_an_editor(world):
    await world.run()
    world.project.push({"newer.txt": "x"})
    lock = world.project.checkout / ".git/worktrees" / world.worktree.name / "index.lock"
    lock.touch()
    await world.ask(p.RetryRequest, ("1",))

    assert f"another git holds the lock {lock}" in await first_wait(world)
    lock.unlink()
    assert (await world.finish()).status == READY
    assert world.agent.phases == ["spec", "exec", "qa"]


@pytest.mark.soak
async def test_a_reaction_waits_while_the_pull_request_is_in_the_merge_queue(world):
    await world.run()
    hook = world.project.remote / "hooks/pre-receive"
    queued = "- A pull request for this branch has been added to a merge queue."
    executable(hook, f"echo 'error: GH006: Protected branch update failed.'; echo '{queued}'; exit 1")
    world.agent.does(loop=writes({"more.txt": "x"}))
    world.github.review(1, "Please add more.", state="CHANGES_REQUESTED")
    await world.poller.poll()

    assert "merge queue" in await first_wait(world)
    hook.unlink()
    assert (await world.finish()).status == READY
    assert "more.txt" in world.project.files(BRANCH)


async def test_an_ssh_agent_is_waited_for_only_if_it_has_worked_before(world):
    project = world.project
    lend(project.root, "ssh-add")
    world.boot(SSH_AUTH_SOCK=str(project.root / "gone"))
    locked = project.root / "locked"
    refusal = "echo 'git@example.com: Permission denied (publickey).' >&2; exit 255"
    executable(gate := project.root / "gate", f'if [ -e {locked} ]; then {refusal}; fi; exec git upload-pack "$@"')
    project.git("config", "remote.origin.uploadpack", gate)

    locked.touch()
    view = await world.run(phases=("spec",))
    assert (view.status, view.error.category) == ("blocked", "auth")

    locked.unlink()
    assert (await world.retry()).status == "planned"
    locked.touch()
    world.github.add_issue(2)
    await world.enqueue(2, phases=("spec",))
    assert "the ssh agent is gone or has no key. It worked before" in await first_wait(world, 2)
    locked.unlink()
    assert (await world.finish(ref(2))).status == "planned"


@pytest.mark.soak
async def test_a_checks_edit_is_undone_however_long_that_takes(world):
    project = world.project
    slow, edited = project.root / "slow", world.shared / "edited"
    real_git = (project.root / "bin/git").resolve()
    (project.root / "bin/git").unlink()
    waits = f'case " $* " in *" restore "*) if [ -e {slow} ]; then sleep 21; fi;; esac'
    executable(project.root / "bin/git", f'{waits}; exec {real_git} "$@"')
    check = f"[ -e {edited} ] || {{ echo edit >> app.txt; touch {edited}; sleep 100; }}"
    project.settings(checks=[check], evidence=IN_WORKTREE)
    world.agent.does(qa=PASS)

    await world.enqueue()
    async with world.running():
        while not edited.exists():
            await trio.sleep(0.05)
        slow.touch()
    slow.unlink()

    assert (world.worktree / "app.txt").read_text() == "one\n"
    assert (await world.finish()).status == READY
