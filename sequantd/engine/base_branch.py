"""Find the commit that the branch belongs on."""

from sequantd.engine.context import Context


async def fetch_base(ctx: Context) -> tuple[str, str]:
    return await ctx.branch.base()


async def base_under(ctx: Context, head: str) -> str:
    return await ctx.bare_branch.base_under(head)
