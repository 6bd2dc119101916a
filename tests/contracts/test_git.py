"""What the engine relies on in a `Branch`. The real git and the simulation's both have to do it."""

from collections import defaultdict

import pytest
import trio

from sequantd.errors import HookFailed, StepError
from sequantd.git.branch import Branch
from sequantd.git.clean_checkout import SetupRecord, Version
from sequantd.git.command import Git
from sequantd.git.rebase import Conflict
from sequantd.model import events as ev
from sequantd.model.issue import Target
from sequantd.process.environment import Environment
from sequantd.process.runner import LAUNCHER
from tests.simulation import fake_git
from tests.simulation.sim import Sim
from tests.support.repos import write_files
from tests.support.streams import enqueued

NAME = "feature/1-a"


class RealGit:
    def __init__(self, project):
        self.project = project
        target = Target(str(project.checkout), str(project.checkout / ".git"), NAME, "origin", "origin")
        git = Git(project.environ, project.root / "ssh-agent", token=None).within(target, Environment())
        self.branch = Branch(git, project.root / "worktrees/1", target, enqueued().options, issue=1)

    def write(self, name):
        write_files(self.branch.worktree.path, {name: "ours\n"})

    def move_base(self, conflicting=False):
        self.project.push({"app.txt" if conflicting else "other.txt": "theirs\n"})

    def someone_pushes(self):
        self.project.push({"theirs.txt": "x"}, branch=NAME)

    def reject_commits(self):
        self.project.hook("pre-commit", "exit 1")


class FakeGit:
    def __init__(self, directory):
        self.sim = Sim(directory / "events.db", seed=0)
        self.sim.alive, self.sim.intents = True, defaultdict(lambda: ev.UpdateRequested)
        self.sim.begin = fake_git.returns()  # there is no log, and so no intent to check
        self.repo, self.branch = self.sim.repo, fake_git.Branch(self.sim, NAME, 1)

    def write(self, name):
        self.repo.worktrees[1].dirty.add(name)

    def move_base(self, conflicting=False):
        self.repo.remote["main"] = self.repo.add(frozenset())
        if conflicting:
            self.repo.conflicting.add(1)

    def someone_pushes(self):
        self.repo.push(NAME)

    def reject_commits(self):
        self.sim.hook_refuses[1] = 99


@pytest.fixture(params=["real", "fake"])
def git(request, tmp_path):
    if request.param == "real":
        return RealGit(request.getfixturevalue("project"))
    return FakeGit(tmp_path)


async def latest_base(git):
    fetched = await git.branch.fetch(None)
    assert fetched.base_branch == "main"
    return fetched.base


async def commit(git, base, name="app.txt"):
    git.write(name)
    head = await git.branch.worktree.head()
    staged = await git.branch.stage(head=head, since=head, base=base, rejected_tree=None)
    return await git.branch.commit(staged, "A change\n")


async def one_commit(git):
    base = await latest_base(git)
    assert await git.branch.ensure_worktree(base)
    return base, await commit(git, base)


async def push(git, head, remote_tip, force=False):
    await git.branch.push_remote.push(git.branch.worktree.path, head, NAME, remote_tip, force=force)


async def test_the_paths_of_a_commit_are_its_files_and_links_at_any_depth(project):
    git = RealGit(project)
    before = await git.branch.history.paths(await latest_base(git))
    (project.colleague / "link").symlink_to("a")
    project.git("add", "link", cwd=project.colleague)
    project.push({"a/b/é.md": "x", "a/c": "x"})

    after = await git.branch.history.paths(await latest_base(git))

    assert sorted(after) == sorted([*before, "a/b/é.md", "a/c", "link"])


async def test_a_commit_moves_the_branch_which_outlasts_its_worktree(git):
    branch = git.branch
    base, head = await one_commit(git)
    assert (await branch.worktree.status()).is_clean_at(head)
    assert (await branch.tip(head, base)).files == 1
    assert (await branch.history.contains(head, base), await branch.history.contains(base, head)) == (True, False)
    assert not await branch.ensure_worktree(base)

    await branch.backup.remove(with_branch=False)
    assert (branch.worktree.exists(), await branch.local_tip(NAME)) == (False, head)
    assert await branch.ensure_worktree(base)
    assert await branch.worktree.head() == head


async def test_the_clean_checkout_remembers_its_setup_until_it_is_made_again_or_removed(git):
    checkout = git.branch.clean_checkout
    base, head = await one_commit(git)
    assert checkout.recorded_setup() is None
    await checkout.create(base, base)
    await checkout.record_setup(base, "settings")
    await checkout.switch(Version(head), base, keep=())
    assert checkout.recorded_setup() == SetupRecord(base, "settings", outputs=())

    await checkout.create(head, base)
    assert checkout.recorded_setup() is None
    await checkout.record_setup(head, "settings")
    await checkout.remove()
    assert checkout.recorded_setup() is None
    await checkout.remove()
    assert await git.branch.worktree.head() == head


