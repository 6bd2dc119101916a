"""The step that looks for someone else's pull request that closes the issue."""

from sequantd.engine.context import Context
from sequantd.engine.duplicate_search import search
from sequantd.workflow.steps import SearchDuplicates


async def search_duplicates(ctx: Context, step: SearchDuplicates) -> None:
    """Log what the forge says. Whether the run goes on is decided from that."""
    await ctx.append(await search(ctx.runtime, ctx.state.ref, ctx.state.run.target, step.before_pushing))
