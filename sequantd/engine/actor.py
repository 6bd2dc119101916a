"""One issue's actor: fold, decide, perform, and again, for as long as it has a step to perform."""

import errno
import logging
from functools import partial
from typing import Literal, assert_never

import trio

from sequantd.engine import keep_work
from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.engine.steps import agent, baseline, checks, publish, services, worktree
from sequantd.errors import DiskFull, LogDamaged, Outage, StepError
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.refs import IssueRef
from sequantd.model.results import TAKEN
from sequantd.process.shell import Background
from sequantd.tasks import background_task
from sequantd.text import one_line
from sequantd.workflow import steps
from sequantd.workflow.decide import interrupts, next_step, stop
from sequantd.workflow.retry_policy import after_outage

logger = logging.getLogger(__name__)


async def act(runtime: Runtime, ref: IssueRef) -> None:
    running: list[Background] = []
    async with runtime.lock(ref):
        try:
            while (state := runtime.log.state(ref)) and state.needs_actor:
                await _take_step(Context(runtime, state, running))
        finally:
            if (state := runtime.log.state(ref)) and state.needs_actor:
                await _leave(Context(runtime, state, running))


async def _take_step(ctx: Context) -> None:
    try:
        step = next_step(ctx.state)
        match step:
            case steps.Finish():
                await ctx.leave_worktree()  # which yields, and a message that comes meanwhile must not be left unread
                if ctx.now.inbox == ctx.state.inbox:
                    await _finish(ctx, step)
            case steps.StopServices():
                await services.stop(ctx, ctx.state.services.started)
            case steps.Note():
                await ctx.append(step.event)
            case steps.StandBy():
                await ctx.append(ev.WaitStarted(TAKEN.reason, TAKEN.until, TAKEN.detail))
            case _:
                called_off = partial(ctx.runtime.log.until, ctx.state.ref, partial(interrupts, step))
                async with background_task(called_off, ends_block=True), ctx.runtime.drain.step():
                    await _attempt(ctx, step)
    except LogDamaged:
        raise
    except Exception as error:
        logger.exception("%s failed on a bug in sequantd", ctx.state.ref)
        await _fail_on_bug(ctx, error)


async def _leave(ctx: Context) -> None:
    """At a shutdown. What there is no time for, the next daemon does."""
    with trio.move_on_after(services.LEAVE_SECONDS, shield=True):
        await ctx.leave_worktree()
        if ctx.state.services.started:
            await services.stop(ctx, ctx.state.services.started)
    await services.end_processes(ctx.running)


async def _attempt(ctx: Context, step: steps.Action) -> None:
    name = step.stored_name
    try:
        try:
            await _perform(ctx, step)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFull from error
            message = f"A file could not be used: {error.strerror}."
            raise StepError("environment", message, f"Fix this: {error}") from error
    except StepError as error:
        await ctx.append(ev.StepFailed(name, error.failure))
    except Outage as outage:
        reason: Literal["disk", "forge"] = "disk" if isinstance(outage, DiskFull) else "forge"
        await ctx.append(after_outage(ctx.state, name, reason, str(outage), outage.retry_after, ctx.runtime.timing()))


async def _perform(ctx: Context, step: steps.Action) -> None:
    if not isinstance(step, steps.Discard | steps.OpenGate | steps.OpenPr | steps.PostComment):
        await ctx.branch.edit_guard.open()
        await keep_work.take_over_agents_git(ctx)
    match step:
        case steps.Discard():
            await worktree.discard(ctx, with_branch=True)
        case steps.StartService():
            await services.start(ctx, step.service)
        case steps.Prepare():
            await worktree.prepare(ctx)
        case steps.Recover():
            await worktree.recover(ctx)
        case steps.Setup():
            await checks.setup(ctx)
        case steps.RunPhase():
            await agent.run_phase(ctx, step)
        case steps.Commit():
            await worktree.commit(ctx, step)
        case steps.RunChecks():
            await checks.checks(ctx)
        case steps.CheckBase():
            await baseline.checks_on_base(ctx)
        case steps.TryTests():
            await baseline.try_tests(ctx)
        case steps.UndoMerge():
            await worktree.undo_merge(ctx)
        case steps.OpenGate():
            await worktree.open_gate(ctx)
        case steps.UpdateBranch():
            await worktree.update(ctx)
        case steps.Push():
            await publish.push(ctx)
        case steps.OpenPr():
            await publish.open_pr(ctx)
        case steps.PostComment():
            await publish.post_comment(ctx, step)
        case _:
            assert_never(step)


async def _finish(ctx: Context, step: steps.Finish) -> None:
    started = ctx.state.scheduling.started
    duration = round(max((ctx.runtime.clock() - started).total_seconds(), 0), 3) if started else 0
    success = step.status in ev.SUCCESSFUL
    completed = ev.RunCompleted(duration, success, step.status, step.error, step.reservations)
    await ctx.runtime.log.append_with_retry({ctx.state.ref: [completed]})


async def _fail_on_bug(ctx: Context, error: Exception) -> None:
    remedy = f"Report {one_line(repr(error), 200)} with the traceback in the daemon's journal"
    failure = Failure("internal", "The daemon ran into a fault of its own.", remedy)
    if ctx.state.scheduling.has_failed:  # the fault is in stopping, so the usual way of stopping is no use
        await services.end_processes(ctx.running)
        await ctx.leave_worktree()
        await _finish(ctx, stop(failure))
    else:
        await ctx.append(ev.StepFailed("internal", failure))
