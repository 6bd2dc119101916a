"""Undo what a step must not have written."""

from sequantd.engine.context import Context
from sequantd.engine.steps.worktree import unchanged as unchanged


def require_no_operation(ctx: Context) -> None:
    ctx.bare_branch.require_no_operation()
