"""git in memory. It outlives every crash, and keeps its own account of what happened."""

import itertools
from collections import defaultdict
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from sequantd.errors import ArtifactsError, HookFailed, Outage, StepError
from sequantd.git.branch import Prepared, Updated
from sequantd.git.staging import Staged
from sequantd.git.status import WorktreeStatus
from sequantd.model import events as ev
from sequantd.model.artifacts import Artifact
from sequantd.model.results import Tip


@dataclass
class Worktree:
    head: str
    base: str
    dirty: set = field(default_factory=set)


class Repository:
    """A commit is the set of files that the branch has added."""

    def __init__(self):
        self.commits, self.names = {}, (f"{n:040x}" for n in itertools.count(1))
        self.remote = {"main": self.add(frozenset())}
        self.worktrees, self.branches = {}, {}  # the second, of those whose worktree was removed
        self.backups = defaultdict(set)
        self.written = defaultdict(set)  # every file that an agent ever wrote, by issue
        self.conflicting, self.theirs = set(), set()  # issues; and the commits that people pushed

    def add(self, files):
        self.commits[name := next(self.names)] = files
        return name

    def tip(self, branch):
        return self.remote.get(branch)

    def tips(self):
        return self.remote

    def merge(self, commit, base, how):
        self.remote[base] = self.add(self.commits[self.remote[base]])

    def keep_pull(self, number, commit):
        branch = next(name for name, tip in self.remote.items() if tip == commit)
        self.backups[int(branch.partition("/")[2].partition("-")[0])] |= self.commits[commit]

    def delete(self, branch):
        del self.remote[branch]

    def push(self, branch):
        """As a person would."""
        self.remote[branch] = self.add(self.commits[self.remote[branch]] | {f"theirs-{len(self.theirs)}"})
        self.theirs.add(self.remote[branch])

    def files(self, number):
        tree = self.worktrees[number]
        return self.commits[tree.head] | tree.dirty

    def kept(self, number):
        return self.backups[number] | (self.files(number) if number in self.worktrees else set())


