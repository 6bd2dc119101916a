"""Giving a worktree's room back without losing anything that cannot be made again."""

import os
from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import StepError
from sequantd.git import submodules
from sequantd.git.checkout import Checkout
from sequantd.git.files import Files
from sequantd.git.worktrees import delete_branch, remove_worktree

DEPENDENCIES = {"node_modules", ".venv", "venv", ".tox", ".nox", "target", ".gradle", ".next", ".turbo"}


@dataclass(frozen=True)
class Salvage:
    checkout: Checkout
    files: Files

    async def dependencies(self) -> list[Path]:
        """Only those that git ignores, whole: any other may be someone's work."""
        options = ("--porcelain", "-z", "--ignored", "--untracked-files=normal", "--ignore-submodules=all")
        lines = (await self.files.git.run(self.files.path, "status", *options)).split("\0")
        ignored = (self.files.path / line[3:] for line in lines if line.startswith("!! ") and line.endswith("/"))
        return [path for path in ignored if path.name in DEPENDENCIES and not path.is_symlink()]

    async def save(self) -> str | None:
        """The branch, with whatever is uncommitted as one more commit. Returns the ref, unless there is nothing."""
        git, where, commit = self.files.git, self.files.path, await self.checkout.branch_tip(self.files.branch)
        if self.files.exists():
            await self.require_saveable()
            head, tree = await self.files.head(), await self.files.tree_without(self.files.copied)
            if head != commit or tree != await git.run(where, "rev-parse", "HEAD^{tree}"):
                parents = [word for parent in dict.fromkeys(filter(None, [head, commit])) for word in ("-p", parent)]
                commit = await git.run(where, "commit-tree", "--no-gpg-sign", "-m", "Uncommitted work", *parents, tree)
        if commit is None:
            return None
        ref = f"refs/sequantd/backup/{where.name}/{commit[:12]}"
        await git.run(self.checkout.root, "update-ref", ref, commit)
        return ref

    async def require_saveable(self) -> None:
        nested = [os.fsdecode(name) for name in await self.files.uncommitted() if name.endswith(b"/")]
        if apart := nested + await submodules.edited(self.files.git, self.files.path, new_commits_too=True):
            message = f"{apart[0]} in the worktree is a repository of its own, whose changes no backup would hold."
            raise StepError("environment", message, f"Move them out of {self.files.path}")

    async def remove(self, *, with_branch: bool) -> None:
        await remove_worktree(self.checkout, self.files.path)
        if with_branch:
            await delete_branch(self.checkout, self.files.branch)
