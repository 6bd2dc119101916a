"""One issue's actor: fold, decide, perform, and again, for as long as it has a step to perform."""

import logging
from typing import assert_never

import trio

from sequantd.actors import commands, phase, publishing, worktree
from sequantd.actors.context import Context, Services
from sequantd.errors import Outage, StepError
from sequantd.text import one_line
from sequantd.workflow import events as ev
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step, stop
from sequantd.workflow.failures import Failure
from sequantd.workflow.schedule import after_outage

logger = logging.getLogger(__name__)


async def act(services: Services, ref: str) -> None:
    while (state := services.log.state(ref)) and state.needs_actor:
        ctx = Context(services, state)
        try:
            await _perform_unless_cancelled(ctx, next_step(state))
        except Exception as error:
            logger.exception("%s failed on a bug in sequantd", ref)
            _fail_on_bug(ctx, error)


async def _perform_unless_cancelled(ctx: Context, step: steps.Step) -> None:
    async def watch() -> None:
        await ctx.services.log.until(ctx.state.ref, lambda state: state.run.cancelled)
        nursery.cancel_scope.cancel()

    name = ev.snake_case(type(step).__name__)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        try:
            await _perform(ctx, step)
        except StepError as error:
            ctx.append(ev.StepFailed(name, error.failure))
        except OSError as error:
            failure = Failure("environment", f"A file could not be used: {error.strerror}.", f"Mend this: {error}")
            ctx.append(ev.StepFailed(name, failure))
        except Outage as outage:
            now, base = ctx.services.clock(), ctx.services.settings.retry_base_seconds
            ctx.append(after_outage(ctx.state.run, name, str(outage), now, base, outage.retry_after))
        nursery.cancel_scope.cancel()


async def _perform(ctx: Context, step: steps.Step) -> None:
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
        case steps.Finish():
            _finish(ctx, step)
        case _:
            assert_never(step)


def _finish(ctx: Context, step: steps.Finish) -> None:
    started = ctx.state.run.started
    duration = round(max((ctx.services.clock() - started).total_seconds(), 0), 3) if started else 0
    success = step.status in ev.SUCCESSFUL
    ctx.append(ev.RunCompleted(duration, success, step.status, step.error, step.reservations))


def _fail_on_bug(ctx: Context, error: BaseException) -> None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    remedy = f"Report {one_line(repr(error), 200)} with the traceback in the daemon's journal"
    failure = Failure("internal", "The daemon ran into a fault of its own.", remedy)
    if ctx.state.run.failure:  # the fault is in stopping, so the usual way of stopping is no use
        _finish(ctx, stop(failure))
    else:
        ctx.append(ev.StepFailed("internal", failure))
