"""The issue's branch on the remote."""

from sequantd.engine.context import Context


async def push_branch(ctx: Context) -> None:
    await ctx.branch.push()


async def head_to_merge(ctx: Context) -> str | None:
    return await ctx.bare_branch.as_it_would_be_merged()
