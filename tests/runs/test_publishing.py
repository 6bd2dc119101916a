"""Rebasing, pushing and the pull request, while other people and GitHub do what they do."""

import pytest

from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport
from tests.support.github import Fault
from tests.support.repos import executable
from tests.support.world import BRANCH, PASS, first, ref, writes


def during_the_first_review(world, effect):
    world.agent.does(qa=[first(lambda _: effect(), PASS), PASS])


async def test_when_the_base_moved_the_checks_run_again_on_the_rebased_commit(world):
    world.project.settings(checks=["true"])
    during_the_first_review(world, lambda: world.project.push({"other.txt": "x"}, "Meanwhile"))

    assert (await world.run()).status == "ready_for_merge"
    assert world.project.subjects(BRANCH) == ["Add the feature", "Meanwhile", "Start"]
    before, after = (event.commit for event in world.events(ev.ChecksCompleted) if not event.on_base)
    assert before != after == world.project.tip(BRANCH)
    assert world.agent.phases == ["spec", "exec", "qa"]


async def test_a_rebase_that_breaks_the_checks_goes_to_loop_and_qa(world):
    world.project.settings(checks=["! test -f feature.txt -a -f other.txt -a ! -f glue.txt"])
    world.agent.does(loop=writes({"glue.txt": "x"}))
    during_the_first_review(world, lambda: world.project.push({"other.txt": "x"}))

    assert (await world.run()).status == "ready_for_merge"
    assert world.agent.phases == ["spec", "exec", "qa", "loop", "qa"]


async def test_a_base_that_turns_red_meanwhile_is_shown_to_qa(world):
    world.project.settings(checks=["test ! -f broken.txt"])
    during_the_first_review(world, lambda: world.project.push({"broken.txt": "x"}))

    assert (await world.run()).status == "awaiting_verification"
    assert ["<output-on-base>\n" in prompt for prompt in world.agent.prompts("qa")] == [False, True]


async def test_setup_runs_again_when_a_rebase_brings_a_new_lockfile(world):
    world.project.settings(setup=["true"])
    during_the_first_review(world, lambda: world.project.push({"web/yarn.lock": "x"}))
    await world.run()

    assert len(world.events(ev.SetupCompleted)) == 2


async def test_no_rebase_leaves_the_branch_where_it_is(world):
    during_the_first_review(world, lambda: world.project.push({"other.txt": "x"}))
    await world.run(rebase=False)

    assert world.project.subjects(BRANCH) == ["Add the feature", "Start"]


async def test_no_pr_pushes_nothing_until_a_retry_asks_for_one(world):
    view = await world.run(pr=False)
    assert (view.status, view.pr, world.project.tip(BRANCH)) == ("ready_for_merge", None, None)

    assert (await world.retry(pr=True)).pr.number == 100
    assert world.agent.phases == ["spec", "exec", "qa"]


async def test_a_conflict_is_aborted_cleanly_and_a_merge_by_hand_survives(world):
    world.agent.does(exec=writes({"app.txt": "ours\n"}), merger=ChangeReport("Only you can choose."))
    during_the_first_review(world, lambda: world.project.push({"app.txt": "theirs\n"}))
    view = await world.run()

    assert (view.status, view.error.category, world.github.pulls) == ("blocked", "conflict", [])
    assert "in app.txt. It said: Only you can choose." in view.error.message
    assert world.project.git("status", "--porcelain", "--branch", cwd=world.worktree) == f"## {BRANCH}"
    assert (world.worktree / "app.txt").read_text() == "ours\n"

    world.project.git("merge", "-q", "-Xours", "-m", "Resolved", "origin/main", cwd=world.worktree)
    world.project.push({"later.txt": "x"})
    assert (await world.retry()).status == "ready_for_merge"
    assert "Resolved" in world.project.subjects(BRANCH)


