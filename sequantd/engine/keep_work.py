"""Keeps what an agent or a person wrote and the branch does not hold."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from sequantd.git.agent_git import UnreadableError
from sequantd.git.worktree import move_files
from sequantd.model import events as ev
from sequantd.model.artifacts import LISTED

if TYPE_CHECKING:
    from sequantd.engine.context import Context

logger = logging.getLogger(__name__)


async def take_over_agents_git(ctx: "Context") -> None:
    """Bring what a sandboxed agent did with git into the real repository, if that is still to be done."""
    branch = ctx.bare_branch
    if not branch.agent_git.is_pending():
        return
    branch.remove_locks()
    try:
        refs = await branch.agent_git.take_over()
    except UnreadableError as error:
        # The files in the worktree are still there to be committed.
        logger.warning("the agent's git directory for %s cannot be read: %s", ctx.state.ref, error)
        directory = branch.agent_git.directory
        if directory.exists():
            await _move(ctx, "unreadable", [directory.name], directory.parent)
    else:
        await ctx.append(*(ev.WorkKept("stashed", ref) for ref in refs))
    branch.agent_git.finish()


async def keep_displaced_files(ctx: "Context") -> None:
    """Keep the untracked files that a rebase or a merge replaced, or that the agent took out of its change."""
    branch = ctx.bare_branch
    if branch.worktree.exists() and branch.displaced.directory.exists():
        await _move(ctx, "displaced", branch.displaced.names(), branch.displaced.directory)
        shutil.rmtree(branch.displaced.directory)


async def keep_unsaved_files(ctx: "Context", backup: str | None = None) -> None:
    """Keep the files that would be lost with the worktree, which is about to be removed. `backup` is a ref."""
    branch = ctx.bare_branch
    await keep_displaced_files(ctx)
    if branch.worktree.exists():
        await _move(ctx, "untracked", await branch.unsaved.find(backup), branch.worktree.path)


async def keep_detached_submodules(ctx: "Context") -> None:
    """Move away the submodules that a moved or replaced clone has left broken, so that they are checked out again."""
    branch = ctx.bare_branch
    names = await branch.attachment.detached_submodules()
    await _move(ctx, "submodules", names, branch.worktree.path)
    for name in names:
        (branch.worktree.path / name).mkdir()  # as git leaves a submodule that is not checked out


async def _move(ctx: "Context", why: ev.KeptBecause, names: Sequence[str], source: Path) -> None:
    if names:
        directory = ctx.output_file("kept")
        await ctx.append(ev.WorkKept(why, str(directory), tuple(names[:LISTED])))
        await trio.to_thread.run_sync(move_files, names, source, directory)
