"""Running the project in a scratch worktree of the base, with services and a setup of its own."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace

import trio

from sequantd.engine.context import Context
from sequantd.engine.steps import services as hosting
from sequantd.engine.steps.checks import check_edit, run, setup_commands
from sequantd.errors import StepError
from sequantd.git.worktree import Worktree
from sequantd.model import events as ev
from sequantd.model.options import Service
from sequantd.model.results import CheckEdit, CommandResult
from sequantd.process.disk import require_room_for_worktree

NAMED_TESTS = 50


async def checks_on_base(ctx: Context) -> tuple[CommandResult, ...]:
    commit = ctx.state.tip.base
    await ctx.append(ev.ChecksStarted(commit, on_base=True))
    async with scratch(ctx) as files:
        results, edits = await set_up_and_check(ctx, files, ctx.state.run.options.checks)
    await ctx.append(ev.ChecksCompleted(commit, True, results, edits))
    return results


async def try_tests(ctx: Context) -> None:
    """A check that goes red there counts for less if it does so without the new tests too, so that is tried next."""
    state, tip = ctx.state, ctx.state.tip
    await ctx.append(ev.TestsTrialStarted(tip.head))
    tests = await ctx.branch.tests(tip.head, tip.base, deleted_too=True)
    async with scratch(ctx) as files:
        await files.take_from(tip.head, tests)
        results, _ = await set_up_and_check(
            ctx, files, tuple(r.command for r in state.current_checks or () if r.passed)
        )
    red, known = {result.command for result in results if not result.passed}, state.evidence.base_checks
    on_base = known.results if known and known.commit == tip.base else await checks_on_base(ctx) if red else ()
    anyway = tuple(result.command for result in on_base if result.command in red and not result.passed)
    await ctx.append(
        ev.TestsTried(tip.head, tuple(tests[:NAMED_TESTS]), results, anyway if on_base or not red else None)
    )


@asynccontextmanager
async def scratch(ctx: Context) -> AsyncIterator[Worktree]:
    require_room_for_worktree(ctx.worktree, ctx.runtime.settings.min_free_disk_mb)
    async with ctx.branch.base_worktree(ctx.state.tip.base) as files:
        yield files


async def set_up_and_check(
    ctx: Context, files: Worktree, checks: tuple[str, ...]
) -> tuple[tuple[CommandResult, ...], tuple[CheckEdit, ...]]:
    """No results if a service or the setup fails. The branch's services would serve the branch's code and data."""
    ctx = replace(ctx, elsewhere=files.path)
    try:
        if not await _prepare(ctx, files):
            return (), ()
        ran = [await run_on_base(ctx, "checks", command, files) for command in checks]
        return tuple(result for result, _ in ran), tuple(edit for _, edit in ran if edit)
    finally:
        if ctx.running:
            # `down` takes as long as it needs, unless the step is being cancelled.
            hurried = trio.current_effective_deadline() == -math.inf
            with trio.move_on_after(hosting.LEAVE_SECONDS if hurried else math.inf, shield=hurried):
                await hosting.stop(ctx, len(ctx.running))


async def run_on_base(ctx: Context, kind: str, command: str, files: Worktree) -> tuple[CommandResult, CheckEdit | None]:
    """Run a command, and undo what it changed in tracked files."""
    result = await run(ctx, kind, command)
    edits = await files.discard_unstaged(None)
    return result, check_edit(ctx, command, edits) if edits else None


async def _prepare(ctx: Context, files: Worktree) -> bool:
    for each in preparations(ctx):
        if isinstance(each, Service):
            try:
                await hosting.start(ctx, each)
            except StepError:
                return False
        else:
            result, _ = await run_on_base(ctx, "setup", each, files)
            if not result.passed:
                return False
    return True


def preparations(ctx: Context) -> Iterator[Service | str]:
    """The services and the setup commands, in their order."""
    services = ctx.state.run.options.services
    yield from (each for each in services if not each.after_setup)
    yield from setup_commands(ctx)
    yield from (each for each in services if each.after_setup)