async def test_a_change_that_the_base_meanwhile_made_itself_is_not_published(world):
    during_the_first_review(world, lambda: world.project.push({"feature.txt": "new\n"}))
    view = await world.run()

    assert (view.status, view.error.category, world.github.pulls) == ("failed", "no_changes", [])


async def test_force_updates_the_same_branch_and_pull_request_over_our_own_push(world):
    await world.run()
    world.github.pulls[0]["body"] += "\n\nA note of mine."
    world.github.add_issue(1, title="A new title")
    world.project.push({"other.txt": "x"}, "Meanwhile")
    world.agent.does(exec=writes({"more.txt": "x"}, "Add more"))

    assert (await world.run(force=True)).status == "ready_for_merge"
    assert world.project.subjects(BRANCH) == ["Add more", "Add the feature", "Meanwhile", "Start"]
    (pull,) = world.github.pulls
    assert (pull["body"].count("Fixes #1"), pull["body"].endswith("A note of mine.")) == (1, True)
    assert len(world.github.bodies(1)) == 2


async def test_a_pull_request_that_already_exists_receives_the_new_commits(world):
    theirs = world.project.push({"begun.txt": "x"}, "Begin", branch=BRANCH)
    world.github.add_pull(BRANCH, base="main", title="Mine", body="My own words.")
    world.project.push({"other.txt": "x"})
    view = await world.run()

    assert (view.status, view.pr.number, len(world.github.pulls)) == ("ready_for_merge", 100, 1)
    assert {"begun.txt", "feature.txt", "other.txt"} <= world.project.files(BRANCH)
    assert world.project.git("merge-base", theirs, BRANCH) == theirs
    assert world.github.pulls[0]["body"].startswith("My own words.\n\n")


async def test_commits_that_someone_pushes_meanwhile_are_merged_and_reviewed(world):
    during_the_first_review(world, lambda: world.project.push({"theirs.txt": "x"}, "Theirs", branch=BRANCH))

    assert (await world.run()).status == "ready_for_merge"
    assert {"Theirs", "Add the feature"} <= set(world.project.subjects(BRANCH))
    assert ["theirs.txt" in prompt for prompt in world.agent.prompts("qa")] == [False, True]


async def test_a_push_after_our_last_look_is_never_overwritten(world):
    world.without_sandbox()  # a check plays the colleague, and needs their clone
    await world.run()
    world.project.push({"other.txt": "x"})
    git = f"git -C {world.project.colleague}"
    sneak = f"{git} fetch -q && {git} checkout -q origin/{BRANCH} && {git} commit -q --allow-empty -m Late"
    world.project.settings(checks=[f"test ! -f other.txt || ({sneak} && {git} push -q origin HEAD:{BRANCH})"])
    view = await world.retry()

    assert (view.status, view.error.category) == ("blocked", "conflict")
    assert world.project.subjects(BRANCH)[0] == "Late"


async def test_a_refused_push_is_never_success_and_a_retry_pays_for_no_phase(world):
    hook = world.project.remote / "hooks/pre-receive"
    executable(hook, "echo protected; exit 1")
    view = await world.run()

    assert (view.status, view.error.category) == ("failed", "pr_creation")
    hook.unlink()
    assert (await world.retry()).status == "ready_for_merge"
    assert world.agent.phases == ["spec", "exec", "qa"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    "fault",
    [
        Fault("POST", "/pulls$", 502, after_doing_it=True),
        Fault("POST", "/pulls$", 503, times=3),
        Fault("POST", "/pulls$", 404, "Not Found", times=2),
    ],
    ids=["created despite a 502", "down", "hidden"],
)
async def test_an_outage_is_waited_out_and_gives_one_pull_request(world, fault):
    outages = fault.times
    world.github.faults.append(fault)

    assert (await world.run()).status == "ready_for_merge"
    assert (len(world.github.pulls), len(world.events(ev.WaitStarted))) == (1, outages)
    assert world.agent.phases == ["spec", "exec", "qa"]


