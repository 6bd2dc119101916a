"""Giving a worktree's room back without losing anything that cannot be made again."""

import os
from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import StepError
from sequantd.git import file_types, submodules
from sequantd.git.checkout import Checkout
from sequantd.git.edit_guard import ExternalEditGuard
from sequantd.git.history import History
from sequantd.git.remote import Remote
from sequantd.git.worktree import Worktree
from sequantd.git.worktree_admin import delete_branch, holder_of, remove_worktree

DEPENDENCIES = {"node_modules", ".venv", "venv", ".tox", ".nox", "target", ".gradle", ".next", ".turbo"}


@dataclass(frozen=True)
class Backup:
    checkout: Checkout
    worktree: Worktree

    async def dependencies(self) -> list[Path]:
        """Only those that git ignores, whole: any other may be someone's work."""
        options = ("--porcelain", "-z", "--ignored", "--untracked-files=normal", "--ignore-submodules=all")
        lines = (await self.worktree.git.output(self.worktree.path, "status", *options)).split("\0")
        ignored = (self.worktree.path / line[3:] for line in lines if line.startswith("!! ") and line.endswith("/"))
        return [path for path in ignored if path.name in DEPENDENCIES and file_types.can_be_made_again(path)]

    async def save(self) -> str | None:
        """The branch, with whatever is uncommitted as one more commit. Returns the ref, unless there is nothing."""
        git, where, commit = self.worktree.git, self.worktree.path, await self.checkout.branch_tip(self.worktree.branch)
        if self.worktree.exists():
            await self.require_saveable()
            head, tree = await self.worktree.head(), await self.worktree.tree_without(self.worktree.left_out.copied)
            if head != commit or tree != await git.output(where, "rev-parse", "HEAD^{tree}"):
                parents = [word for parent in dict.fromkeys(filter(None, [head, commit])) for word in ("-p", parent)]
                commit = await git.output(where, "commit-tree", "--no-gpg-sign", "-m", "Uncommitted work", *parents, tree)
        if commit is None:
            return None
        ref = f"refs/sequantd/backup/{where.name}/{commit[:12]}"
        await git.output(self.checkout.root, "update-ref", ref, commit)
        return ref

    async def require_saveable(self) -> None:
        nested = [os.fsdecode(name) for name in await self.worktree.uncommitted() if name.endswith(b"/")]
        if isolate_errors := nested + await submodules.edited(self.worktree.git, self.worktree.path, new_commits_too=True):
            message = (
                f"{isolate_errors[0]} in the worktree is a repository of its own, whose changes no backup would hold."
            )
            raise StepError("environment", message, f"Move them out of {self.worktree.path}")

    async def reason_to_keep(self, remote: str, number: int, last_head: str) -> str | None:
        """What a closed pull request does not hold. By commits, since after a squash git calls them all unmerged."""
        worktree, history = self.worktree, History(self.checkout.common_dir, self.checkout.blob)
        commits = {await self.checkout.branch_tip(worktree.branch)}
        if await holder_of(self.checkout, worktree.branch) not in (None, worktree.path):
            return "its branch is checked out elsewhere"
        if worktree.exists():
            edited = await submodules.edited(worktree.git, worktree.path, new_commits_too=True)
            uncommitted = await worktree.uncommitted() - worktree.left_out.paths
            if edited or worktree.operation() or uncommitted or await ExternalEditGuard(worktree).claimed():
                return "it has uncommitted changes"
            commits.add(await worktree.head())
        elif worktree.path.exists():
            return "git no longer knows it"
        for commit in filter(None, commits - {last_head}):
            if not await history.has(last_head):
                await Remote(self.checkout, remote).fetch_pull(number)
            if not (await history.has(last_head) and await history.contains(last_head, commit)):
                return "it has commits that the pull request lacks"
        return None

    async def remove(self, *, with_branch: bool) -> None:
        await remove_worktree(self.checkout, self.worktree.path)
        if with_branch:
            await delete_branch(self.checkout, self.worktree.branch)
