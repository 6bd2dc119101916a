"""The step that creates the worktree, or takes it up again, at the start of a run."""

from sequantd.engine import keep_work
from sequantd.engine.base_branch import fork_point
from sequantd.engine.context import Context
from sequantd.engine.remote_branch import adopted_tip, fetch_base_and_remote_tip, take_in_others_commits
from sequantd.engine.restore import require_idle
from sequantd.errors import StepError
from sequantd.model import events as ev
from sequantd.model.reports import Mutation
from sequantd.model.results import Tip
from sequantd.process.disk import require_room_for_worktree
from sequantd.settings.lockfiles import touches_dependencies
from sequantd.workflow import branch_policy


async def prepare(ctx: Context) -> None:
    """Fetch, have a worktree on the branch, and put the branch where the work has to go on from."""
    state = ctx.state
    branch = ctx.branch
    is_new = not branch.worktree.exists()
    if is_new:
        require_room_for_worktree(ctx.worktree, ctx.runtime.settings.min_free_disk_mb)
    await ctx.append(ev.WorktreeRequested(str(ctx.worktree), is_new))

    fetched, remote_tip = await fetch_base_and_remote_tip(ctx, branch_policy.base_branch_name(state))
    base_branch = fetched.base_branch
    base = fetched.base
    if remote_tip is None and state.run.target.adopted:
        pull = state.run.target.forge.pull
        raise StepError("environment", f"The {pull}'s branch {branch.remote_name} is gone.", "Restore it")
    if remote_tip is None:
        await _require_usable_name(ctx)
    await _require_publishable(ctx, base)
    start = branch_policy.start_commit(state, base, remote_tip)
    created = await branch.ensure_worktree(start)
    if state.run.options.pr and remote_tip is None:
        await branch.push_remote.forget(branch.remote_name)

    by_hand = not created and await _has_commits_by_hand(ctx)
    head, fork = await _position_branch(ctx, base_branch, base, remote_tip)
    if created or branch_policy.may_move_branch(state):
        await branch.update_submodules(fork)
    if created:
        await branch.run_post_checkout(head)
    await branch.copy_from_checkout(fork)
    tip = await branch.tip(head, fork)
    await keep_work.keep_displaced_files(ctx)

    needs_setup = created or await dependencies_changed(ctx, tip)
    mutations: tuple[Mutation, ...] = ()
    if start == remote_tip:  # the work is built on a published branch, which may have a pull request
        mutations = await ctx.forge.mutations(state.run.target)
    shared = branch_policy.is_shared(state, remote_tip)
    ready = ev.WorktreeReady(
        path=str(ctx.worktree),
        base_branch=base_branch,
        tip=tip,
        needs_setup=needs_setup,
        shared=shared,
        mutations=mutations,
        by_hand=by_hand,
        adopted_tip=await adopted_tip(ctx, head, remote_tip),
    )
    await ctx.append(ready)


async def dependencies_changed(ctx: Context, tip: Tip) -> bool:
    """Return whether setup has to run again, because the branch has moved to `tip` during this step."""
    before = ctx.state.tip.head
    if before in ("", tip.head):
        return False
    return touches_dependencies(await ctx.branch.history.changed_paths(before, tip.head))


async def _has_commits_by_hand(ctx: Context) -> bool:
    """Return whether the worktree's HEAD was moved between runs, by neither an agent nor the daemon."""
    if not ctx.state.tip.head or ctx.state.implementation.pending:
        return False
    return await ctx.branch.worktree.head() != ctx.state.tip.head and not await ctx.branch.rebaser.we_moved_head()


async def _require_usable_name(ctx: Context) -> None:
    """Fail if a branch has appeared since the enqueue beside which this one cannot be created or pushed."""
    name = ctx.branch.name
    other = branch_policy.colliding_branch(name, await ctx.branch.names_in_use())
    if other:
        message = f"git cannot have a branch {name} beside the branch {other}."
        if branch_policy.may_rename(ctx.state):
            raise StepError("environment", f"{message} A retry chooses another name.")
        raise StepError("environment", message, f"Rename or delete {other}, and run `git fetch --prune`")


async def _require_publishable(ctx: Context, base: str) -> None:
    """Fail now if signing or pushing would fail later, before any work is paid for."""
    if ctx.state.run.ends_before_exec:
        return
    await ctx.branch.signer.probe(base)
    if ctx.state.run.options.pr:
        await ctx.branch.push_remote.probe(base, ctx.branch.remote_name)


async def _position_branch(ctx: Context, base_branch: str, base: str, remote_tip: str | None) -> tuple[str, str]:
    """Take in other people's commits, rebase and sign, as far as the rules say. Return the head and the fork point."""
    state = ctx.state
    branch = ctx.branch
    status = await branch.worktree.status()
    require_idle(ctx, status)
    head = status.head
    if branch_policy.refuses_local_commits(state, head, remote_tip) and not await branch.rebaser.we_moved_head():
        raise StepError("environment", "The worktree has commits that the daemon did not make. A retry takes them in.")
    if branch_policy.may_move_branch(state):
        head = await take_in_others_commits(ctx, head, remote_tip)

    shared = branch_policy.is_shared(state, remote_tip)
    fork = await fork_point(ctx, head, base, base_branch, shared=shared)
    if branch_policy.rebases_before_work(state, base_branch, head=head, fork=fork, base=base, shared=shared):
        description = base_branch
        if state.base.parent:
            description = state.base.parent.branch
        head = await branch.rebaser.rebase(fork, base, description)
        fork = base
    if branch_policy.may_move_branch(state):
        head = await branch.signer.sign(head, fork)
    return head, fork