async def test_a_rate_limit_is_a_wait_that_frees_the_slot_and_survives_a_restart(world):
    world.github.add_issue(2)
    world.github.faults.append(Fault("POST", "/pulls$", 403, "secondary rate limit", {"Retry-After": "3600"}))
    await world.enqueue(1)
    await world.enqueue(2, pr=False)
    async with world.running(concurrency=1):
        await world.log.until(ref(2), lambda state: not state.live)
    async with world.running():
        view = world.view(1)

    assert (view.status, view.wait.reason, world.view(2).status) == ("waiting", "forge", "ready_for_merge")
    assert 3600 <= (view.wait.until - view.started).total_seconds() < 3720
    assert [entry.wait.until for entry in world.log.queue()] == [view.wait.until]


async def test_a_commit_made_by_hand_after_the_review_is_not_published_as_reviewed(world):
    world.project.settings(checks=["true"])
    await world.enqueue()
    async with world.running():
        await world.log.next_append(lambda record: isinstance(record.event, ev.QaVerdict))
    mine = world.project.commit(world.worktree, {"mine.txt": "x"}, "Mine")
    view = await world.finish()

    assert (view.status, world.project.tip(BRANCH), world.project.git("rev-parse", BRANCH)) == ("blocked", None, mine)


async def test_comments_that_cannot_be_posted_fail_nothing_and_are_tried_again(world):
    world.github.faults.append(Fault("POST", "/comments$", 502, after_doing_it=True))
    world.github.faults.append(Fault("POST", "/comments$", 403, "Locked"))

    assert (await world.run()).status == "ready_for_merge"
    assert (len(world.events(ev.CommentFailed)), len(world.github.bodies(1))) == (2, 2)


async def test_comments_can_be_turned_off(world):
    world.project.settings(github={"comments": False})
    await world.run()

    assert world.github.writes() == [("POST", "/repos/acme/widgets/pulls")]


@pytest.mark.parametrize(
    ("ssh_says", "outcome"),
    [
        ("git@github.com: Permission denied (publickey).", "the ssh key was refused"),
        ("Host key verification failed.", "ssh does not know or trust the host's key"),
        ("ssh: Could not resolve hostname github.com: Temporary failure in name resolution", None),
        ("kex_exchange_identification: Connection reset by peer", None),
    ],
)
async def test_a_refused_key_is_auth_by_name_and_an_unreachable_remote_is_a_wait(world, ssh_says, outcome):
    ssh = world.project.root / "bin/ssh"
    executable(ssh, f"echo '{ssh_says}' >&2; exit 255")
    for setting in (("protocol.ssh.allow", "always"), ("core.sshCommand", ssh)):
        world.project.git("config", *setting)
    world.project.git("remote", "set-url", "origin", "git@github.com:acme/widgets.git")
    await world.enqueue()
    async with world.running():
        await world.log.until(ref(1), lambda state: state.status in ("waiting", "blocked"))
        view = world.view()

    if outcome:
        assert (view.error.category, outcome in view.error.message) == ("auth", True)
    else:
        assert world.events(ev.WaitStarted)[0].reason == "forge"


async def test_git_running_out_of_room_is_a_wait(world):
    once, git = world.project.root / "once", world.project.root / "bin/git"
    full = f"test -f {once} || {{ touch {once}; echo 'fatal: write error: No space left on device' >&2; exit 128; }}"
    real = git.resolve()
    git.unlink()
    executable(git, f'case "$*" in *" commit -"*) {full} ;; esac; exec {real} "$@"')

    assert (await world.run()).status == "ready_for_merge"
    assert [event.reason for event in world.events(ev.WaitStarted)] == ["disk"]


async def test_a_hook_that_speaks_of_a_full_disk_has_merely_failed(world):
    executable(world.project.checkout / ".git/hooks/pre-commit", "echo 'FAILED: No space left on device'; exit 1")
    assert (await world.run(quality_loop=False)).error.category == "hook_failure"
