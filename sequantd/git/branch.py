"""An issue's branch: starting it, committing to it, and keeping it current."""

import os
from collections.abc import AsyncIterator, Collection, Container
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from sequantd.errors import ArtifactsError, Outage, StepError
from sequantd.git import commit as committing
from sequantd.git import file_types, staging, submodules
from sequantd.git.agent_git import AgentGit
from sequantd.git.backup import Backup
from sequantd.git.base_branch import Bases
from sequantd.git.checkout import Checkout
from sequantd.git.command import Git
from sequantd.git.displaced import Displaced
from sequantd.git.edit_guard import ExternalEditGuard, foreign_changes
from sequantd.git.history import History
from sequantd.git.hooks import Hooks
from sequantd.git.rebase import Conflict, Rebaser
from sequantd.git.remote_branch import RemoteBranch
from sequantd.git.secret_scan import SecretScan
from sequantd.git.signing import Signer
from sequantd.git.staging import Staged
from sequantd.git.status import WorktreeStatus
from sequantd.git.unpushed import Unpushed
from sequantd.git.unsaved import Unsaved
from sequantd.git.worktree import Worktree
from sequantd.git.worktree_admin import copy_in, ensure_worktree, remove_half_made, scratch_worktree
from sequantd.model.artifacts import LISTED, Artifact
from sequantd.model.events import WorkKept
from sequantd.model.results import Tip
from sequantd.paths import SCRATCH
from sequantd.process.environment import Environment
from sequantd.workflow.state import State


@dataclass(frozen=True)
class Prepared:
    base_branch: str
    tip: Tip
    created: bool
    shared: bool
    published: bool = False  # the work is built on a branch that the remote has, and so may have a pull request


@dataclass(frozen=True)
class Updated:
    tip: Tip
    method: Literal["none", "rebase", "merge"]
    shared: bool
    took_commits: bool
    merging: str = ""  # the base's commit, if that has `conflicts`, which are left in the worktree
    conflicts: tuple[str, ...] = ()
    rewritten: WorkKept | None = None  # the commits that were replaced, since they held an artifact or a secret


