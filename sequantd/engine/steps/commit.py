"""Commit what a writing phase changed."""

from sequantd.engine.context import Context
from sequantd.git.staging import Staged


async def stage(ctx: Context) -> Staged:
    return await ctx.branch.stage()
