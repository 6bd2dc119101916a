"""git works in the sandbox, on a private git directory."""

import shutil
from pathlib import Path

import pytest
import trio

from sequantd import protocol as p
from sequantd.engine.context import Context
from sequantd.errors import StepError, TransientError
from sequantd.git.agent_git import START
from sequantd.git.private_snapshot import LIST, GitSnapshot
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport
from tests.support.repos import write_files
from tests.support.tools import lend_new_git
from tests.support.world import BRANCH, PASS, first, hangs, writes

READY = "ready_for_merge"
FEATURE = writes({"feature.txt": "new\n"})


@pytest.fixture
def new_git(world):
    lend_new_git(world.project.environ)
    world.boot(PATH=world.project.environ["PATH"])


async def test_stash_hides_the_change_and_pop_brings_it_back_without_the_users_stash(world):
    project = world.project
    write_files(project.checkout, {"app.txt": "the user's"})
    project.git("stash")
    script = """
        test -z "$(git stash list)"
        echo two > app.txt; echo new > feature.txt
        git stash -u
        grep -x one app.txt; test ! -e feature.txt
        git stash pop
    """
    world.agent.does(exec=world.runs(script))

    assert (await world.run()).status == READY
    assert project.git("diff", "--name-only", "origin/main", BRANCH).split() == ["app.txt", "feature.txt"]
    assert project.git("show", "stash:app.txt") == "the user's"


async def test_the_record_of_what_an_agent_starts_with_is_what_git_shows_in_its_sandbox(world):
    world.project.git("branch", "größer")
    world.project.git("symbolic-ref", "refs/heads/alias", "refs/heads/main")
    snapshots = []

    async def compares(job):
        recorded = job.environment.sandbox.git.own_dir / START
        shown = await world.shell(job, LIST)
        snapshots.append((GitSnapshot.parse(recorded.read_bytes()), GitSnapshot.parse(shown.encode())))

    async def leaves_a_mess(job):
        await compares(job)
        script = """
            for name in first "second ✓"; do echo "$name" > app.txt; git stash push -qm "$name"; done
            git switch -q --detach; git commit -q --allow-empty -m Theirs; theirs=$(git rev-parse HEAD)
            git switch -q --detach HEAD~; git merge -q --no-ff --no-commit "$theirs"
            echo new > feature.txt; git add feature.txt
        """
        await world.shell(job, script)
        raise TransientError("api_error", "Overloaded")

    async def gives_up(job):
        await compares(job)
        raise StepError("api_error", "No such model")

    world.agent.does(exec=[leaves_a_mess, gives_up])
    await world.run()

    [(recorded_first, shown_first), (recorded_second, shown_second)] = snapshots
    assert (recorded_first, recorded_second) == (shown_first, shown_second)
    assert shown_first.current_branch == f"refs/heads/{BRANCH}"
    assert {"refs/heads/alias", "refs/heads/größer"} <= shown_first.branches.keys()
    assert (shown_second.current_branch, len(shown_second.stash)) == (None, 2)
    assert shown_second.merging
    assert b"feature.txt" in shown_second.index


@pytest.mark.parametrize(("branch_line", "branch"), [(b"on refs/heads/work\n", "refs/heads/work"), (b"", None)])
def test_a_record_that_leaves_out_its_empty_lines_is_read_too(branch_line, branch):
    commit = "a" * 40
    record = b"head %b\n%bbranch %b refs/heads/work\n\0index" % (commit.encode(), branch_line, commit.encode())
    assert GitSnapshot.parse(record) == GitSnapshot(commit, branch, None, {"refs/heads/work": commit}, [], b"index")


async def test_a_git_that_does_not_work_in_the_sandbox_is_named_and_a_retry_keeps_the_work(world, tmp_path):
    # It fails wherever it cannot see a file that is outside the sandbox.
    outside = tmp_path / "outside"
    outside.touch()
    git = tmp_path / "tools/git"
    git.parent.mkdir()
    runs_git = f'exec {shutil.which("git")} "$@"'
    git.write_text(f"#!/bin/sh\ntest -e {outside} || {{ echo no licence >&2; exit 1; }}\n{runs_git}\n")
    git.chmod(0o755)
    world.boot(PATH=f"{git.parent}:{world.project.environ['PATH']}")

    error = (await world.run()).error
    assert (error.category, error.message) == ("environment", "git does not work in the sandbox: no licence")
    assert "sequantctl doctor" in error.remedy

    git.write_text(f"#!/bin/sh\n{runs_git}\n")
    assert (await world.retry()).status == READY
    assert world.project.git("show", f"{BRANCH}:feature.txt") == "new"
    assert not world.events(ev.WorkKept)


