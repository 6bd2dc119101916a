"""An issue's branch and worktree, with everything that git can do to them.

Nothing here knows the workflow. The engine's steps choose what to do, by the rules in `workflow/branch_policy.py`.
"""

import os
from collections.abc import Collection, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.errors import MissingBaseError, StepError
from sequantd.git import file_types, sandboxed, staging, submodules, worktree_admin
from sequantd.git.agent_git import AgentGit
from sequantd.git.attachment import Attachment
from sequantd.git.backup import Backup
from sequantd.git.branch_names import branch_names
from sequantd.git.change import SCRIPT_LISTS, Change, classify
from sequantd.git.checkout import Checkout
from sequantd.git.clean_checkout import CleanCheckout
from sequantd.git.command import Git
from sequantd.git.commit import commit_with_hooks
from sequantd.git.displaced import Displaced
from sequantd.git.edit_guard import ExternalEditGuard
from sequantd.git.history import History
from sequantd.git.hooks import Hooks
from sequantd.git.pre_push import Unpushed, Version
from sequantd.git.rebase import Rebaser
from sequantd.git.related_tests import is_test_file
from sequantd.git.remote import Remote, Tips
from sequantd.git.review_diff import review_diff
from sequantd.git.secret_scan import SecretScan
from sequantd.git.signing import Signer
from sequantd.git.staging import Staged
from sequantd.git.unsaved import Unsaved
from sequantd.git.worktree import PLAIN_DIFF, Worktree
from sequantd.model.artifacts import Artifact
from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.model.results import Tip
from sequantd.paths import CLEAN_SUFFIX
from sequantd.process.environment import Environment

LINES_WITHIN_A_HUNK = 2  # changes with no more unchanged lines than this between them are one hunk


@dataclass(frozen=True)
class FileChange:
    """A file on the base and on the head, and the patch between them."""

    old: bytes  # empty if the file is new
    new: bytes
    patch: bytes


@dataclass(frozen=True)
class Fetched:
    """The branches that were fetched together."""

    base_branch: str
    base: str  # its commit
    pushed: dict[str, str]  # the commit of each branch that was asked for on the push remote, and is there
    base_is_local: bool = False  # the remote has no such branch


