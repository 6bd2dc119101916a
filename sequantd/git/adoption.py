"""Taking over a branch and a worktree that another tool made."""

import os
from pathlib import Path

from sequantd.git.branch import Branch
from sequantd.git.checkout import Checkout
from sequantd.model.results import Tip


async def local_tip(checkout: Checkout, branch: Branch, remote: str | None, base: str | None) -> Tip | None:
    """Where the branch stands by what the clone knows, without a fetch."""
    if head := await checkout.branch_tip(branch.worktree.branch):
        for name in (f"refs/remotes/{remote}/{base or 'HEAD'}", f"refs/heads/{base}" if base else "HEAD"):
            known = await checkout.git.output_or_none(checkout.root, "rev-parse", "--verify", "-q", name)
            if known and (common := await branch.history.merge_base(head, known)):
                return await branch.tip(head, common)
    return None


async def adopt(branch: Branch, never_committed: tuple[str, ...], *, mid_exec: bool) -> bool:
    """True if the worktree holds exec's unfinished work. Any other uncommitted change will block the next run."""
    worktree = branch.worktree
    untracked = await worktree.uncommitted() - await worktree.tracked()
    copied = [name for name in untracked if any(map(Path(os.fsdecode(name)).is_relative_to, never_committed))]
    worktree.left_out.add_copied(copied)
    unfinished = mid_exec and bool(await worktree.uncommitted() - worktree.left_out.paths)
    await (branch.edit_guard.accept() if unfinished else branch.edit_guard.accept_nothing())
    return unfinished