class Branch:
    """Stands for `Branch`, and for its parts too."""

    def __init__(self, sim, state):
        self.sim, self.repo, self.state, self.number = sim, sim.repo, state, state.ref.number
        self.worktree = self.files = self.history = self.rebaser = self.edit_guard = self.backup = self
        self.agent_git = self.displaced = self.unsaved = self
        self.path = Path("base")

    @property
    def tree_(self):
        return self.repo.worktrees[self.number]

    def position(self):
        files = len(self.repo.commits[self.tree_.head])
        return Tip(self.tree_.head, self.tree_.base, files, tests=int(self.number in self.sim.tested), sources=files)

    @asynccontextmanager
    async def effect(self, intent, *, network=False):
        await self.sim.begin(self.number, intent, seconds=1)
        if network and self.sim.is_on("git outage"):
            raise Outage("git could not reach the remote")
        yield
        self.sim.point(f"the effect of {ev.type_name(intent)}")

    def latest(self):
        if (link := self.state.base.parent) and link.branch not in self.repo.remote:
            raise Outage("the branch below is gone")
        return self.repo.remote[link.branch if link else "main"]

    def take_in(self):
        there = self.repo.tip(self.state.run.target.branch)
        if lacks := there in self.repo.theirs and not self.repo.commits[there] <= self.repo.files(self.number):
            both = self.repo.commits[there] | self.repo.commits[self.tree_.head]
            self.tree_.head = there if both == self.repo.commits[there] else self.repo.add(both)
        return lacks

    async def prepare(self):
        async with self.effect(ev.WorktreeRequested, network=True):
            created, base = self.number not in self.repo.worktrees, self.latest()
            kept = self.repo.branches.pop(self.number, None)
            self.repo.worktrees.setdefault(self.number, kept or Worktree(self.repo.add(frozenset()), base))
            if not self.state.implementation.pending:
                self.take_in()
            self.sim.paths.worktree(self.state.ref).mkdir(parents=True, exist_ok=True)
        return Prepared("main", self.position(), created, shared=False)

    async def commit(self, message):
        async with self.effect(ev.CommitRequested):
            if self.tree_.dirty and len(self.repo.files(self.number)) <= self.sim.artifacts.get(self.number, 0):
                raise ArtifactsError((Artifact("large", "dump.bin"),))
            if self.tree_.dirty and len(files := self.repo.files(self.number)) <= self.sim.hook_refuses.get(
                self.number, 0
            ):
                raise HookFailed(str(sorted(files)), "lint failed")
            if merging := self.state.workspace.conflict:
                self.tree_.base = merging.base
                self.repo.conflicting.discard(self.number)
            if self.tree_.dirty or merging:
                self.tree_.head, self.tree_.dirty = self.repo.add(self.repo.files(self.number)), set()
        return self.position()

    async def update(self, tokens, secrets):
        await self.require_untouched()
        async with self.effect(ev.UpdateRequested, network=True):
            latest, took = self.latest(), self.take_in()
            moved = self.tree_.base != latest
            if moved and self.number in self.repo.conflicting:
                if self.state.workspace.merger_used:
                    raise StepError("conflict", "It conflicts again.")
                return Updated(self.position(), "merge", False, True, latest, ("app.txt",))
            if moved:
                self.tree_.head, self.tree_.base = self.repo.add(self.repo.files(self.number)), latest
        return Updated(self.position(), "rebase" if moved else "none", shared=False, took_commits=took)

    async def undo(self, head):
        self.tree_.head, self.tree_.base = head, self.state.tip.base

    async def push(self):
        async with self.effect(ev.PushRequested, network=True):
            branch = self.state.run.target.branch
            there = self.repo.tip(branch)
            if there in self.repo.theirs and not self.repo.commits[there] <= self.repo.files(self.number):
                raise StepError("conflict", "Someone else pushed.")
            known = (None, *self.state.publication.our_pushes, *self.repo.theirs)
            assert there in known, "forced over a push it does not know"
            self.repo.remote[branch] = self.state.tip.head

    async def require_untouched(self):
        if self.tree_.dirty or self.tree_.head != self.state.tip.head:
            raise StepError("environment", "The worktree holds changes that the daemon did not make.")

    async def rewind(self, head):
        self.tree_.head, self.tree_.dirty = head, set()  # so that a misplaced restore shows as lost work
        return False, None

    async def snapshot(self):
        return WorktreeStatus(self.tree_.head, True, bool(self.tree_.dirty))

    async def stage(self):
        return Staged(self.tree_.head, self.repo.files(self.number))

    async def tree(self, commit):
        return self.repo.commits[commit]

    @asynccontextmanager
    async def base_worktree(self, commit):
        yield self

    async def save(self):
        self.sim.require_life()
        if not self.exists():
            return None
        self.repo.backups[self.number] |= self.repo.files(self.number)
        self.sim.point("the effect of a backup")
        return f"refs/sequantd/backup/{self.tree_.head}"

    async def reason_to_keep(self, remote, number, last_head):
        holds_more = self.exists() and not self.repo.files(self.number) <= self.repo.commits[last_head]
        return "it holds more" if holds_more else None

    def operation(self):
        return "merge" if self.state.workspace.conflict else None

    async def remove(self, with_branch):
        self.sim.require_life()
        self.repo.branches.pop(self.number, None)
        if (gone := self.repo.worktrees.pop(self.number, None)) and not with_branch:
            self.repo.branches[self.number] = Worktree(gone.head, gone.base)
        self.sim.point("the effect of a removal")

    async def patch(self, tip):
        return ""

    async def with_private_git(self, environment, name=None):
        return environment

    with_agent_git = with_private_git

    async def diff(self):
        return ""

    async def changed_paths(self, *args, **more):
        return []

    names = unpushed_artifacts = unpushed_secrets = leaks = tests = marked = untouched = artifacts = find = (
        changed_paths
    )
    left_out = SimpleNamespace(paths=frozenset())
    directory = Path("/nonexistent")
    recording_output = recording_service = nullcontext

    async def head(self):
        return self.tree_.head

    async def uncommitted(self):
        return self.tree_.dirty

    async def nothing(self, *args, **more):
        pass

    def nothing_now(self):
        pass

    def exists(self):
        return self.number in self.repo.worktrees

    abandon = file = note_untracked = move_new_files = discard_unstaged = remove_half_made = nothing
    return_stashed_files = nothing
    open = close = accept = unmerged = take_from = give_up = nothing
    remove_locks = settled = require_no_operation = is_pending = put_back = nothing_now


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
