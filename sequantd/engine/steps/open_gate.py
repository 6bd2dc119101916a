"""The step that opens the ready gate."""

from sequantd.engine.context import Context
from sequantd.model import events as ev


async def open_gate(ctx: Context) -> None:
    """Log that the gate is open, and whether the branch has anything for it to judge."""
    worktree = ctx.branch.worktree
    tip = ctx.state.tip
    if tip.files or not worktree.exists() or await worktree.head() != tip.head:
        await ctx.append(ev.GateOpened())
    elif await worktree.uncommitted() - worktree.left_out.paths:
        await ctx.append(ev.GateOpened("UNCOMMITTED_ONLY"))
    else:
        await ctx.append(ev.GateOpened("NO_IMPLEMENTATION"))
