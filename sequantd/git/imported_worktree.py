"""Takes over a branch and a worktree that another tool made."""

import os
from pathlib import Path

from sequantd.git.branch import Branch
from sequantd.git.checkout import Checkout
from sequantd.model.results import Tip


async def local_tip(checkout: Checkout, branch: Branch, remote: str | None, base: str | None) -> Tip | None:
    """Return where the branch stands by what the clone knows, without a fetch."""
    head = await checkout.branch_tip(branch.name)
    if head is None:
        return None
    if base:
        candidates = (f"refs/remotes/{remote}/{base}", f"refs/heads/{base}")
    else:
        candidates = (f"refs/remotes/{remote}/HEAD", "HEAD")
    for ref in candidates:
        commit = await checkout.git.output_or_none(checkout.root, "rev-parse", "--verify", "-q", ref)
        if commit is None:
            continue
        merge_base = await branch.history.merge_base(head, commit)
        if merge_base:
            return await branch.tip(head, merge_base)
    return None


async def adopt(branch: Branch, never_committed: tuple[str, ...], *, mid_exec: bool) -> bool:
    """Take over a worktree, and return whether it holds exec's unfinished work.

    Any other uncommitted change will block the next run.
    """
    worktree = branch.worktree
    uncommitted = await worktree.uncommitted()
    untracked = uncommitted - await worktree.tracked()
    copied = [name for name in untracked if any(map(Path(os.fsdecode(name)).is_relative_to, never_committed))]
    worktree.left_out.add_copied(copied)
    if mid_exec and uncommitted - worktree.left_out.paths:
        await branch.edit_guard.accept()
        return True
    await branch.edit_guard.accept_nothing()
    return False
