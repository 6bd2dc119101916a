"""git in memory. It outlives every crash, and keeps its own account of what happened.

Each class stands for the one of the same name in `sequantd.git`. None of them sees the workflow's state, so the
simulation runs the engine's real steps and the real branch policy.
"""

import itertools
from collections import defaultdict
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import trio

from sequantd.errors import HookFailed, Outage, StepError
from sequantd.git.branch import Fetched, FileChange
from sequantd.git.change import Change
from sequantd.git.clean_checkout import SetupRecord, Version
from sequantd.git.rebase import Conflict
from sequantd.git.staging import Staged
from sequantd.git.status import WorktreeStatus
from sequantd.model import events as ev
from sequantd.model.artifacts import Artifact
from sequantd.model.results import Tip
from tests.support.world import ref

# What the log has last said when something is done in the clean checkout. An experiment may restart its services.
IN_CLEAN_CHECKOUT = (ev.ChecksStarted, ev.TestsOnBaseStarted, ev.ExperimentStarted, ev.ServiceReady, ev.ServicesStopped)
CLEAN = Path("clean")


def number_of(branch):
    return int(branch.partition("/")[2].partition("-")[0])


@dataclass
class WorktreeState:
    head: str
    dirty: set = field(default_factory=set)
    merging: str | None = None  # the commit of a merge that was left in conflict
    merge_start: str | None = None  # where that began, until it is marked as finished


@dataclass
class CleanState:
    version: Version
    setup: SetupRecord | None = None


class Repository:
    """A graph of commits. A commit's content is the set of files that its issue has added."""

    def __init__(self):
        self.commits, self.parents, self.issues = {}, {}, {}  # each by commit
        self.names = (f"{n:040x}" for n in itertools.count(1))
        self.remote = {"main": self.add(frozenset(), parents=())}
        self.fetched = {}  # the tracking refs
        self.worktrees, self.branches = {}, {}  # by issue; the second holds the heads of those without a worktree
        self.clean_checkouts = {}  # by issue
        self.backups = defaultdict(set)
        self.written = defaultdict(set)  # every file that an agent ever wrote, by issue
        self.conflicting, self.theirs = set(), set()  # issues; and the commits that people pushed

    def add(self, files, parents=None, issue=None):
        """A new commit, by default on top of main."""
        name = next(self.names)
        self.parents[name] = (self.remote["main"],) if parents is None else tuple(parents)
        self.commits[name], self.issues[name] = frozenset(files), issue
        return name

    def ancestors(self, commit):
        found, unseen = set(), [commit]
        while unseen:
            if (each := unseen.pop()) not in found:
                found.add(each)
                unseen += self.parents[each]
        return found

    def content(self, commit, number):
        return self.commits[commit] if self.issues[commit] == number else frozenset()

    def files(self, number):
        worktree = self.worktrees[number]
        return self.content(worktree.head, number) | worktree.dirty

    def kept(self, number):
        return self.backups[number] | (self.files(number) if number in self.worktrees else set())

    # What the forge and other people do to the remote

    def tip(self, branch):
        return self.remote.get(branch)

    def tips(self):
        return self.remote

    def merge(self, commit, base, how):
        tip = self.remote[base]
        self.remote[base] = self.add(self.commits[tip], [tip], self.issues[tip])

    def keep_pull(self, number, commit):
        branch = next(name for name, tip in self.remote.items() if tip == commit)
        self.backups[number_of(branch)] |= self.commits[commit]

    def delete(self, branch):
        del self.remote[branch]

    def push(self, branch):
        tip = self.remote[branch]
        self.remote[branch] = self.add(self.commits[tip] | {f"theirs-{len(self.theirs)}"}, [tip], number_of(branch))
        self.theirs.add(self.remote[branch])


def returns(value=None):
    """A stand-in for a coroutine function about something that the simulation does not have, such as submodules."""

    async def stand_in(*args, **more):
        return value

    return stand_in


