"""One issue's actor: fold, decide, perform, and again, for as long as it has a step to perform."""

import errno
import logging
from functools import partial
from typing import Literal, assert_never

from sequantd.actors import commands, phase, publishing, worktree
from sequantd.actors.context import Context, Services
from sequantd.errors import DiskFull, LogDamaged, Outage, StepError
from sequantd.tasks import beside
from sequantd.text import one_line
from sequantd.workflow import events as ev
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step, stop
from sequantd.workflow.failures import Failure
from sequantd.workflow.setbacks import after_outage

logger = logging.getLogger(__name__)


async def act(services: Services, ref: str) -> None:
    while (state := services.log.state(ref)) and state.needs_actor:
        ctx = Context(services, state)
        try:
            step = next_step(state)
            if isinstance(step, steps.Finish):
                await _finish(ctx, step)
                continue
            cancel = partial(services.log.until, ref, lambda state: state.run.cancelled)
            async with beside(cancel, ends_block=True), services.drain.step():
                await _attempt(ctx, step)
        except LogDamaged:
            raise
        except Exception as error:
            logger.exception("%s failed on a bug in sequantd", ref)
            await _fail_on_bug(ctx, error)


async def _attempt(ctx: Context, step: steps.Action) -> None:
    name = ev.snake_case(type(step).__name__)
    try:
        try:
            await _perform(ctx, step)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFull from error
            message = f"A file could not be used: {error.strerror}."
            raise StepError("environment", message, f"Mend this: {error}") from error
    except StepError as error:
        await ctx.append(ev.StepFailed(name, error.failure))
    except Outage as outage:
        reason: Literal["disk", "forge"] = "disk" if isinstance(outage, DiskFull) else "forge"
        await ctx.append(
            after_outage(ctx.state.run, name, reason, str(outage), outage.retry_after, ctx.services.timing())
        )


async def _perform(ctx: Context, step: steps.Action) -> None:
    match step:
        case steps.Prepare():
            await worktree.prepare(ctx)
        case steps.Recover():
            await worktree.recover(ctx)
        case steps.Setup():
            await commands.setup(ctx)
        case steps.RunPhase():
            await phase.run_phase(ctx, step)
        case steps.Commit():
            await worktree.commit(ctx, step)
        case steps.RunChecks():
            await commands.checks(ctx, step)
        case steps.UpdateBranch():
            await worktree.update(ctx)
        case steps.Push():
            await publishing.push(ctx)
        case steps.OpenPr():
            await publishing.open_pr(ctx)
        case steps.PostComment():
            await publishing.post_comment(ctx, step)
        case _:
            assert_never(step)


async def _finish(ctx: Context, step: steps.Finish) -> None:
    started = ctx.state.run.started
    duration = round(max((ctx.services.clock() - started).total_seconds(), 0), 3) if started else 0
    success = step.status in ev.SUCCESSFUL
    await ctx.append(ev.RunCompleted(duration, success, step.status, step.error, step.reservations))


async def _fail_on_bug(ctx: Context, error: Exception) -> None:
    remedy = f"Report {one_line(repr(error), 200)} with the traceback in the daemon's journal"
    failure = Failure("internal", "The daemon ran into a fault of its own.", remedy)
    if ctx.state.run.failure:  # the fault is in stopping, so the usual way of stopping is no use
        await _finish(ctx, stop(failure))
    else:
        await ctx.append(ev.StepFailed("internal", failure))
