"""The steps that remove a worktree, after keeping whatever would be lost with it."""

from contextlib import suppress

from sequantd.engine import keep_work
from sequantd.engine.context import Context
from sequantd.engine.pull_status import refresh_pull
from sequantd.errors import HttpError, StepError
from sequantd.model import events as ev


async def discard(ctx: Context, *, with_branch: bool) -> str | None:
    """Back up the work and remove the worktree. Return the ref of the backup, if there was anything to back up."""
    branch = ctx.bare_branch
    await branch.remove_half_made()
    branch.remove_locks()
    await keep_work.take_over_agents_git(ctx)
    ref = await branch.backup.save()
    if ref:
        await ctx.append(ev.WorkSaved(ref))
    await keep_work.keep_unsaved_files(ctx, backup=ref)
    await branch.backup.remove(with_branch=with_branch)
    await ctx.append(ev.WorktreeRemoved(with_branch))
    return ref


async def clean_up(ctx: Context) -> None:
    """Remove the worktree and the branch of a closed pull request, unless they hold more than it does."""
    with suppress(HttpError):
        await refresh_pull(ctx.runtime, ctx.state.ref)  # it may have been reopened while the daemon was down
    reason = await _reason_to_keep(ctx)
    now = ctx.runtime.log.state(ctx.state.ref)
    if not now or now.scheduling.taken or now.publication != ctx.state.publication:
        return  # a person has other plans for it
    if reason:
        await ctx.append(ev.WorktreeKept(reason))
        return
    await ctx.append(ev.CleanupStarted())
    await keep_work.keep_unsaved_files(ctx)
    await ctx.bare_branch.backup.remove(with_branch=True)
    await ctx.append(ev.WorktreeRemoved(with_branch=True))


async def _reason_to_keep(ctx: Context) -> str | None:
    state = ctx.state
    backup = ctx.bare_branch.backup
    closed = state.publication.closed
    remote = state.run.target.remote
    assert closed and remote
    try:
        await keep_work.take_over_agents_git(ctx)
        if state.run.target.worktree or state.implementation.imported:
            return "the daemon did not make it"
        pull_ref = ctx.forge.pull_ref(closed.number)
        return await backup.reason_to_keep(remote, pull_ref, closed.head, ctx.state.run.target.forge)
    except StepError as error:
        return error.failure.message.rstrip(".")
