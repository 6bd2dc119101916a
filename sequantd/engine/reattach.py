"""Attaches the worktree again at the start of a run, after its clone or its branch has changed. Its files stay."""

from contextlib import suppress

from sequantd.engine import keep_work
from sequantd.engine.context import Context
from sequantd.engine.remote_branch import fetch_remote_tip
from sequantd.errors import Outage, StepError
from sequantd.git.attachment import Damage
from sequantd.git.errors import clone_gone_error
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import Tip
from sequantd.workflow import branch_policy

FAILURES: dict[Damage, Failure] = {
    "clone_gone": clone_gone_error().failure,
    "clone_moved": Failure("environment", "The clone was moved. A retry continues with the worktree's files."),
    "clone_replaced": Failure("environment", "The clone was replaced. A retry continues with the worktree's files."),
    "branch_deleted": Failure("environment", "The branch was deleted. A retry restores it, with the worktree's files."),
}


async def failure_from_damage(ctx: Context) -> Failure | None:
    """Return what has happened to the clone or the branch, if anything. It explains any other error of a step."""
    with suppress(OSError, Outage, StepError):
        damage = await ctx.bare_branch.attachment.damage()
        if damage and ctx.now.workspace.prepared:  # until then, the error is that of a repair
            return FAILURES[damage]
    return None


async def reattach(ctx: Context) -> bool:
    """Make one repair that the worktree needs. Return whether it did, since the run's next step may then be another.

    Once the run has begun its work it stops instead, because what it knows of the clone's config is out of date.
    """
    attachment = ctx.bare_branch.attachment
    old_branch = ctx.state.workspace.old_branch
    damage = await attachment.damage()
    if damage == "clone_gone" or (damage and ctx.state.workspace.prepared):
        raise StepError("environment", FAILURES[damage].message, FAILURES[damage].remedy)

    if damage == "clone_moved":
        await ctx.append(ev.WorktreeReattached(ctx.state.tip))
        attachment.follow_moved_clone()
        await _replace_submodules(ctx)
    elif damage == "clone_replaced":
        await _attach_to_new_clone(ctx)
    elif old_branch:
        await attachment.rename_branch(old_branch)
        await ctx.append(ev.BranchRenamed(old_branch, ctx.state.run.target.branch))
    elif damage == "branch_deleted":
        await _restore_branch(ctx)
    else:
        return False
    return True


async def _attach_to_new_clone(ctx: Context) -> None:
    branch = ctx.bare_branch
    commit = await _restore_branch(ctx)
    copied = {*_ever_copied(ctx), *branch.hook_directories()}
    await branch.attachment.attach_to_new_clone(commit, copied, mid_phase=ctx.now.implementation.pending is not None)
    await _replace_submodules(ctx)


def _ever_copied(ctx: Context) -> set[str]:
    """Return the paths in any run's `copy` setting. The new clone may lack the settings file that had them."""
    events = (record.event for record in ctx.runtime.log.records(ctx.state.ref))
    return {path for event in events if isinstance(event, ev.RunEnqueued) for path in event.options.copy}


async def _replace_submodules(ctx: Context) -> None:
    await keep_work.keep_detached_submodules(ctx)
    if ctx.now.tip.base:
        await ctx.branch.update_submodules(ctx.now.tip.base)


async def _restore_branch(ctx: Context) -> str:
    """Put the branch at the commit that the worktree's files are built on, and return that."""
    tip = await _last_surviving_tip(ctx)
    await ctx.append(ev.WorktreeReattached(tip, lost_commits=ctx.state.tip.head not in ("", tip.head)))
    kept = await ctx.bare_branch.attachment.put_branch_at(tip.head)
    if kept:
        await ctx.append(ev.WorkKept("replaced", kept))
    return tip.head


async def _last_surviving_tip(ctx: Context) -> Tip:
    """Return the last of the issue's commits that the clone or the remote has, or else the base's that they were on."""
    state = ctx.state
    branch = ctx.bare_branch
    history = branch.history
    if state.tip.head and await history.has(state.tip.head):
        return state.tip

    base_branch, base = await branch.fetch_base(branch_policy.base_branch_name(state))
    if not state.tip.head:  # it was interrupted before any work
        return await branch.tip(base, base)
    await fetch_remote_tip(ctx)
    if state.base.parent and state.run.target.push_remote:
        await branch.push_remote.fetch_if_present(state.base.parent.branch)
    if state.run.target.remote and not await history.has(state.tip.base):
        await branch.base_remote.deepen(base_branch)

    for commit in (state.tip.head, state.publication.last_pushed, state.tip.base):
        if commit and await history.has(commit) and await history.contains(commit, state.tip.base):
            return await branch.tip(commit, state.tip.base)
    message = "The clone lacks the commit that the worktree's files are built on."
    raise StepError(
        "environment", message, f"Move {ctx.worktree} away, to keep its files, and add --fresh to the retry"
    )