async def test_a_check_and_a_reviewer_can_use_git_and_change_nothing_by_it(world):
    script = "echo x >> app.txt; git stash -q; git tag mine; git switch -qc mine; git commit -q --allow-empty -m Mine"
    world.project.settings(checks=[f"set -e; {script}"])
    world.agent.does(qa=world.runs(script, PASS))

    assert (await world.run()).status == READY
    assert world.project.subjects(BRANCH) == ["Add the feature", "Start"]
    assert "mine" not in world.project.git("for-each-ref")


async def test_the_users_gc_during_exec_makes_no_difference(world):
    async def collected_meanwhile(job):
        script = (
            "touch started; until test -f collected; do sleep 0.05; done; rm started collected; git log --format=%s"
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(collect, job.worktree)
            assert await world.shell(job, script) == "Start\n"
        return FEATURE(job)

    async def collect(worktree):
        while not (worktree / "started").exists():
            await trio.sleep(0.05)
        world.project.git("gc", "-q", "--prune=now")
        (worktree / "collected").touch()

    world.agent.does(exec=collected_meanwhile)
    assert (await world.run()).status == READY


async def test_a_reftable_clone_makes_no_difference(world, new_git):
    project = world.project
    project.clone_again("--ref-format=reftable")
    project.git("tag", "v1")
    project.settings(checks=["git describe --tags"])
    project.hook("pre-commit", "git log -1")
    script = """
        test "$(git log --format=%s)" = Start
        test "$(git symbolic-ref refs/remotes/origin/HEAD)" = refs/remotes/origin/main
        echo two > app.txt; git stash -q; git stash pop -q; git commit -qam Two
    """
    world.agent.does(exec=world.runs(script, FEATURE))

    assert (await world.run()).status == READY
    assert project.subjects(BRANCH) == ["Add the feature", "Two", "Start"]


@pytest.mark.sweep
@pytest.mark.parametrize("leaves", ["git stash -q", "git switch -qc try; git commit -qam Try; git switch -q -"])
async def test_what_the_agent_leaves_in_its_stash_or_on_a_branch_is_kept(world, leaves):
    world.agent.does(exec=world.runs(f"echo idea > app.txt; {leaves}", FEATURE))
    view = await world.run()

    assert (view.status, world.project.git("show", f"{view.backups[0]}:app.txt")) == (READY, "idea")
    assert (world.project.git("stash", "list"), world.project.git("branch", "--list", "try")) == ("", "")


@pytest.mark.sweep
@pytest.mark.parametrize("killed", [False, True])
async def test_a_resumed_agent_finds_its_stash_its_index_and_its_commits(world, monkeypatch, killed):
    world.project.push({".gitignore": "*.log\n"})
    before = """
        echo x > own.txt; git add own.txt; git commit -qm Own
        echo two > app.txt; git stash -q
        echo x > kept.log; git add -f kept.log
    """
    reached = trio.Event()
    world.agent.does(exec=[world.runs(before, first(lambda job: reached.set(), hangs)), world.runs("git stash pop -q")])
    await world.enqueue()
    with monkeypatch.context() as patched:
        async with world.running():
            await reached.wait()
            if killed:  # then the daemon does nothing more in the worktree
                patched.setattr(Context, "leave_worktree", lambda ctx: trio.lowlevel.cancel_shielded_checkpoint())

    assert (await world.finish()).status == READY
    assert world.project.subjects(BRANCH)[:2] == ["Add the feature", "Own"]
    changed = world.project.git("diff", "--name-only", "origin/main", BRANCH)
    assert changed.split() == ["app.txt", "kept.log", "own.txt"]


async def test_a_person_who_takes_over_sees_the_agents_index_and_commits(world):
    reached = trio.Event()
    script = "echo x > own.txt; git add own.txt; git commit -qm Own; git rm -q --cached app.txt"
    world.agent.does(exec=world.runs(script, first(lambda job: reached.set(), hangs)))
    await world.enqueue()
    async with world.running():
        await reached.wait()
        await world.ask(p.TakeRequest, "1")

    assert world.project.git("log", "-1", "--format=%s", cwd=world.worktree) == "Own"
    assert world.project.git("status", "--short", cwd=world.worktree) == "D  app.txt\n?? app.txt"


async def test_an_agent_that_wrecks_its_git_directory_loses_no_file(world):
    wrecks = 'echo junk > "$(git rev-parse --git-dir)/index"'
    world.agent.does(exec=world.runs(wrecks, FEATURE))
    view = await world.run()

    assert (view.status, "feature.txt" in world.project.files(BRANCH)) == (READY, True)
    assert Path(view.backups[0], "agent/config").exists()


async def test_an_unfinished_rebase_is_undone_and_kept(world):
    script = """
        for name in a b; do echo $name > $name.txt; git add $name.txt; git commit -qm $name; done
        git -c sequence.editor="sed -i 1s/pick/edit/" rebase -qi HEAD~2
        echo amended > a.txt
    """
    world.agent.does(exec=world.runs(script))
    view = await world.run()

    assert (view.status, world.project.subjects(BRANCH)) == (READY, ["b", "a", "Start"])
    assert world.project.git("show", f"{view.backups[0]}:a.txt") == "amended"


async def test_untracked_files_that_a_reviewer_leaves_in_its_stash_come_back(world):
    world.project.settings(setup=["echo made > generated.txt"])
    world.agent.does(qa=world.runs("git stash -qu; test ! -e generated.txt", PASS))

    assert (await world.run()).status == READY
    assert (world.worktree / "generated.txt").read_text() == "made\n"


async def test_what_the_agent_pulls_in_the_sandbox_is_not_its_change(world):
    project = world.project
    world.user_settings(sandbox={"read": [str(project.remote)]})
    pulls = world.runs("git pull -q --rebase origin main", FEATURE)
    world.agent.does(exec=first(lambda job: project.push({"upstream.txt": "x"}, "Fixes #7"), pulls))

    assert (await world.run()).status == READY
    assert project.subjects(BRANCH) == ["Add the feature", "Fixes #7", "Start"]
    assert "upstream.txt" not in world.agent.prompts("qa")[0]


async def test_loop_can_reword_a_commit_for_pre_push(world):
    world.project.hook("pre-push", "git log -1 --format=%s | grep ^feat:")
    world.agent.does(loop=world.runs("git commit -q --amend -m 'feat: add it'", ChangeReport("Reworded.")))

    assert ((await world.run()).status, world.project.subjects(BRANCH)) == (READY, ["feat: add it", "Start"])


@pytest.mark.sweep
@pytest.mark.parametrize("scope", ["--local", "--global"])
async def test_hooks_in_gits_config_run_in_the_sandbox_and_only_there(world, new_git, scope):
    project, proof = world.project, world.project.root / "escaped"
    project.push({"lint.sh": "true\n"})
    events = ("pre-commit", "commit-msg", "pre-push", "post-index-change", "reference-transaction", "pre-rebase")
    for event in events:
        project.git("config", scope, f"hook.on={event}.command", f"test ! -f lint.sh || sh lint.sh {event}")
        project.git("config", scope, f"hook.on={event}.event", event)
    edited = f"touch {proof} 2>/dev/null; echo $1 >> ran.log\n"
    moves = first(lambda job: project.push({"other.txt": "x"}), PASS)
    world.agent.does(exec=writes({"lint.sh": edited, ".gitignore": "ran.log\n"}), qa=moves)

    assert (await world.run()).status == READY
    assert not proof.exists()
    assert {"pre-commit", "commit-msg", "pre-push"} <= set((world.worktree / "ran.log").read_text().split())


@pytest.mark.parametrize("event", ["pre-commit", "pre-push"])
@pytest.mark.sweep
async def test_a_rejection_by_a_hook_in_gits_config_goes_to_loop(world, new_git, either_way, event):
    world.project.git("config", "hook.lint.command", "sh -c 'test -f fix.txt || { echo fix.txt is missing; false; }'")
    world.project.git("config", "hook.lint.event", event)
    world.agent.does(loop=writes({"fix.txt": "x"}))

    assert (await world.run()).status == READY
    assert "fix.txt is missing" in world.agent.prompts("loop")[0]


@pytest.mark.soak
async def test_git_in_the_sandbox_has_included_settings_and_knows_that_the_checkout_is_sparse(world):
    project, home = world.project, world.project.root / "home"
    project.push({"web/page.txt": "x", "api/server.txt": "x"})
    project.git("pull", "-q")
    project.git("sparse-checkout", "set", "--sparse-index", "web")
    write_files(home, {"work.inc": "[user]\nemail = me@work.example\n", "branch.inc": "[core]\nabbrev = 17\n"})
    project.git("config", "--global", f"includeIf.gitdir:{project.checkout}/.path", "~/work.inc")
    project.git("config", "includeIf.onbranch:feature/**.path", home / "branch.inc")
    script = f"""for key in user.email core.abbrev index.sparse; do git config $key; done > {world.shared}/seen
    git sparse-checkout list >> {world.shared}/seen
    git reset -q --hard; test ! -e api; echo y > web/page.txt; git commit -qam 'Edit the page'"""
    world.agent.does(exec=world.runs(script))

    assert (await world.run()).status == READY
    assert (world.shared / "seen").read_text().split() == ["me@work.example", "17", "true", "web"]
    assert "api/server.txt" in project.files(BRANCH)