async def test_a_rejected_commit_leaves_the_change_uncommitted(git):
    base, head = await one_commit(git)
    git.reject_commits()
    with pytest.raises(HookFailed):
        await commit(git, base, "more.txt")
    status = await git.branch.worktree.status()
    assert (status.head, status.dirty) == (head, True)


async def test_a_rebase_replaces_the_commits_and_can_be_undone(git):
    branch, history = git.branch, git.branch.history
    base, head = await one_commit(git)
    git.move_base()
    latest = await latest_base(git)
    assert await history.merge_base(head, latest) == base

    rebased = await branch.rebaser.rebase(base, latest, "main")
    assert (await history.contains(rebased, latest), await history.contains(rebased, head)) == (True, False)
    assert not await history.has_merges(rebased, latest)
    await branch.rebaser.undo(head)
    assert await branch.worktree.head() == head


async def test_a_conflict_is_aborted_or_left_for_the_next_commit(git):
    branch = git.branch
    base, head = await one_commit(git)
    git.move_base(conflicting=True)
    latest = await latest_base(git)
    with pytest.raises(Conflict):
        await branch.rebaser.rebase(base, latest, "main")
    with pytest.raises(Conflict):
        await branch.rebaser.merge(latest, "main")
    assert (await branch.worktree.head(), branch.worktree.operation()) == (head, None)

    with pytest.raises(Conflict) as raised:
        await branch.rebaser.merge(latest, "main", leave_conflicts=True)
    assert (raised.value.paths, branch.worktree.operation()) == (["app.txt"], "merge")
    branch.rebaser.mark_finished()
    assert await branch.rebaser.abandon() is None

    merged = await commit(git, latest)
    assert await branch.history.contains(merged, head)
    assert await branch.history.contains(merged, latest)
    assert await branch.history.has_merges(merged, latest)


async def test_a_merge_that_was_not_marked_as_finished_is_abandoned(git):
    _, head = await one_commit(git)
    git.move_base(conflicting=True)
    with pytest.raises(Conflict):
        await git.branch.rebaser.merge(await latest_base(git), "main", leave_conflicts=True)
    assert (await git.branch.rebaser.abandon(), git.branch.worktree.operation()) == (head, None)


async def test_a_forced_push_replaces_only_the_commit_that_it_names(git):
    remote = git.branch.push_remote
    base, head = await one_commit(git)
    assert await remote.fetch_if_present(NAME) is None
    await push(git, head, None)
    git.move_base()
    rebased = await git.branch.rebaser.rebase(base, await latest_base(git), "main")
    with pytest.raises(StepError):
        await push(git, rebased, head)
    await push(git, rebased, head, force=True)
    assert await remote.tip(NAME) == rebased

    git.someone_pushes()
    with pytest.raises(StepError):
        await push(git, rebased, rebased, force=True)
    theirs = await remote.fetch_if_present(NAME)
    assert await git.branch.rebaser.merge(theirs, "theirs") == theirs != rebased


async def test_the_simulation_notices_a_push_that_is_forced_over_a_persons(tmp_path):
    git = FakeGit(tmp_path)
    remote = git.branch.push_remote
    ours = git.repo.add({"ours.txt"}, issue=1)
    await remote.push(None, ours, NAME, None)
    git.someone_pushes()

    with pytest.raises(AssertionError, match="forced over a person's push"):
        await remote.push(None, ours, NAME, await remote.tip(NAME), force=True)


async def test_one_fetch_brings_the_base_and_the_pushed_branches_that_exist(git):
    base, head = await one_commit(git)
    await push(git, head, None)
    git.someone_pushes()

    fetched = await git.branch.fetch("main", [NAME, "feature/2-b"])
    assert (fetched.base, list(fetched.pushed)) == (base, [NAME])
    assert fetched.pushed[NAME] != head
    assert await git.branch.history.contains(fetched.pushed[NAME], head)


async def test_the_index_differs_from_a_commit_once_a_change_is_staged(git):
    base, head = await one_commit(git)
    worktree = git.branch.worktree
    assert (await worktree.index_differs_from(base), await worktree.index_differs_from(head)) == (True, False)
    git.write("more.txt")
    await git.branch.stage(head=head, since=head, base=base, rejected_tree=None)
    assert await worktree.index_differs_from(head)


@pytest.mark.parametrize(("clone_options", "launched"), [((), False), (("--filter=blob:none",), True)])
async def test_reading_a_file_needs_the_launcher_only_where_it_may_fetch(project, monkeypatch, clone_options, launched):
    clone = project.root / "another-clone"
    project.git("config", "uploadpack.allowFilter", "true", cwd=project.remote)
    project.git("clone", "-q", "--no-checkout", *clone_options, f"file://{project.remote}", str(clone))
    target = Target(str(clone), str(clone / ".git"), NAME, "origin", "origin")
    git = Git(project.environ, project.root / "ssh-agent", token=None).within(target, Environment())
    programs = []
    run_process = trio.run_process

    async def recording(command, **options):
        programs.append(command[0])
        return await run_process(command, **options)

    monkeypatch.setattr(trio, "run_process", recording)
    assert await git.output(clone, "cat-file", "blob", "HEAD:app.txt")
    assert programs == [LAUNCHER[0] if launched else "git"]