class Part:
    """What the parts of one issue's `Branch` have in common."""

    def __init__(self, sim, number):
        self.sim, self.repo, self.number = sim, sim.repo, number

    @property
    def state(self):
        return self.repo.worktrees[self.number]

    def add(self, files, *parents):
        self.state.head = self.repo.add(files, parents, self.number)
        return self.state.head

    @asynccontextmanager
    async def effect(self, *intents, seconds=0):
        """A change that needs one of these events in the log before it, and after which the daemon may die."""
        await self.sim.begin(self.number, intents, seconds)
        yield
        self.sim.point(f"the effect of {ev.type_name(self.sim.intents[ref(self.number)])}")


class History(Part):
    async def contains(self, commit, ancestor):
        return ancestor in self.repo.ancestors(commit)

    async def merge_base(self, one, other):
        return max(self.repo.ancestors(one) & self.repo.ancestors(other), default=None)  # names count up

    async def has_merges(self, head, base):
        commits = self.repo.ancestors(head) - self.repo.ancestors(base)
        return any(len(self.repo.parents[commit]) > 1 for commit in commits)

    async def tree(self, commit):
        return self.repo.content(commit, self.number)

    has = returns(True)
    changed_paths = names = paths = returns([])
    file = returns(None)


class Worktree(Part):
    path = CLEAN
    left_out = SimpleNamespace(paths=frozenset())
    recording_service = nullcontext

    def exists(self):
        return self.number in self.repo.worktrees

    def operation(self):
        return "merge" if self.state.merging else None

    async def head(self):
        return self.state.head

    async def status(self):
        return WorktreeStatus(self.state.head, on_branch=True, dirty=bool(self.state.dirty))

    async def uncommitted(self):
        return self.state.dirty

    async def index_differs_from(self, version):
        files = self.repo.files(self.number)
        if version in self.repo.commits:
            return files != self.repo.content(version, self.number)
        return str(sorted(files)) != version  # the tree that a hook rejected

    async def return_to_branch(self, status):
        return status.head

    async def rewind(self, status, head):
        self.state.head, self.state.dirty = head, set()  # so that a misplaced restore shows as lost work

    async def keep(self, commit):
        self.repo.backups[self.number] |= self.repo.content(commit, self.number)
        return f"refs/sequantd/saved/{commit}"

    def move_new_files(self, status, directory):
        return False

    record_untracked = discard_unstaged = returns(None)
    unmerged = returns([])


class CleanCheckout(Part):
    @property
    def worktree(self):
        return Worktree(self.sim, self.number)

    async def create(self, commit, base):
        await self.sim.begin(self.number, IN_CLEAN_CHECKOUT, seconds=1)
        self.repo.clean_checkouts[self.number] = CleanState(Version(commit))
        self.sim.point("the effect of making the clean checkout")

    async def switch(self, version, base, keep):
        await self.sim.begin(self.number, IN_CLEAN_CHECKOUT, seconds=0)
        self.repo.clean_checkouts[self.number].version = version
        self.sim.point("the effect of switching the clean checkout")

    async def record_setup(self, commit, settings):
        self.sim.require_life()
        self.repo.clean_checkouts[self.number].setup = SetupRecord(commit, settings, ())

    def recorded_setup(self):
        state = self.repo.clean_checkouts.get(self.number)
        return state and state.setup

    async def remove(self):
        self.sim.require_life()
        if self.repo.clean_checkouts.pop(self.number, None):
            self.sim.point("the effect of removing the clean checkout")


