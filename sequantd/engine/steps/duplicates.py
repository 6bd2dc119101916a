"""The step that looks for someone else's pull request that closes the issue."""

from sequantd.engine.context import Context
from sequantd.engine.duplicate_search import search, search_for_a_note
from sequantd.workflow.steps import SearchDuplicates


async def search_duplicates(ctx: Context, step: SearchDuplicates) -> None:
    """Log what the forge says. Whether the run goes on is decided from that."""
    state = ctx.state
    ask = search_for_a_note
    if state.run.duplicates.policy.action == "block":
        ask = search  # the answer decides, so the run waits for it
    await ctx.append(await ask(ctx.runtime, state.ref, state.run.target, step.before_pushing))
