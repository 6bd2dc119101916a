"""Frees a worktree's disk space without losing anything that cannot be made again."""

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
from sequantd.git.worktree_admin import delete_branch, remove_worktree, worktree_of
from sequantd.model.forge_words import ForgeWords

DEPENDENCIES = {"node_modules", ".venv", "venv", ".tox", ".nox", "target", ".gradle", ".next", ".turbo"}


@dataclass(frozen=True)
class Backup:
    """Backs up a worktree and its branch, and removes them."""

    checkout: Checkout
    worktree: Worktree

    async def dependencies(self) -> list[Path]:
        """Return the directories of dependencies that git ignores as a whole. Any other may be someone's work."""
        options = ("--porcelain", "-z", "--ignored", "--untracked-files=normal", "--ignore-submodules=all")
        listing = await self.worktree.git.output(self.worktree.path, "status", *options)
        found = []
        for line in listing.split("\0"):
            if line.startswith("!! ") and line.endswith("/"):
                directory = self.worktree.path / line.removeprefix("!! ")
                if directory.name in DEPENDENCIES and file_types.can_be_made_again(directory):
                    found.append(directory)
        return found

    async def save(self) -> str | None:
        """Save the branch under a ref, with whatever is uncommitted as one more commit. Return the ref, if any."""
        commit = await self.checkout.branch_tip(self.worktree.branch)
        if self.worktree.exists():
            await self.require_saveable()
            commit = await self._commit_everything(commit)
        if commit is None:
            return None
        ref = f"refs/sequantd/backup/{self.worktree.path.name}/{commit[:12]}"
        await self.worktree.git.run(self.checkout.root, "update-ref", ref, commit)
        return ref

    async def require_saveable(self) -> None:
        """Fail if the worktree has changes in a nested repository or a submodule, which no backup would hold."""
        nested = [os.fsdecode(name) for name in await self.worktree.uncommitted() if name.endswith(b"/")]
        nested += await submodules.edited(self.worktree.git, self.worktree.path, new_commits_too=True)
        if nested:
            message = f"{nested[0]} in the worktree is a repository of its own, whose changes no backup would hold."
            raise StepError("environment", message, f"Move them out of {self.worktree.path}")

    async def reason_to_keep(self, remote: str, pull_ref: str, last_head: str, forge: ForgeWords) -> str | None:
        """Return why the worktree has to outlast its closed pull request, or None if that holds all of the work.

        It compares commits with the pull request's last head, since after a squash git calls them all unmerged.
        """
        worktree = self.worktree
        commits = {await self.checkout.branch_tip(worktree.branch)}
        if await worktree_of(self.checkout, worktree.branch) not in (None, worktree.path):
            return "its branch is checked out elsewhere"
        if worktree.exists():
            if await self._has_uncommitted_changes():
                return "it has uncommitted changes"
            commits.add(await worktree.head())
        elif worktree.path.exists():
            return "git no longer knows it"

        history = History(self.checkout.common_dir, self.checkout.blob)
        for commit in filter(None, commits - {last_head}):
            if not await history.has(last_head):
                await Remote(self.checkout, remote).fetch_pull(pull_ref)
            if not (await history.has(last_head) and await history.contains(last_head, commit)):
                return f"it has commits that the {forge.pull} lacks"
        return None

    async def remove(self, *, with_branch: bool) -> None:
        await remove_worktree(self.checkout, self.worktree.path)
        if with_branch:
            await delete_branch(self.checkout, self.worktree.branch)

    async def _commit_everything(self, branch_tip: str | None) -> str:
        """Return a commit that holds the files as they are, with both HEAD and the branch in its history."""
        worktree = self.worktree
        head = await worktree.head()
        tree = await worktree.tree_without(worktree.left_out.copied)
        if head == branch_tip and tree == await worktree.git.output(worktree.path, "rev-parse", "HEAD^{tree}"):
            return head
        command = ["commit-tree", "--no-gpg-sign", "-m", "Uncommitted work", "-p", head]
        if branch_tip and branch_tip != head:
            command += ["-p", branch_tip]
        return await worktree.git.output(worktree.path, *command, tree)

    async def _has_uncommitted_changes(self) -> bool:
        worktree = self.worktree
        if await submodules.edited(worktree.git, worktree.path, new_commits_too=True) or worktree.operation():
            return True
        if await worktree.uncommitted() - worktree.left_out.paths:
            return True
        return bool(await ExternalEditGuard(worktree).claimed())
