"""Finds the commit that an issue's branch belongs on: its base branch's, or in a chain its parent's."""

from collections.abc import Sequence
from dataclasses import replace

from sequantd.engine.context import Context
from sequantd.engine.renamed_base import new_name_of_base
from sequantd.errors import AwaitingPoll, MissingBaseError, StepError
from sequantd.git.branch import Fetched
from sequantd.model.relations import StackParent
from sequantd.workflow import branch_policy


async def fetch_base(ctx: Context, name: str | None, pushed: Sequence[str] = ()) -> Fetched:
    """Fetch the base branch `name`, and with it the branches `pushed` of the push remote.

    The `base` that it returns is the commit that the issue's branch belongs on today.
    """
    fetched = await ctx.branch.fetch(name, pushed)
    may_be_stale = fetched.base_is_local and ctx.state.run.target.remote and name == ctx.state.base.branch
    if may_be_stale and await new_name_of_base(ctx.runtime, ctx.state, ctx.branch.base_remote, fetched.base_branch):
        raise MissingBaseError(fetched.base_branch)  # the local branch is only left over from before the rename
    if ctx.state.base.parent:
        return replace(fetched, base=await _fetch_parent(ctx, ctx.state.base.parent))
    return fetched


async def fork_point(ctx: Context, head: str, base: str, base_branch: str, *, shared: bool) -> str:
    """Return the commit at which the branch's own commits begin.

    If the base was rewritten or exchanged, the merge base counts its old commits as ours. Unless a rebase is going to
    drop them, they are part of the pull request, and qa has to see them.
    """
    branch = ctx.branch
    history = branch.history
    merge_base = await history.merge_base(head, base)
    if merge_base is None and ctx.state.run.target.remote:
        await branch.base_remote.deepen(base_branch)
        merge_base = await history.merge_base(head, base)

    old_base = ctx.state.tip.base
    if branch_policy.drops_old_base(ctx.state, base_branch, shared=shared) and old_base not in ("", merge_base):
        built_on_old_base = await history.contains(head, old_base)
        if built_on_old_base and (merge_base is None or await history.contains(old_base, merge_base)):
            return old_base
    if merge_base is None:
        message = f"{branch.name} and {base_branch} have no history in common."
        raise StepError("environment", message, "Add --base BRANCH to the retry")
    return merge_base


async def base_under(ctx: Context, head: str) -> str:
    """Return the newest commit of the base that `head` holds. An agent or a person may have pulled in more of it."""
    state = ctx.state
    branch = ctx.bare_branch
    base = state.tip.base
    conflict = state.workspace.conflict
    if conflict and await branch.history.contains(head, conflict.base):
        base = conflict.base

    if not (state.run.target.remote and state.base.branch):
        return base
    last_fetched = await branch.base_remote.last_fetched(state.base.branch)
    if last_fetched is None:
        return base
    merge_base = await branch.history.merge_base(head, last_fetched)
    if merge_base and await branch.history.contains(merge_base, base):
        return merge_base
    return base


async def _fetch_parent(ctx: Context, parent: StackParent) -> str:
    """Return the parent's commit. What was pushed comes first, since the local branch may be amid a revision."""
    state = ctx.state
    if state.run.options.pr and state.run.target.push_remote:
        pushed = await ctx.branch.push_remote.fetch_if_present(parent.branch)
        if pushed:
            return pushed
    gone = f"the branch of {parent.ref.short_name}, which this is built on, is gone"
    if branch_policy.waits_for_missing_parent(state):
        raise AwaitingPoll(gone)
    local = await ctx.branch.local_tip(parent.branch)
    if local:
        return local
    if state.tip.base:
        return state.tip.base
    raise StepError("environment", f"{gone.capitalize()}.", "To leave the chain, add --base BRANCH to the retry")
