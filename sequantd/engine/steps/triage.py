"""The step that has an agent triage an issue, and the checkout that all of a clone's triage shares.

The scheduler lets one of those runs work at a time. The first makes the checkout, and the last removes it.
"""

from contextlib import suppress

from sequantd.engine.context import Context
from sequantd.engine.steps import agent
from sequantd.errors import Outage, StepError
from sequantd.process.disk import require_room_for_worktree
from sequantd.workflow.decide import next_step
from sequantd.workflow.steps import Finish, Triage


async def triage(ctx: Context, step: Triage) -> None:
    """Put the checkout in order, since an agent without a sandbox can have changed it, and run one attempt."""
    async with ctx.runtime.lock(str(ctx.worktree)):
        if not ctx.worktree.exists():
            require_room_for_worktree(ctx.worktree, ctx.runtime.settings.min_free_disk_mb)
        await ctx.bare_branch.checkout_at(ctx.worktree).reset(ctx.state.tip.head)
        await agent.run_phase(ctx, step)


async def remove_checkout_if_last(ctx: Context) -> None:
    """Remove the checkout as a run of triage ends, unless another needs it. What stays is left to `clean`."""
    if ctx.state.run.triage is None or _is_needed_by_another(ctx):
        return
    async with ctx.runtime.lock(str(ctx.worktree)):
        with suppress(OSError, Outage, StepError):
            await ctx.bare_branch.checkout_at(ctx.worktree).remove()


def _is_needed_by_another(ctx: Context) -> bool:
    log = ctx.runtime.log
    group = ctx.state.run.relations.group
    others = (log.known(entry.ref) for entry in log.queue() if entry.relations.group == group)
    return any(not isinstance(next_step(other), Finish) for other in others)
