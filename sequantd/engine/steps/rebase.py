"""The steps that bring the branch up to date before it is pushed, by a rebase or a merge.

`workflow/branch_policy.py` chooses between the two, and `git/rebase.py` runs them.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sequantd.engine import keep_work
from sequantd.engine.base_branch import base_under
from sequantd.engine.context import Context
from sequantd.engine.remote_branch import (
    adopted_tip,
    fetch_base_and_remote_tip,
    fetch_remote_tip,
    take_in_others_commits,
)
from sequantd.engine.restore import require_untouched, restore
from sequantd.engine.steps.prepare import dependencies_changed
from sequantd.errors import CredentialsLockedError, Outage, StepError
from sequantd.git.rebase import Conflict
from sequantd.model import events as ev
from sequantd.model.artifacts import LISTED
from sequantd.model.results import Tip
from sequantd.workflow import branch_policy


@dataclass(frozen=True)
class Update:
    """What bringing the branch up to date came to."""

    tip: Tip
    method: Literal["none", "rebase", "merge"]
    took_commits: bool  # the change now holds commits that no review has seen
    conflicts: tuple[str, ...] = ()  # the merge was left unfinished in the worktree, with these paths in conflict


async def update_branch(ctx: Context) -> None:
    """Make the branch fit to push, and bring it up to date with the remote branch and with its base."""
    state = ctx.state
    branch = ctx.branch
    await ctx.append(ev.UpdateRequested())
    if state.rebases:
        fetched, remote_tip = await fetch_base_and_remote_tip(ctx, state.base.branch)
        latest_base = fetched.base
    elif state.run.target.adopted:
        _, remote_tip = await fetch_base_and_remote_tip(ctx, state.base.branch)  # its author may have rebased it
        latest_base = state.tip.base
    else:
        await branch.remove_half_made()
        remote_tip = await fetch_remote_tip(ctx)
        latest_base = state.tip.base
    require_untouched(ctx, await branch.worktree.status())

    head, rewritten = await _rewrite_corrected_commits(ctx)
    try:
        update = await _combine(ctx, head, remote_tip, latest_base)
    except (Outage, StepError) as error:
        may_be_repeated = isinstance(error, Outage | CredentialsLockedError)
        if rewritten or may_be_repeated:
            await branch.rebaser.undo(state.tip.head)  # the log knows only that commit
        raise
    await _update_submodules(ctx, update, latest_base)
    await keep_work.keep_displaced_files(ctx)
    if rewritten:
        await ctx.append(rewritten)

    shared = branch_policy.is_shared(state, remote_tip)
    if update.conflicts:
        marked = await branch.rebaser.with_markers(update.conflicts, update.tip.head, latest_base)
        unmarked = tuple(path for path in update.conflicts if path not in marked)
        await ctx.append(ev.ConflictFound(update.tip, latest_base, update.conflicts, shared, unmarked))
        branch.rebaser.mark_finished()
    else:
        needs_setup = await dependencies_changed(ctx, update.tip)
        theirs = await adopted_tip(ctx, update.tip.head, remote_tip)
        await ctx.append(ev.BranchUpdated(update.tip, update.method, needs_setup, shared, update.took_commits, theirs))


async def is_resolved(ctx: Context, conflict: ev.ConflictFound) -> bool:
    """Return whether merger has resolved the conflict.

    A file without markers looks resolved from the start, so merger has to have done something about it.
    """
    branch = ctx.branch
    if not branch.worktree.operation():
        committed = await branch.history.contains(await branch.worktree.head(), conflict.base)
        if not committed:
            return False  # the merge was aborted
    if await branch.rebaser.with_markers(conflict.paths, conflict.tip.head, conflict.base):
        return False
    return not await branch.rebaser.untouched(conflict.unmarked)


async def undo_merge(ctx: Context) -> None:
    """Take back a merge that was left in conflict, unless a person has finished or aborted it."""
    worktree = ctx.branch.worktree
    if ctx.state.scheduling.has_failed or (worktree.exists() and worktree.operation() == "merge"):
        await ctx.branch.rebaser.quit_merge()
        await restore(ctx, ctx.state.tip.head, move_new_files=True)
    await ctx.append(ev.MergeUndone())


async def _rewrite_corrected_commits(ctx: Context) -> tuple[str, ev.WorkKept | None]:
    """Rewrite the commits that hold an artifact or a secret which a later commit has removed.

    Return the new head, and the event that says where the old commits are kept.
    """
    tip = ctx.state.tip
    if not ctx.state.run.options.pr:
        return tip.head, None
    branch = ctx.branch
    secrets = ctx.runtime.log.secrets
    versions = await branch.corrected_versions(tip, secrets.of(None), secrets.of(ctx.state.ref))
    if not versions:
        return tip.head, None
    paths = sorted({os.fsdecode(path) for path, _ in versions})
    kept = ev.WorkKept("rewritten", await branch.worktree.keep(tip.head), tuple(paths[:LISTED]))
    return await branch.rewrite_without(tip, versions), kept


async def _combine(ctx: Context, our_head: str, remote_tip: str | None, latest_base: str) -> Update:
    """Take in what others pushed to the branch, and then the base's latest commit."""
    state = ctx.state
    branch = ctx.branch
    base = state.tip.base
    description = state.base.built_on or ""
    head = await take_in_others_commits(ctx, our_head, remote_tip)
    took_commits = head != our_head
    if state.run.target.adopted and not state.rebases:
        return Update(await branch.tip(head, await base_under(ctx, head)), "none", took_commits)

    method = branch_policy.how_to_update(
        base_moved=latest_base != base,
        shared=branch_policy.is_shared(state, remote_tip),
        has_merges=await branch.history.has_merges(head, base),
    )
    if method == "none":
        return Update(await branch.tip(head, base), "none", took_commits)
    if method == "rebase":
        with suppress(Conflict):  # as a merge, it has to be resolved once and not for each commit
            head = await branch.rebaser.rebase(base, latest_base, description)
            head = await branch.signer.sign(head, latest_base)
            return Update(await branch.tip(head, latest_base), "rebase", took_commits)

    if not await branch.history.contains(latest_base, base):
        took_commits = True  # what the base has dropped is now ours
    for_merger = branch_policy.merger_gets_a_turn(state)
    try:
        head = await branch.rebaser.merge(latest_base, description, leave_conflicts=for_merger)
    except Conflict as conflict:
        if not for_merger:
            raise
        return Update(await branch.tip(head, base), "merge", took_commits=True, conflicts=tuple(conflict.paths))
    return Update(await branch.tip(head, latest_base), "merge", took_commits)


async def _update_submodules(ctx: Context, update: Update, latest_base: str) -> None:
    branch = ctx.branch
    if update.conflicts:
        with suppress(StepError):  # one of the conflicts may be a submodule's
            await branch.update_submodules(latest_base)
    elif update.tip.head != ctx.state.tip.head:
        try:
            await branch.update_submodules(update.tip.base)
        except (Outage, StepError):
            await branch.rebaser.undo(ctx.state.tip.head)
            raise