class Rebaser(Part):
    def conflicts_with(self, commit):
        return self.number in self.repo.conflicting and self.repo.issues[commit] != self.number

    async def rebase(self, fork, onto, description):
        async with self.effect(ev.WorktreeRequested, ev.UpdateRequested):
            if self.state.head == fork:
                self.state.head = onto
            elif self.conflicts_with(onto):
                raise Conflict(["app.txt"], "The rebase conflicts.", "", "")
            else:
                own = self.repo.files(self.number) - self.repo.content(fork, self.number)
                self.add(own | self.repo.content(onto, self.number), onto)
        return self.state.head

    async def merge(self, commit, description, *, leave_conflicts=False):
        head = self.state.head
        async with self.effect(ev.WorktreeRequested, ev.UpdateRequested):
            if head in self.repo.ancestors(commit):
                self.state.head = commit
            elif commit in self.repo.ancestors(head):
                pass
            elif not self.conflicts_with(commit):
                self.add(self.repo.files(self.number) | self.repo.content(commit, self.number), head, commit)
            elif leave_conflicts:
                self.state.merging, self.state.merge_start = commit, head
        if commit not in self.repo.ancestors(self.state.head):
            raise Conflict(["app.txt"], "The merge conflicts.", "", "")
        return self.state.head

    async def quit_merge(self):
        self.state.merging = None

    def mark_finished(self):
        self.state.merge_start = None

    async def abandon(self):
        if self.state.merge_start:
            self.state.merging = None
        return self.state.merge_start

    async def undo(self, head):
        self.state.head = head

    we_moved_head = returns(True)  # nobody commits by hand here
    with_markers = untouched = returns([])


class Remote(Part):
    def require_network(self):
        self.sim.require_life()
        if self.sim.is_on("git outage"):
            raise Outage("git could not reach the remote")

    async def tip(self, branch):
        self.require_network()
        return self.repo.tip(branch)

    async def fetch_if_present(self, branch):
        if tip := await self.tip(branch):
            self.repo.fetched[branch] = tip
        return tip

    async def last_fetched(self, branch):
        return self.repo.fetched.get(branch)

    async def forget(self, branch):
        self.repo.fetched.pop(branch, None)

    async def push(self, worktree, commit, branch, remote_tip, *, force=False):
        async with self.effect(ev.PushRequested, seconds=1):
            now, pushed = await self.tip(branch), self.repo.ancestors(commit)
            accepted = now == remote_tip if force else now is None or now in pushed
            if not accepted:
                raise StepError("pr_creation", "git could not push to the remote origin.")
            # A person's commit on the parent's branch goes with that branch, once it is squashed.
            theirs = {each for each in self.repo.theirs if self.repo.issues[each] == self.number}
            assert now is None or self.repo.ancestors(now) & theirs <= pushed, "forced over a person's push"
            self.repo.remote[branch] = commit

    probe = deepen = returns(None)


class Backup(Part):
    async def save(self):
        self.sim.require_life()
        if self.number not in self.repo.worktrees:
            return None
        self.repo.backups[self.number] |= self.repo.files(self.number)
        self.sim.point("the effect of a backup")
        return f"refs/sequantd/backup/{self.state.head}"

    async def reason_to_keep(self, remote, pull_ref, last_head, forge):
        if self.number in self.repo.worktrees and not self.repo.files(self.number) <= self.repo.commits[last_head]:
            return "it holds more"
        return None

    async def remove(self, with_branch):
        self.sim.require_life()
        removed = self.repo.worktrees.pop(self.number, None)
        if with_branch:
            self.repo.branches.pop(self.number, None)
        elif removed:
            self.repo.branches[self.number] = removed.head
        self.sim.point("the effect of a removal")


class Signer:
    async def sign(self, head, base, agents_since=None):
        return head

    probe = require_signed = returns(None)
    unpublished = returns([])


