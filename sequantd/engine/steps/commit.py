"""The step that commits what a writing phase changed."""

from contextlib import suppress

from sequantd.engine import keep_work
from sequantd.engine.base_branch import base_under, fetch_base
from sequantd.engine.context import Context
from sequantd.engine.public_text import public
from sequantd.engine.restore import require_no_operation, restore
from sequantd.engine.steps.prepare import dependencies_changed
from sequantd.errors import HookFailed, MissingBaseError, Outage, StepError
from sequantd.forge.render.commit_message import commit_message
from sequantd.git.staging import Staged
from sequantd.git.status import WorktreeStatus
from sequantd.model import events as ev
from sequantd.model.artifacts import LISTED
from sequantd.model.results import Tip
from sequantd.workflow import branch_policy
from sequantd.workflow.steps import Commit


async def commit(ctx: Context, step: Commit) -> None:
    """Stage and commit the change, or log the artifacts or the hook that stand in the way."""
    state = ctx.state
    branch = ctx.branch
    message = commit_message(step.subject, public(ctx, step.body), state.ref)
    await _require_no_markers(ctx)
    await ctx.append(ev.CommitRequested(message.partition("\n")[0]))

    await branch.refresh_hooks(state.tip.base)
    status = await branch.worktree.status()
    if status.head != state.tip.head:
        # A sandboxed agent's `git pull` moves only its own copy of the remote's branches.
        with suppress(Outage, MissingBaseError):
            await fetch_base(ctx, state.base.branch)
        status = await branch.worktree.status()
    staged = await _stage(ctx, status)
    if staged.artifacts:
        await ctx.append(ev.ArtifactsFound(staged.artifacts[:LISTED]))
        return
    try:
        head = await branch.commit(staged, message)
    except HookFailed as failure:
        await ctx.append(ev.HookRejected("commit", failure.sha, failure.output))
        return

    branch.agent_git.forget_stash()
    tip = await _sign(ctx, head, head_before=staged.head)
    await keep_work.keep_displaced_files(ctx)
    await restore(ctx, tip.head)  # a hook may change files every time that it runs
    needs_setup = state.workspace.conflict is not None and await dependencies_changed(ctx, tip)
    await ctx.append(ev.ChangesCommitted(tip, needs_setup))


async def stage(ctx: Context) -> Staged:
    """Stage what a writing phase changed."""
    return await _stage(ctx, await ctx.branch.worktree.status())


async def _stage(ctx: Context, status: WorktreeStatus) -> Staged:
    state = ctx.state
    require_no_operation(ctx)
    await _require_built_on_our_work(ctx, status)
    head = await ctx.branch.worktree.return_to_branch(status)

    since = state.tip.head
    if state.implementation.pending:
        since = state.implementation.pending.since
    base = state.tip.base
    if state.workspace.conflict:
        base = state.workspace.conflict.base
    elif head != state.tip.head:  # the agent may have pulled in more of the base
        base = await base_under(ctx, head)
    rejected_tree = None
    hook_failure = state.implementation.hook_failure
    if hook_failure and hook_failure.action == "commit":
        rejected_tree = hook_failure.sha
    return await ctx.branch.stage(head=head, since=since, base=base, rejected_tree=rejected_tree)


async def _require_built_on_our_work(ctx: Context, status: WorktreeStatus) -> None:
    """Fail if the agent's HEAD has lost the work so far. On the branch itself, it may have rewritten its commits."""
    branch = ctx.branch
    tip = ctx.state.tip
    ancestor = tip.head
    if status.on_branch:
        ancestor = tip.base
    if not await branch.history.contains(status.head, ancestor):
        message = "The agent left the worktree on a commit that is not built on the work so far."
        raise StepError("environment", message, f"Put {branch.worktree.path} back on {branch.name} at {tip.head[:12]}")


async def _require_no_markers(ctx: Context) -> None:
    conflict = ctx.state.workspace.conflict
    if conflict is None:
        return
    marked = await ctx.branch.rebaser.with_markers(conflict.paths, conflict.tip.head, conflict.base)
    if marked:
        raise StepError(
            "conflict", f"{marked[0]} still holds conflict markers.", "Resolve them by hand, with `take` and `release`"
        )


async def _sign(ctx: Context, head: str, *, head_before: str) -> Tip:
    """Sign the new commits, the agent's own too, and return where the branch then stands."""
    state = ctx.state
    base = state.tip.base
    if state.workspace.conflict or head_before != state.tip.head:
        base = await base_under(ctx, head)
    agents_since = branch_policy.agents_commits_since(state, head_before)
    head = await ctx.branch.signer.sign(head, base, agents_since)
    return await ctx.branch.tip(head, base)
