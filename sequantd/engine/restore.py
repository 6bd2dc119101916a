"""Checks that the worktree is as the log says, and undoes what a step must not have written."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from sequantd.engine.context import Context
from sequantd.errors import StepError
from sequantd.git.edit_guard import external_changes_error
from sequantd.git.status import WorktreeStatus
from sequantd.git.worktree import Edits
from sequantd.model import events as ev
from sequantd.workflow import branch_policy


def require_no_operation(ctx: Context) -> None:
    """Fail if a person has left a rebase, a merge or the like unfinished in the worktree."""
    worktree = ctx.bare_branch.worktree
    operation = worktree.operation()
    if operation and not branch_policy.allows_operation(ctx.state, operation):
        message = f"A {operation} is in progress in the worktree."
        raise StepError("conflict", message, f"Finish or abort it in {worktree.path}")


def require_idle(ctx: Context, status: WorktreeStatus) -> None:
    """Fail if the worktree has uncommitted changes that no phase accounts for. Those are a person's."""
    require_no_operation(ctx)
    if ctx.state.implementation.pending:
        return
    branch = ctx.branch
    if not status.on_branch:
        message = "The worktree is no longer on its branch."
        raise StepError("environment", message, f"Switch {branch.worktree.path} back to {branch.name}")
    if status.dirty:
        raise external_changes_error(branch.worktree.path, [])


def require_untouched(ctx: Context, status: WorktreeStatus) -> None:
    """Fail unless the worktree is idle, and on the commit that the log has."""
    require_idle(ctx, status)
    if status.head != ctx.state.tip.head:
        message = "The branch gained commits during the run that the daemon did not make. A retry takes them in."
        raise StepError("environment", message)


@dataclass
class Undone:
    """What `unchanged` had to undo in tracked files. It is filled in when the block ends."""

    edits: Edits | None = None


@asynccontextmanager
async def unchanged(ctx: Context, *, may_add_files: bool = True) -> AsyncIterator[Undone]:
    """Undo whatever the block writes, since what is checked, reviewed and pushed has to be the same commit."""
    branch = ctx.branch
    undone = Undone()
    head = None
    status = None
    if not ctx.state.implementation.pending:
        head = ctx.state.tip.head
        status = await branch.worktree.status()
        require_untouched(ctx, status)
    if not may_add_files:
        await branch.worktree.record_untracked(status)

    async with AsyncExitStack() as stack:
        if may_add_files:
            await stack.enter_async_context(branch.unsaved.recording_output())
        try:
            yield undone
        finally:
            # With no time limit. An edit that went unseen would count as a pass, and one that stayed as the user's.
            with trio.CancelScope(shield=True):
                branch.remove_locks()
                undone.edits = await restore(ctx, head, move_new_files=not may_add_files)


async def restore(ctx: Context, head: str | None, *, move_new_files: bool = False) -> Edits | None:
    """Put the worktree back to a commit, and keep what that undoes. Return the edits to tracked files.

    With no commit it goes back to what is staged. That is for setup that ran amid a phase's uncommitted work.
    """
    worktree = ctx.branch.worktree
    patch = ctx.output_file("restored.patch")
    directory = ctx.output_file("files")
    await ctx.branch.agent_git.return_stashed_files()

    status = await worktree.status()
    ref = None
    edits = None
    if head is None or not status.is_clean_at(head):
        if head:
            ref = await worktree.rewind(status, head)
        edits = await worktree.discard_unstaged(patch)
        status = await worktree.status()
    moved = move_new_files and worktree.move_new_files(status, directory)
    if head is None:
        await worktree.record_untracked()

    if edits or ref or moved:
        restored = ev.FilesRestored(ref=ref)
        if edits:
            restored = replace(restored, patch=str(patch))
        if moved:
            restored = replace(restored, files=str(directory))
        await ctx.append(restored)
    return edits