class Branch(Part):
    edit_guard = SimpleNamespace(open=returns(), close=returns(), accept=returns())
    agent_git = SimpleNamespace(is_pending=lambda: False, forget_stash=lambda: None, return_stashed_files=returns())
    displaced = SimpleNamespace(directory=Path("/nonexistent"), put_back=lambda: None)
    unsaved = SimpleNamespace(recording_output=nullcontext, find=returns([]))
    signer = Signer()
    attachment = SimpleNamespace(damage=returns())

    def __init__(self, sim, name, number):
        super().__init__(sim, number)
        self.name = self.remote_name = name
        self.worktree, self.history = Worktree(sim, number), History(sim, number)
        self.rebaser, self.backup = Rebaser(sim, number), Backup(sim, number)
        self.clean_checkout = CleanCheckout(sim, number)
        self.base_remote = self.push_remote = Remote(sim, number)

    async def local_tip(self, name):
        number = number_of(name)
        return self.repo.worktrees[number].head if number in self.repo.worktrees else self.repo.branches.get(number)

    async def fetch(self, base_branch, pushed=()):
        await trio.sleep(1)
        name = base_branch or "main"
        base = await self.base_remote.fetch_if_present(name)
        tips = {each: await self.push_remote.fetch_if_present(each) for each in pushed}
        return Fetched(name, base, {each: tip for each, tip in tips.items() if tip})

    async def fetch_base(self, name):
        fetched = await self.fetch(name)
        return fetched.base_branch, fetched.base

    async def ensure_worktree(self, start):
        async with self.effect(ev.WorktreeRequested):
            created = not self.worktree.exists()
            if created:
                self.repo.worktrees[self.number] = WorktreeState(self.repo.branches.pop(self.number, start))
            self.sim.paths.worktree(ref(self.number)).mkdir(parents=True, exist_ok=True)
        return created

    async def stage(self, *, head, since, base, rejected_tree):
        files = self.repo.files(self.number)
        if self.state.dirty and len(files) <= self.sim.artifacts.get(self.number, 0):
            return Staged(head, (Artifact("large", "dump.bin"),))
        return Staged(head)

    async def commit(self, staged, message):
        async with self.effect(ev.CommitRequested, seconds=1):
            state, files = self.state, self.repo.files(self.number)
            if state.dirty and len(files) <= self.sim.hook_refuses.get(self.number, 0):
                raise HookFailed(str(sorted(files)), "lint failed")
            if state.merging:
                self.add(files, state.head, state.merging)
                self.repo.conflicting.discard(self.number)
            elif state.dirty:
                self.add(files, state.head)
            state.dirty, state.merging = set(), None
        return state.head

    async def tip(self, head, base):
        files = len(self.repo.content(head, self.number))
        return Tip(head, base, files, tests=int(self.number in self.sim.tested), sources=files)

    async def change(self, head, base):
        """One source file stands for all, so that there is one hunk to revert."""
        tests = ["tests/a"] if self.number in self.sim.tested else []
        return Change(tests, harness=[], manifests=[], documents=[], other=[], sources=["app"])

    async def file_change(self, tip, path, max_bytes):
        return FileChange(b"old\n", b"new\n", b"@@ -1 +1 @@\n")

    async def with_private_git(self, environment, name):
        return environment

    async def with_agent_git(self, environment):
        return environment

    def remove_locks(self):
        pass

    remove_half_made = update_submodules = run_post_checkout = copy_from_checkout = refresh_hooks = returns(None)
    names_in_use = returns(set())
    tests = unpushed_artifacts = unpushed_secrets = corrected_versions = returns([])
    patch = returns("")
    changes_setup_inputs = returns(False)


class RemoteProbe:
    def __init__(self, sim, target, pushed_to):
        self.sim, self.repo = sim, sim.repo

    async def tips(self, branches):
        self.sim.forge.requests.append(("GET", "git ls-remote", 200))
        if self.sim.is_on("git outage"):
            raise Outage("git could not reach the remote")
        return {name: self.repo.remote[name] for name in branches if name in self.repo.remote}

    async def conflicts(self, head, branch, tip):
        numbers = (number for number, tree in self.repo.worktrees.items() if tree.head == head)
        return ("app.txt",) if self.repo.conflicting and next(numbers, None) in self.repo.conflicting else ()
