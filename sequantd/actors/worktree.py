"""Steps that make, mend and commit to the worktree."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from sequantd.actors.context import Context
from sequantd.forge.texts import commit_message
from sequantd.settings.lockfiles import touches_dependencies
from sequantd.workflow import events as ev
from sequantd.workflow.results import Tip
from sequantd.workflow.steps import Commit

RESTORE_SECONDS = 20


async def prepare(ctx: Context) -> None:
    ctx.append(ev.WorktreeRequested(str(ctx.worktree)))
    found = await ctx.branch.prepare()
    needs_setup = found.created or await _dependencies_changed(ctx, found.tip)
    ctx.append(
        ev.WorktreeReady(str(ctx.worktree), found.base_branch, found.tip, needs_setup, found.shared, found.copied)
    )


async def recover(ctx: Context) -> None:
    ctx.branch.files.remove_locks()
    if ctx.state.run.effect == "update":
        await ctx.branch.undo_update()
    elif ctx.state.run.effect == "read":
        await _restore(ctx)
    ctx.append(ev.WorktreeRecovered())


async def commit(ctx: Context, step: Commit) -> None:
    writing = ctx.state.work.writing
    assert writing is not None
    message = commit_message(step.subject)
    ctx.append(ev.CommitRequested(message.strip()))
    tip = await ctx.branch.commit(writing.since, message)
    await _restore(ctx, tip.head)  # a hook may have changed files without staging them
    ctx.append(ev.ChangesCommitted(tip))


async def update(ctx: Context) -> None:
    ctx.append(ev.UpdateRequested())
    done = await ctx.branch.update()
    needs_setup = await _dependencies_changed(ctx, done.tip)
    ctx.append(ev.BranchUpdated(done.tip, done.method, needs_setup, done.shared, done.took_commits))


@asynccontextmanager
async def unchanged(ctx: Context) -> AsyncIterator[None]:
    """Around whatever must not write: what is checked, reviewed and pushed has to be the same commit."""
    await ctx.branch.require_untouched()
    try:
        yield
    finally:
        with trio.move_on_after(RESTORE_SECONDS, shield=True):
            await _restore(ctx)


async def _restore(ctx: Context, head: str | None = None) -> None:
    patch = ctx.output_file("restored.patch")
    if await ctx.branch.files.restore(head or ctx.state.work.tip.head, patch):
        ctx.append(ev.FilesRestored(str(patch)))


async def _dependencies_changed(ctx: Context, tip: Tip) -> bool:
    before = ctx.state.work.tip.head
    return before not in ("", tip.head) and touches_dependencies(
        await ctx.branch.history.changed_paths(before, tip.head)
    )