class Branch:
    """Made for one step, from the state in which that step was chosen."""

    def __init__(self, git: Git, home: Path, state: State) -> None:
        """`home` is the worktree's place, unless it was imported."""
        self._target, self._options, self._state = state.run.target, state.run.options, state
        self._name = self._target.branch
        self._checkout = Checkout(git, Path(self._target.checkout), Path(self._target.git_dir))
        self.files = Worktree(git, Path(self._target.worktree or home), self._name)
        self.worktree = self.files
        self.history = History(self._checkout.common_dir, self._checkout.blob)
        self._bases, self._rebases = Bases(self._checkout, self.history, state), state.rebases
        self._base_name = self._options.base or self._state.base.branch
        self._to_be_written = state.exec_to_come
        self._scratch = Path(f"{home}{SCRATCH}")
        self.rebaser = Rebaser(self.files)
        self._published = RemoteBranch(self._checkout, self.rebaser, self.history, state)
        self.edit_guard, self.backup = ExternalEditGuard(self.files), Backup(self._checkout, self.files)
        self.agent_git, self.displaced = AgentGit(self.files), Displaced(self.files)
        self.unsaved = Unsaved(self.files, self._checkout.root)
        signs, signs_off = self._target.signs, self._options.conventions.sign_off
        self._issue, remote = state.ref.number, self._target.push_remote
        self._signer = Signer(self._checkout, self.files, self.history, signs, signs_off, remote, self._issue)

    async def base(self) -> tuple[str, str]:
        """The base branch, and where it is now."""
        await self.remove_half_made()
        return await self._bases.fetch(self._base_name)

    async def prepare(self) -> Prepared:
        await self.remove_half_made()
        base_branch, base = await self._bases.fetch(self._base_name)
        published, theirs = await self._published.fetch()
        shared = self._state.publication.shared or theirs
        if not self._state.run.stops_early:
            await self._signer.probe(base)
            if self._options.pr:
                await self._published.remote.probe(base, self._name)
        start = base if self._state.workspace.starts_over and not shared else published or base
        created = await ensure_worktree(self._checkout, self.files.path, self._name, start)
        if self._options.pr and not published:
            await self._published.remote.forget(self._name)
        head = await self._head_of_idle_worktree(await self.files.snapshot())
        unasked = (
            self._state.run.reactions
            and "answers" not in self._state.run.reactions
            and not self._state.implementation.pending
        )
        if unasked and head not in (self._state.tip.head, published) and not await self.rebaser.we_moved_head():
            raise StepError(
                "environment", "The worktree has commits that the daemon did not make. A retry takes them in."
            )
        if not self._state.implementation.pending and published and theirs:
            head = await self._published.take_in(published, head)

        fork = await self._bases.fork_point(head, base, base_branch, rewritable=not shared)
        other_base = self._state.base.branch not in (None, base_branch) and not shared
        needs_it = (
            self._to_be_written and not shared and (self._state.base.parent or self._state.base.dependency_merged)
        )
        # With nothing of its own yet, or on another base, the work goes on from that base as it is today.
        if fork != base and (head == fork or other_base or needs_it) and not self._state.implementation.pending:
            onto = self._state.base.parent.branch if self._state.base.parent else base_branch
            head, fork = await self.rebaser.rebase(fork, base, onto), base
        if not self._state.implementation.pending:
            head = await self._signer.complete(head, fork)
        if created or not self._state.implementation.pending:
            await submodules.bring_in_step(self.files.git, self.files.path, fork)
        if created:
            await Hooks(self.files.git, self.files.path).after_checkout(head)
        await self._copy_in(self._options.copy + self._hooks, fork)
        return Prepared(base_branch, await self.tip(head, fork), created, shared, start == published)

    async def as_it_would_be_merged(self) -> str | None:
        """The pull request's head, else the local branch's."""
        published, _ = await self._published.fetch() if self._state.publication.pr else (None, False)
        return published or await self._checkout.branch_tip(self._name)

    async def stage(self) -> Staged:
        """Stage what a writing phase changed."""
        now, tip = await self.files.snapshot(), self._state.tip
        self.require_no_operation()
        if not await self.history.contains(now.head, tip.base if now.on_branch else tip.head):
            message = "The agent left the worktree on a commit that is not built on the work so far."
            raise StepError("environment", message, f"Put {self.files.path} back on {self._name} at {tip.head[:12]}")
        await self.files.return_to_branch(now)
        since = self._state.implementation.pending.since if self._state.implementation.pending else tip.head
        base = (
            self._state.workspace.conflict.base
            if self._state.workspace.conflict
            else await self.base_under(await self.files.head())
        )
        rejection = self._state.implementation.hook_failure
        offered = rejection.what if rejection and rejection.action == "commit" else None
        return await staging.stage(self.files, since, base, self._options.commit, offered)

    async def commit(self, message: str) -> Tip:
        """Commit what a writing phase changed. Raises `ArtifactsError` or `HookFailed` if it needs a fix."""
        await self._replace_hooks()
        if await self.files.head() != self._state.tip.head:
            # A sandboxed agent's `git pull` moves only its own copy of the remote's branches.
            with suppress(Outage):
                await self._bases.fetch(self._state.base.branch)
        staged = await self.stage()
        if staged.artifacts:
            raise ArtifactsError(staged.artifacts)
        if edited := await submodules.edited(self.files.git, self.files.path):
            why = f"Files in the submodule {edited[0]} were changed, which this repository's branch cannot hold."
            raise StepError("environment", why, f"Publish or undo that in {self.files.path}")
        before, tree = staged.head, staged.tree
        if self.files.operation() or tree != await self.history.tree(before):
            sign_off = self._options.conventions.sign_off
            async with self.unsaved.recording_output():
                await committing.commit(self.files, tree, message, sign_off=sign_off, issue=self._issue)
        self.agent_git.forget_stash()
        head = await self.files.head()
        moved = self._state.workspace.conflict or before != self._state.tip.head
        base = await self.base_under(head) if moved else self._state.tip.base
        writing = self._state.implementation.pending
        by_agent = writing.since if writing and not writing.by_hand and before != writing.since else None
        return await self.tip(await self._signer.complete(head, base, by_agent), base)

    async def patch(self, tip: Tip) -> str:
        return await self.diff()

    async def unpushed_artifacts(self, tip: Tip) -> list[Artifact]:
        return await self.artifacts()

    async def unpushed_secrets(self, tip: Tip, tokens: Collection[str], secrets: Collection[str]) -> list[str]:
        return await self.leaks(tokens, secrets)

    async def with_private_git(self, environment: Environment, name: str) -> Environment:
        if environment.sandbox is None:
            return environment
        return replace(environment, sandbox=await self.files.git.with_private_git(environment.sandbox, name))

    async def with_agent_git(self, environment: Environment) -> Environment:
        if environment.sandbox is None:
            return environment
        return replace(environment, sandbox=await self.agent_git.provide(environment.sandbox))

    async def fetch_base(self, name: str | None) -> tuple[str, str]:
        await self.remove_half_made()
        return await self._bases._of_base(name)

    async def diff(self) -> str:
        tip = self._state.tip
        return await self.files.diff(tip.base, tip.head, await self.history.changed_paths(tip.base, tip.head))

    async def leaks(self, tokens: Collection[str], secrets: Collection[str]) -> list[str]:
        tip = self._state.tip
        commits = await self._signer.unpublished(tip.head, tip.base)
        return [finding async for finding in self._secret_scan(tokens, secrets).in_commits(commits)]

    async def artifacts(self) -> list[Artifact]:
        """Those in the commits that are about to be pushed, whoever made them."""
        return await self._unpushed().artifacts()

    def _secret_scan(self, tokens: Collection[str], secrets: Collection[str]) -> SecretScan:
        return SecretScan(
            self.files, self.history, self._state.tip.base, tokens, secrets, self._options.allowed_secrets
        )

    def _unpushed(self) -> Unpushed:
        tip = self._state.tip
        return Unpushed(self.files, self.history, self._signer, self._options.commit, tip.head, tip.base)

    async def base_under(self, head: str) -> str:
        """An agent or a person may have pulled in more of the base."""
        base, tracking = self._state.tip.base, f"refs/remotes/{self._target.remote}/{self._state.base.branch}"
        if self._state.workspace.conflict and await self.history.contains(head, self._state.workspace.conflict.base):
            base = self._state.workspace.conflict.base
        known = await self._checkout.git.ask(self.files.path, "rev-parse", "--verify", "-q", tracking)
        common = known and await self.history.merge_base(head, known)
        return common if common and await self.history.contains(common, base) else base

    async def update(self, tokens: Collection[str], secrets: Collection[str]) -> Updated:
        """Make the branch fit to push, and bring it up to date with its base and with the remote."""
        done = await self._update(self._secret_scan(tokens, secrets))
        if done.conflicts:
            with suppress(StepError):  # one of the conflicts may be a submodule's
                await submodules.bring_in_step(self.files.git, self.files.path, done.merging)
        elif done.tip.head != self._state.tip.head:
            try:
                await submodules.bring_in_step(self.files.git, self.files.path, done.tip.base)
            except (Outage, StepError):
                await self.rebaser.undo(self._state.tip.head)
                raise
        return done

    async def _update(self, scan: SecretScan) -> Updated:
        await self.remove_half_made()
        head, base = self._state.tip.head, self._state.tip.base
        published, theirs = await self._published.fetch()
        latest = (await self._bases.fetch(self._state.base.branch))[1] if self._rebases else base
        await self.require_untouched()

        unpushed = self._unpushed()
        corrected = await unpushed.corrected(scan) if self._options.pr else set()
        if not corrected:
            return await self._combine(head, published, theirs, latest)
        paths = sorted({os.fsdecode(path) for path, _ in corrected})
        kept = WorkKept("rewritten", await self.files.keep(head), tuple(paths[:LISTED]))
        new_head = await unpushed.rewrite(corrected)
        try:
            return replace(await self._combine(new_head, published, theirs, latest), rewritten=kept)
        except (Outage, StepError):
            await self.rebaser.undo(head)  # the log knows only that one
            raise

    async def _combine(self, head: str, published: str | None, theirs: bool, latest: str) -> Updated:
        """Take in what others pushed to the branch, and then the base's commit `latest`."""
        base, name = self._state.tip.base, self._state.base.built_on or ""
        shared, took_commits = self._state.publication.shared or theirs, False
        if published and theirs:
            ours, head = head, await self._published.take_in(published, head)
            took_commits = head != ours
        if latest == base:
            return Updated(await self.tip(head, base), "none", shared, took_commits)
        # A rebase would rewrite other people's commits, and drop a merge with its resolved conflicts.
        if not (shared or await self.history.has_merges(head, base)):
            with suppress(Conflict):  # as a merge, it has to be resolved once and not for each commit
                head = await self._signer.complete(await self.rebaser.rebase(base, latest, name), latest)
                return Updated(await self.tip(head, latest), "rebase", shared, took_commits)
        took_commits |= not await self.history.contains(latest, base)  # what the base dropped is now ours
        try:
            head = await self.rebaser.merge(latest, name, leave_conflicts=not self._state.workspace.merger_used)
        except Conflict as conflict:
            if self._state.workspace.merger_used:
                raise
            return Updated(await self.tip(head, base), "merge", shared, True, latest, tuple(conflict.paths))
        return Updated(await self.tip(head, latest), "merge", shared, took_commits)

    async def remove_half_made(self) -> None:
        await remove_half_made(self._checkout, self._scratch.parent)

    def remove_locks(self) -> None:
        """Those that a killed git leaves. For use only when every process of this issue's is known to have ended."""
        common = self._checkout.common_dir
        with suppress(FileNotFoundError, NotADirectoryError):  # with reftable, `refs/heads` is a file
            (common / f"refs/heads/{self._name}.lock").unlink()
        for shared in ("packed-refs.lock", "reftable/tables.list.lock"):
            self._checkout.git.remove_if_stale(common / shared)
        if not self.files.exists():
            return
        for lock in (*self.files.git_dir.glob("*.lock"), *self.files.git_dir.glob("reftable/*.lock")):
            lock.unlink(missing_ok=True)

    async def require_untouched(self) -> None:
        now = await self.files.snapshot()
        if await self._head_of_idle_worktree(now) != self._state.tip.head:
            message = "The branch gained commits during the run that the daemon did not make. A retry takes them in."
            raise StepError("environment", message)

    async def push(self) -> None:
        await self._signer.require_signed(self._state.tip.head, self._state.tip.base)
        await self._replace_hooks()
        await self._published.push()

    @asynccontextmanager
    async def base_worktree(self, commit: str) -> AsyncIterator[Worktree]:
        path = self._scratch
        async with scratch_worktree(self._checkout, path, commit):
            await submodules.bring_in_step(self.files.git, path, commit)
            await copy_in(self._checkout, path, self._options.copy)
            yield Worktree(self.files.git, path, "")

    async def tip(self, head: str, base: str) -> Tip:
        changed = await self.history.changed_paths(base, head)
        sources = file_types.sources(changed, self._options.test_paths)
        return Tip(head, base, len(changed), len(await self.tests(head, base)), len(sources))

    async def tests(self, head: str, base: str, *, deleted_too: bool = False) -> list[str]:
        changed = await self.history.changed_paths(base, head, deleted_too=deleted_too)
        return file_types.matching(changed, self._options.test_paths)

    @property
    def _hooks(self) -> tuple[str, ...]:
        """A relative `core.hooksPath` is looked for in each worktree, and git tracks none of husky's."""
        path = self._target.hooks
        return (path.removesuffix("/_"),) if path and not path.startswith(("/", "~")) and path != "." else ()

    async def _replace_hooks(self) -> None:
        """After a `git clean`, git would skip them in silence. And the user may have fixed one."""
        await self._copy_in(self._hooks, self._state.tip.base, again=self.files.left_out.copied)

    async def _copy_in(self, paths: tuple[str, ...], base: str, again: Container[bytes] = ()) -> None:
        """What the base tracks is not copied, even if the change deletes it and the checkout is behind."""
        if any((self._checkout.root / path).exists() for path in paths):
            tracked = await self.files.tree(base)
            self.files.left_out.add_copied(await copy_in(self._checkout, self.files.path, paths, again, skip=tracked))

    async def _head_of_idle_worktree(self, now: WorktreeStatus) -> str:
        """Uncommitted changes that no phase accounts for are a person's, and are not ours to touch."""
        where = self.files.path
        self.require_no_operation()
        if self._state.implementation.pending:
            return now.head
        if not now.on_branch:
            message = "The worktree is no longer on its branch."
            raise StepError("environment", message, f"Switch {where} back to {self._name}")
        if now.dirty:
            raise foreign_changes(where, [])
        return now.head

    def require_no_operation(self) -> None:
        if (operation := self.files.operation()) and not (operation == "merge" and self._state.workspace.conflict):
            message = f"A {operation} is under way in the worktree."
            raise StepError("conflict", message, f"Finish or abort it in {self.files.path}")