class Branch:
    """The engine's way in to git, for one issue."""

    def __init__(self, git: Git, home: Path, target: Target, options: Options, issue: int | None) -> None:
        """`home` is where the worktree goes, unless it was imported. `issue` is the number that commits may close."""
        self._git = git
        self._target = target
        self._options = options
        self._issue = issue
        self._checkout = Checkout(git, Path(target.checkout), Path(target.git_dir))

        self.name = target.branch
        self.remote_name = target.remote_branch
        self.worktree = Worktree(git, Path(target.worktree or home), self.name)
        self.clean_checkout = CleanCheckout(self._checkout, Path(f"{home}{CLEAN_SUFFIX}"), options.copy)
        self.attachment = Attachment(self._checkout, self.worktree, scratch=self.clean_checkout.path)
        self.history = History(self._checkout.common_dir, self._checkout.blob)
        self.rebaser = Rebaser(self.worktree)
        self.edit_guard = ExternalEditGuard(self.worktree)
        self.backup = Backup(self._checkout, self.worktree)
        self.agent_git = AgentGit(self.worktree)
        self.displaced = Displaced(self.worktree)
        self.unsaved = Unsaved(self.worktree, self._checkout.root)
        self.signer = Signer(
            self._checkout,
            self.worktree,
            self.history,
            signs=target.signs,
            signs_off=options.conventions.sign_off,
            remote=target.push_remote,
            issue=issue,
        )

    # Remotes and other branches

    @property
    def base_remote(self) -> Remote:
        """The remote that holds the base branch. The repository must have one."""
        assert self._target.remote
        return Remote(self._checkout, self._target.remote)

    @property
    def push_remote(self) -> Remote:
        """The remote that the branch is pushed to. The repository must have one."""
        assert self._target.push_remote
        return Remote(self._checkout, self._target.push_remote, self._target.has_push_url)

    async def local_tip(self, name: str) -> str | None:
        """Return the commit of a local branch, or None if there is no such branch."""
        return await self._checkout.branch_tip(name)

    async def names_in_use(self) -> set[str]:
        """Return the names of the branches that this one has to coexist with."""
        return await branch_names(self._checkout, self._target, ask_remote=self._options.pr)

    async def fetch(self, base_branch: str | None, pushed: Sequence[str] = ()) -> Fetched:
        """Fetch a base branch, or for None the default one, and those of `pushed` that the push remote has.

        Each remote is asked once where its branches are.
        """
        await self.remove_half_made()
        names = list(pushed)
        if base_branch:
            names.append(base_branch)
        tips = Tips(default=None, branches={})
        if self._target.remote:
            tips = await self.base_remote.tips(*names)
        base_branch, base = await self._fetch_listed_base(base_branch, tips)
        base_is_local = base_branch not in tips.branches

        same_remote = self._target.push_remote == self._target.remote and not self._target.has_push_url
        if pushed and not same_remote:
            tips = await self.push_remote.tips(*pushed)
        found = {}
        for name in pushed:
            commit = await self.push_remote.fetch_listed(name, tips)
            if commit:
                found[name] = commit
        return Fetched(base_branch, base, found, base_is_local)

    async def fetch_base(self, name: str | None) -> tuple[str, str]:
        """Fetch only a base branch. Return its name and its commit."""
        fetched = await self.fetch(name)
        return fetched.base_branch, fetched.base

    async def _fetch_listed_base(self, name: str | None, tips: Tips) -> tuple[str, str]:
        """Return the base's name and commit. Without a pull request, a branch that is only local will do."""
        if not name and tips.default in tips.branches:
            name = tips.default
        if not name:
            raise StepError("environment", "The remote has no default branch.", "Add --base BRANCH to the retry")
        commit = None
        if name in tips.branches:
            commit = await self.base_remote.fetch_listed(name, tips)
        elif not self._options.pr:
            commit = await self.local_tip(name)
        if not commit:
            raise MissingBaseError(name)
        return name, commit

    # Making worktrees

    async def ensure_worktree(self, start: str) -> bool:
        """Have a worktree on the branch, which is created at `start` if need be. Return whether the worktree is new."""
        return await worktree_admin.ensure_worktree(self._checkout, self.worktree.path, self.name, start)

    def checkout_at(self, path: Path) -> CleanCheckout:
        """Return a checkout that holds nobody's work, and gets no copy of the user's files."""
        return CleanCheckout(self._checkout, path, copy=())

    async def update_submodules(self, base: str) -> None:
        await submodules.update_submodules(self._git, self.worktree.path, base)

    async def run_post_checkout(self, head: str) -> None:
        await Hooks(self._git, self.worktree.path).post_checkout(head)

    async def copy_from_checkout(self, base: str) -> None:
        """Copy the `copy` files and the untracked hooks into the worktree, where it lacks them."""
        await self._copy_in(self._options.copy + self.hook_directories(), base)

    async def refresh_hooks(self, base: str) -> None:
        """Copy the untracked hooks again. After a `git clean`, git would skip them. And the user may have fixed one."""
        await self._copy_in(self.hook_directories(), base, overwrite=self.worktree.left_out.copied)

    async def with_private_git(self, environment: Environment, name: str) -> Environment:
        """Return the environment with a throwaway git directory for its sandbox, if it has a sandbox."""
        return await sandboxed.with_private_git(self._git, environment, name)

    async def with_agent_git(self, environment: Environment) -> Environment:
        """Return the environment with the git directory of a writing agent, which is taken over afterwards."""
        return await self.agent_git.provide(environment)

    # Committing

    async def stage(self, *, head: str, since: str, base: str, rejected_tree: str | None) -> Staged:
        """Stage what has changed after the commit `since`. `staging.stage` explains the arguments."""
        return await staging.stage(
            self.worktree, self._options.commit, head=head, since=since, base=base, rejected_tree=rejected_tree
        )

    async def commit(self, staged: Staged, message: str) -> str:
        """Commit what is staged, if anything is, and return the head. Raises `HookFailed` if a hook rejects it."""
        edited = await submodules.edited(self._git, self.worktree.path)
        if edited:
            cause = f"Files in the submodule {edited[0]} were changed, which this repository's branch cannot hold."
            raise StepError("environment", cause, f"Publish or undo that in {self.worktree.path}")
        if self.worktree.operation() or await self.worktree.index_differs_from(staged.head):
            sign_off = self._options.conventions.sign_off
            await commit_with_hooks(self.worktree, self.unsaved, staged, message, sign_off=sign_off, issue=self._issue)
        return await self.worktree.head()

    # Describing the change

    async def tip(self, head: str, base: str) -> Tip:
        """Return the two commits, with the counts of the files that differ between them."""
        change = await self.change(head, base)
        files = sum(len(paths) for paths in change.in_reading_order)
        tests = await self.tests(head, base)
        return Tip(head, base, files, tests=len(tests), sources=len(change.sources), documents=len(change.documents))

    async def change(self, head: str, base: str) -> Change:
        """Return the paths that differ between two commits, by their part in the change."""
        changed = await self.history.changed_paths(base, head)
        commands = list(self._options.checks)
        if commands and changed:
            for name in set(SCRIPT_LISTS).intersection(await self.history.names(base, "")):
                file = await self.history.file(base, name)
                if file:
                    commands.append(file[1])
        return await trio.to_thread.run_sync(classify, changed, self._options.test_paths, "\n".join(commands))

    async def changes_setup_inputs(self, old: str, new: str, named: Collection[str]) -> bool:
        """Return whether two commits differ in a manifest, or in one of the `named` paths."""
        changed = await self.history.changed_paths(old, new)
        manifests = await trio.to_thread.run_sync(file_types.matching, changed, file_types.MANIFESTS)
        return bool(manifests) or any(path in named for path in changed)

    async def test_files(self, commit: str) -> list[str]:
        """Return a commit's files that hold tests."""
        tree = await self.worktree.tree(commit)

        def find() -> list[str]:
            return file_types.matching(filter(is_test_file, map(os.fsdecode, tree)), self._options.test_paths)

        return await trio.to_thread.run_sync(find)

    async def tests(self, head: str, base: str) -> list[str]:
        """Return the test files that the change adds or alters."""
        changed = await self.history.changed_paths(base, head, deleted_too=False)
        return file_types.matching(changed, self._options.test_paths)

    async def patch(self, tip: Tip) -> str:
        """Return the change as a reviewer is shown it."""
        return await review_diff(self.worktree, tip.base, tip.head, await self.change(tip.head, tip.base))

    async def file_change(self, tip: Tip, path: str, max_bytes: int) -> FileChange | None:
        """Return the change to one file, or None if the head has no regular file of at most that size there."""
        new = await self.history.regular_file(tip.head, path)
        old = await self.history.regular_file(tip.base, path) or b""
        if new is None or max(len(old), len(new)) > max_bytes:
            return None
        options = ("-r", "--unified=0", f"--inter-hunk-context={LINES_WITHIN_A_HUNK}", *PLAIN_DIFF)
        command = ("diff-tree", *options, tip.base, tip.head, "--", f":(literal){path}")
        return FileChange(old, new, await self._git.output_bytes(self.worktree.path, *command))

    # The commits that are about to be pushed, whoever made them

    async def unpushed_artifacts(self, tip: Tip, commits: list[str]) -> list[Artifact]:
        return await self._unpushed(tip).artifacts(commits)

    async def unpushed_secrets(
        self, tip: Tip, commits: list[str], tokens: Collection[str], secrets: Collection[str]
    ) -> list[str]:
        """Return a line for each secret in them. `SecretScan` explains `tokens` and `secrets`."""
        scan = self._secret_scan(tip, tokens, secrets)
        return [finding async for finding in scan.in_commits(commits)]

    async def corrected_versions(self, tip: Tip, tokens: Collection[str], secrets: Collection[str]) -> set[Version]:
        """Return the versions of files in them that are an artifact or hold a secret, and that the head has dropped."""
        return await self._unpushed(tip).corrected(self._secret_scan(tip, tokens, secrets))

    async def rewrite_without(self, tip: Tip, versions: Collection[Version]) -> str:
        """Rewrite them without these versions, and return the new head."""
        return await self._unpushed(tip).rewrite(versions)

    # Recovering from a killed git

    async def remove_half_made(self) -> None:
        await worktree_admin.remove_half_made(self._checkout, self.clean_checkout.path.parent)

    def remove_locks(self) -> None:
        """Remove the lock files that a killed git leaves. All of this issue's processes must have ended."""
        common_dir = self._checkout.common_dir
        with suppress(FileNotFoundError, NotADirectoryError):  # with reftable, `refs/heads` is a file
            (common_dir / f"refs/heads/{self.name}.lock").unlink()
        for shared_lock in ("packed-refs.lock", "reftable/tables.list.lock"):
            self._git.remove_if_stale(common_dir / shared_lock)
        if not self.worktree.exists():
            return
        for pattern in ("*.lock", "reftable/*.lock"):
            for lock in list(self.worktree.git_dir.glob(pattern)):
                lock.unlink(missing_ok=True)

    def _unpushed(self, tip: Tip) -> Unpushed:
        return Unpushed(self.worktree, self.history, self.signer, self._options.commit, head=tip.head, base=tip.base)

    def _secret_scan(self, tip: Tip, tokens: Collection[str], secrets: Collection[str]) -> SecretScan:
        allowed = self._options.allowed_secrets
        return SecretScan(self.worktree, self.history, tip.base, tokens=tokens, secrets=secrets, allowed=allowed)

    def hook_directories(self) -> tuple[str, ...]:
        """Return what to copy for a relative `core.hooksPath`. git looks for it in each worktree."""
        path = self._target.hooks
        if not path or path == "." or path.startswith(("/", "~")):
            return ()
        return (path.removesuffix("/_"),)

    async def _copy_in(self, paths: tuple[str, ...], base: str, overwrite: Container[bytes] = ()) -> None:
        """Copy all but what the base tracks. The change may delete such a file, and the checkout may be behind."""
        if not any((self._checkout.root / path).exists() for path in paths):
            return
        tracked = await self.worktree.tree(base)
        copied = await worktree_admin.copy_in(self._checkout, self.worktree.path, paths, overwrite, skip=tracked)
        self.worktree.left_out.add_copied(copied)
