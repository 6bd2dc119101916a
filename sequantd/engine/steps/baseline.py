"""The steps that run the checks in a scratch worktree of the base, with services and a setup of its own."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

from sequantd.engine.context import Context
from sequantd.engine.issue_commands import base_sequencer
from sequantd.engine.project_commands import Checked
from sequantd.engine.steps import services
from sequantd.git.worktree import Worktree
from sequantd.model import events as ev
from sequantd.model.results import CommandResult
from sequantd.process.disk import require_room_for_worktree
from sequantd.workflow.review.tests_on_base import failing_anyway, needs_base_results

MAX_NAMED_TESTS = 50


async def checks_on_base(ctx: Context) -> tuple[CommandResult, ...]:
    """Run the checks on the base as it is, and log and return their results."""
    commit = ctx.state.tip.base
    await ctx.append(ev.ChecksStarted(commit, on_base=True))
    async with _scratch_worktree(ctx) as scratch:
        checked = await _prepare_and_check(ctx, scratch, ctx.state.run.options.checks)
    await ctx.append(ev.ChecksCompleted(commit, on_base=True, results=checked.results, edits=checked.edits))
    return checked.results


async def tests_on_old_source(ctx: Context) -> None:
    """Find out whether the branch's tests fail on the old source, as they should if they test the change.

    A check that fails there proves little if it fails without the new tests too. So this step may include the whole
    of `checks_on_base`, whose events then lie between its own two. Each of the two gets a new scratch worktree.
    """
    tip = ctx.state.tip
    await ctx.append(ev.TestsOnBaseStarted(tip.head))
    tests = await ctx.branch.tests(tip.head, tip.base, deleted_too=True)
    with_new_tests = await _checks_with_new_tests(ctx, tests)

    logged = ctx.state.current_base_checks
    without_new_tests: tuple[CommandResult, ...] = ()
    if needs_base_results(with_new_tests, logged):
        without_new_tests = await checks_on_base(ctx)
    elif logged:
        without_new_tests = logged.results

    anyway = failing_anyway(with_new_tests, without_new_tests)
    await ctx.append(ev.TestsTried(tip.head, tuple(tests[:MAX_NAMED_TESTS]), with_new_tests, anyway))


async def _checks_with_new_tests(ctx: Context, tests: list[str]) -> tuple[CommandResult, ...]:
    """Run the checks that passed on the branch on the base, with the branch's version of these test files."""
    passed = [result.command for result in ctx.state.current_checks or () if result.passed]
    async with _scratch_worktree(ctx) as scratch:
        await scratch.take_from(ctx.state.tip.head, tests)
        checked = await _prepare_and_check(ctx, scratch, passed)
    return checked.results


@asynccontextmanager
async def _scratch_worktree(ctx: Context) -> AsyncIterator[Worktree]:
    require_room_for_worktree(ctx.worktree, ctx.runtime.settings.min_free_disk_mb)
    async with ctx.branch.base_worktree(ctx.state.tip.base) as scratch:
        yield scratch


async def _prepare_and_check(ctx: Context, scratch: Worktree, checks: Sequence[str]) -> Checked:
    """Run the services, the setup and the checks. There are no results if a service or the setup fails.

    The branch's services are not used, since they would serve the branch's code and data.
    """
    sequencer = base_sequencer(ctx, scratch)
    try:
        preparation = await sequencer.prepare()
        if not preparation.passed:
            return Checked()
        return await sequencer.run_checks(checks)
    finally:
        if ctx.running:
            with _time_to_stop():
                await services.stop_with(ctx, sequencer, len(ctx.running))


def _time_to_stop() -> trio.CancelScope:
    """Return a scope in which `down` takes as long as it needs, unless the step is being cancelled."""
    is_cancelled = trio.current_effective_deadline() == -math.inf
    if is_cancelled:
        return trio.move_on_after(services.STOP_SERVICES_SECONDS, shield=True)
    return trio.CancelScope()
