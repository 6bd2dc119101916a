"""The step that clears away what an interrupted step left half done in the worktree."""

from sequantd.engine import keep_work
from sequantd.engine.context import Context
from sequantd.engine.restore import restore
from sequantd.model import events as ev


async def recover(ctx: Context) -> None:
    """Remove stale locks, and undo what the log does not know of, so that the step can simply run again."""
    branch = ctx.branch
    effect = ctx.state.workspace.effect
    await branch.remove_half_made()
    branch.remove_locks()
    if branch.worktree.exists():
        await _undo_rebase_or_merge(ctx)
    if effect == "read":
        await _undo_edits(ctx)
    await ctx.append(ev.WorktreeRecovered(needs_setup=effect == "prepare"))


async def _undo_rebase_or_merge(ctx: Context) -> None:
    rebaser = ctx.branch.rebaser
    workspace = ctx.state.workspace
    if workspace.conflict:  # it was logged, so it is merger's to finish
        rebaser.mark_finished()
    start = await rebaser.abandon()
    if start:
        await restore(ctx, start, move_new_files=True)
    rebaser.mark_finished()
    if workspace.effect == "update":
        await rebaser.undo(workspace.tip.head)
    ctx.branch.displaced.put_back()
    await keep_work.keep_displaced_files(ctx)


async def _undo_edits(ctx: Context) -> None:
    """Undo what a step that should only read has written."""
    if ctx.state.implementation.pending:
        await restore(ctx, None)
        return
    # New commits may be a person's, made while the daemon was down. The next step finds them, and blocks.
    head = ctx.state.tip.head
    if await ctx.branch.worktree.head() == head:
        await restore(ctx, head)
