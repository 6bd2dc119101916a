"""Fetches, takes in and pushes the issue's branch on the remote, where other people may push too."""

from typing import assert_never

from sequantd.engine.base_branch import fetch_base
from sequantd.engine.context import Context
from sequantd.errors import StepError
from sequantd.git.branch import Branch, Fetched
from sequantd.git.remote import ShallowPushError
from sequantd.workflow import branch_policy
from sequantd.workflow.state import State


async def fetch_remote_tip(ctx: Context) -> str | None:
    """Fetch the branch and return its commit. Return None if the remote lacks it, or it does not matter."""
    return await _fetch_remote_tip(ctx.state, ctx.branch)


async def fetch_base_and_remote_tip(ctx: Context, base_branch: str | None) -> tuple[Fetched, str | None]:
    """Fetch the base and the branch together. Return what `fetch_base` and `fetch_remote_tip` would."""
    branch = ctx.branch
    if not branch_policy.reads_remote_branch(ctx.state):
        return await fetch_base(ctx, base_branch), None
    fetched = await fetch_base(ctx, base_branch, [branch.remote_name])
    remote_tip = fetched.pushed.get(branch.remote_name)
    await _forget_if_deleted(ctx.state, branch, remote_tip)
    return fetched, remote_tip


async def head_to_merge(ctx: Context) -> str | None:
    """Return the commit that would be merged: the pull request's head, or else the local branch's."""
    branch = ctx.bare_branch
    if ctx.state.publication.pr:
        remote_tip = await _fetch_remote_tip(ctx.state, branch)
        if remote_tip:
            return remote_tip
    return await branch.local_tip(branch.name)


async def take_in_others_commits(ctx: Context, head: str, remote_tip: str | None) -> str:
    """Bring what other people pushed into the local branch. Return its new head."""
    if remote_tip is None or not branch_policy.pushed_by_others(ctx.state, remote_tip):
        return head
    branch = ctx.branch
    last_push = ctx.state.publication.last_pushed
    method = branch_policy.how_to_take_in(
        ctx.state,
        remote_has_last_push=last_push is not None and await branch.history.contains(remote_tip, last_push),
        head_has_last_push=last_push is not None and await branch.history.contains(head, last_push),
        head_has_remote_tip=await branch.history.contains(head, remote_tip),
    )
    description = f"the commits on the remote {branch.remote_name}"
    match method:
        case "nothing":
            return head
        case "rebase":
            assert last_push
            await branch.worktree.keep(head)
            return await branch.rebaser.rebase(last_push, remote_tip, description)
        case "merge":
            return await branch.rebaser.merge(remote_tip, description)
        case "refuse":
            remedy = "Merge the two with `take` and `release`, or add --fresh to the retry to start from theirs"
            raise StepError("conflict", f"Someone rewrote {branch.remote_name} while the daemon did so too.", remedy)
        case _:
            assert_never(method)


async def adopted_tip(ctx: Context, head: str, remote_tip: str | None) -> str | None:
    """Return the head of an adopted pull request, if the local branch holds it."""
    if ctx.state.run.target.adopted and remote_tip and await ctx.branch.history.contains(head, remote_tip):
        return remote_tip
    return None


async def push_branch(ctx: Context) -> None:
    """Push the head. Raises `HookFailed` if pre-push rejects it."""
    state = ctx.state
    branch = ctx.branch
    await branch.signer.require_signed(state.tip.head, state.tip.base)
    await branch.refresh_hooks(state.tip.base)
    try:
        await _push(ctx)
    except ShallowPushError:
        assert state.base.branch
        await branch.base_remote.deepen(state.base.branch)
        await _push(ctx)


async def _push(ctx: Context) -> None:
    branch = ctx.branch
    head = ctx.state.tip.head
    remote_tip = await branch.push_remote.tip(branch.remote_name)
    fast_forward = remote_tip is not None and await branch.history.contains(head, remote_tip)
    method = branch_policy.how_to_push(ctx.state, remote_tip, head_has_remote_tip=fast_forward)
    if method == "refuse":
        message = f"Someone else pushed to {branch.remote_name} during the run. A retry builds on their commits."
        raise StepError("conflict", message)
    if method != "nothing":
        force = method == "force"
        await branch.push_remote.push(branch.worktree.path, head, branch.remote_name, remote_tip, force=force)


async def _fetch_remote_tip(state: State, branch: Branch) -> str | None:
    if not branch_policy.reads_remote_branch(state):
        return None
    remote_tip = await branch.push_remote.fetch_if_present(branch.remote_name)
    await _forget_if_deleted(state, branch, remote_tip)
    return remote_tip


async def _forget_if_deleted(state: State, branch: Branch, remote_tip: str | None) -> None:
    if remote_tip is None and branch_policy.was_on_remote(state):
        await branch.push_remote.forget(branch.remote_name)
