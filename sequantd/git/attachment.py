"""Finds out whether a worktree still belongs to its clone and its branch, and attaches it again. No file is changed.

A worktree's `.git` file names a record in the clone, whose `gitdir` file names the worktree. Moving the clone breaks
the first link. Cloning it again loses the record, with the index and the commits that were not pushed.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sequantd.errors import StepError
from sequantd.git import worktree_admin
from sequantd.git.checkout import Checkout
from sequantd.git.edit_guard import ExternalEditGuard
from sequantd.git.entries import GITLINK
from sequantd.git.left_out import replace_file
from sequantd.git.submodules import is_ours
from sequantd.git.unattended import REFLOG_ACTION
from sequantd.git.worktree import Worktree

Damage = Literal["clone_gone", "clone_moved", "clone_replaced", "branch_deleted"]


@dataclass(frozen=True)
class Attachment:
    """The links between a worktree, its clone and its branch. `scratch` is a path where a worktree may be made."""

    checkout: Checkout
    worktree: Worktree
    scratch: Path

    async def damage(self) -> Damage | None:
        """Return what is broken. A `.git` file that names some other repository is left for `own_git_dir` to refuse."""
        if not (self.checkout.root.is_dir() and self.checkout.common_dir.is_dir()):
            return "clone_gone"
        if not self.worktree.exists():
            return None
        if not self._link_is_valid():
            if find_record(self.checkout.common_dir, self.worktree.path):
                return "clone_moved"
            return "clone_replaced"
        if await self.checkout.branch_tip(self.worktree.branch) is None:
            return "branch_deleted"
        return None

    def follow_moved_clone(self) -> None:
        """Point the worktree at its record's new place. `git worktree repair` would touch the user's worktrees too."""
        record = find_record(self.checkout.common_dir, self.worktree.path)
        assert record
        replace_file(self.worktree.path / ".git", b"gitdir: %b\n" % os.fsencode(record))

    async def attach_to_new_clone(self, commit: str, copied: Collection[str], *, mid_phase: bool) -> None:
        """Give the worktree a new record, whose index holds `commit`. The branch must be there already.

        The untracked files under the paths `copied` came from the user's checkout, and commits go on leaving them out.
        Unless `mid_phase`, every other difference counts as a person's, since it may come from a commit of theirs.
        """
        git = self.checkout.git
        await worktree_admin.add_scratch_worktree(self.checkout, self.scratch, commit)
        await git.run(self.scratch, "symbolic-ref", "HEAD", f"refs/heads/{self.worktree.branch}")
        scratch = Worktree(git, self.scratch, self.worktree.branch)
        if copied:
            paths = [f":(literal){path}" for path in copied]
            our_files = {"GIT_WORK_TREE": str(self.worktree.path)}
            scratch.left_out.add_copied(await scratch.list_files("--others", "--", *paths, env=our_files))
        if not mid_phase:
            await ExternalEditGuard(scratch).accept_nothing()
        replace_file(scratch.git_dir / "gitdir", b"%b\n" % os.fsencode(self.worktree.path / ".git"))
        self.follow_moved_clone()
        await worktree_admin.remove_scratch_worktree(self.checkout, self.scratch)
        await git.run(self.worktree.path, "update-index", "-q", "--ignore-submodules", "--refresh", check=False)

    async def put_branch_at(self, commit: str) -> str | None:
        """Create the branch, or move it. Return the ref that keeps the commit it was at, if that was another."""
        branch = self.worktree.branch
        await worktree_admin.require_unused(self.checkout, branch, except_in=self.worktree.path)
        kept = None
        before = await self.checkout.branch_tip(branch)
        if before and before != commit:
            kept = f"refs/sequantd/saved/{before[:12]}"
            await self.checkout.git.run(self.checkout.root, "update-ref", kept, before)
        await self._set_branch(commit)
        return kept

    async def rename_branch(self, old: str) -> None:
        """Give the local branch `old` today's name, if it exists. `git branch -m` would rewrite the user's config."""
        commit = await self.checkout.branch_tip(old)
        if commit is None:
            return
        if await self.checkout.branch_tip(self.worktree.branch) not in (None, commit):
            message = f"{old} cannot be renamed, since there is a branch {self.worktree.branch} by now."
            raise StepError("environment", message, f"Rename or delete {self.worktree.branch}")
        await self._set_branch(commit)
        if await worktree_admin.worktree_of(self.checkout, old) == self.worktree.path and self.worktree.exists():
            await self.checkout.git.run(
                self.worktree.path, "symbolic-ref", "HEAD", f"refs/heads/{self.worktree.branch}"
            )
        await worktree_admin.delete_branch(self.checkout, old)

    async def detached_submodules(self) -> list[str]:
        """Return the submodules whose `.git` files lead into a clone that is no longer there."""
        found = []
        for entry in await self.worktree.list_files("--stage"):
            name = entry.partition(b"\t")[2]
            directory = self.worktree.full_path(name)
            if not (entry.startswith(GITLINK) and (directory / ".git").is_file()):
                continue
            if not is_ours(directory, self.worktree.git_dir) or not _named_by(directory).is_dir():
                found.append(os.fsdecode(name))
        return sorted(found)

    async def _set_branch(self, commit: str) -> None:
        command = ("update-ref", "-m", f"{REFLOG_ACTION}: attach", f"refs/heads/{self.worktree.branch}", commit)
        await self.checkout.git.run(self.checkout.root, *command)

    def _link_is_valid(self) -> bool:
        """Return False if the `.git` file names nothing, or a record of a new clone that is another worktree's."""
        named = _named_by(self.worktree.path)
        if named.parent == (self.checkout.common_dir / "worktrees").resolve():
            return _worktree_of(named) == self.worktree.path.resolve()
        return named.exists()


def find_record(common_dir: Path, worktree: Path) -> Path | None:
    """Return a clone's record of a worktree, or None if it has none."""
    for record in common_dir.glob("worktrees/*"):
        if _worktree_of(record) == worktree.resolve():
            return record
    return None


def _worktree_of(record: Path) -> Path | None:
    if not (record / "gitdir").is_file():
        return None
    return (record / os.fsdecode((record / "gitdir").read_bytes().strip())).resolve().parent


def _named_by(directory: Path) -> Path:
    """Return the path in a directory's `.git` file."""
    link = (directory / ".git").read_bytes().removeprefix(b"gitdir: ").strip()
    return (directory / os.fsdecode(link.partition(b"\0")[0])).resolve()
