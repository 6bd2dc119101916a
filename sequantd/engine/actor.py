"""One issue's actor: it reads the state, asks for the next step and performs it, until there is none."""

import errno
import logging
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from typing import Literal, assert_never

import trio

from sequantd.background import background_task
from sequantd.engine import clean_checkout, keep_work, locked_credentials, reattach
from sequantd.engine.context import Context
from sequantd.engine.isolation import isolated
from sequantd.engine.renamed_base import new_name_of_base
from sequantd.engine.runtime import Runtime
from sequantd.engine.steps import (
    agent,
    attachments,
    base_checks,
    base_tests,
    checks,
    cleanup,
    comments,
    commit,
    duplicates,
    evidence_commands,
    old_source,
    open_gate,
    prepare,
    publish,
    rebase,
    recover,
    reverts,
    services,
    triage,
)
from sequantd.engine.workplace import Isolation
from sequantd.errors import CredentialsLockedError, DiskFull, LogDamaged, MissingBaseError, Outage, StepError
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.hosts import Refusal
from sequantd.model.refs import IssueRef
from sequantd.model.results import TAKEN
from sequantd.model.statuses import SUCCESSFUL
from sequantd.process.runner import Background
from sequantd.text import one_line
from sequantd.workflow import steps
from sequantd.workflow.decide import interrupts, next_step, stop
from sequantd.workflow.retry_policy import after_outage

logger = logging.getLogger(__name__)


class CleanupFailedError(Exception):
    """The worktree of a closed pull request could not be removed for now."""


async def act(runtime: Runtime, ref: IssueRef) -> None:
    """Perform the issue's steps until it has none."""
    while True:
        state = runtime.log.known(ref)
        if state.needs_actor:
            await _take_steps(runtime, ref)
        elif state.needs_cleanup:
            await _clean_up_in_turn(runtime, ref)
        else:
            return


async def _take_steps(runtime: Runtime, ref: IssueRef) -> None:
    """Perform the steps of the present run, until it ends or has to wait."""
    running: list[Background] = []  # the issue's services, which outlast a step
    async with runtime.lock(ref), AsyncExitStack() as stack:
        state = runtime.log.known(ref)
        run = state.run.number  # the next one may have other settings, and so needs its own isolation
        isolation = Isolation()
        try:
            isolation = await _isolate(Context(runtime, state), stack)
            state = runtime.log.known(ref)
            while state.needs_actor and state.run.number == run:
                await _take_step(Context(runtime, state, running, isolation))
                state = runtime.log.known(ref)
        finally:
            state = runtime.log.known(ref)
            if state.needs_actor and state.run.number == run:
                await _shut_down(Context(runtime, state, running, isolation))


async def _isolate(ctx: Context, stack: AsyncExitStack) -> Isolation:
    """Set up the run's network and limits. If that fails, the first step that needs them fails, and the run can end."""

    def log_refusal(refusal: Refusal) -> None:
        if ctx.now.workspace.is_worth_logging(refusal):
            ctx.append_best_effort(ev.NetworkRefused(refusal.host.name, refusal.host.port, refusal.address))

    if not ctx.state.may_run_programs:
        return Isolation()
    try:
        return await stack.enter_async_context(isolated(ctx.runtime, ctx.state.run.options, log_refusal))
    except StepError as error:
        return Isolation(error=error)
    except Exception as error:
        logger.exception("%s could not be isolated, for a bug in sequantd", ctx.state.ref)
        failure = _internal_failure(error)
        return Isolation(error=StepError(failure.category, failure.message, failure.remedy))


async def _take_step(ctx: Context) -> None:
    """Perform one step. A bug fails this issue, and no other."""
    try:
        step = next_step(ctx.state)
        match step:
            case steps.Finish():
                await clean_checkout.remove(ctx)
                await triage.remove_checkout_if_last(ctx)
                await ctx.leave_worktree()
                # That may have taken a while, and a message that came meanwhile must not be left unread.
                if ctx.now.inbox == ctx.state.inbox:
                    await _finish(ctx, step)
            case steps.CleanUp():
                await _clean_up(ctx)
            case steps.StopServices():
                await services.stop(ctx, ctx.state.services.started_count)
            case steps.RecordDecision():
                await ctx.append(step.event)
            case steps.StandBy():
                await ctx.append(ev.WaitStarted(TAKEN.reason, TAKEN.until, TAKEN.detail))
            case _:
                await _perform_until_interrupted(ctx, step)
    except (LogDamaged, CleanupFailedError):
        raise
    except Exception as error:
        logger.exception("%s failed on a bug in sequantd", ctx.state.ref)
        await _fail_on_bug(ctx, error)


async def _perform_until_interrupted(ctx: Context, step: steps.Action) -> None:
    async def until_interrupted() -> None:
        await ctx.runtime.log.until(ctx.state.ref, partial(interrupts, step))

    async with background_task(until_interrupted, ends_block=True), ctx.runtime.drain.step():
        await _perform_and_log_failure(ctx, step)


async def _perform_and_log_failure(ctx: Context, step: steps.Action) -> None:
    try:
        with _translating_os_errors():
            await _perform_in_changing_world(ctx, step)
    except StepError as error:
        failure = await reattach.failure_from_damage(ctx) or error.failure
        await ctx.append(ev.StepFailed(step.stored_name, failure))
    except Outage as outage:
        reason: Literal["disk", "forge"] = "forge"
        if isinstance(outage, DiskFull):
            reason = "disk"
        timing = ctx.runtime.timing()
        await ctx.append(after_outage(ctx.state, step.stored_name, reason, str(outage), outage.retry_after, timing))


async def _perform_in_changing_world(ctx: Context, step: steps.Action) -> None:
    """Perform a step, unless the worktree needs a repair first. After a repair or a rename, the step is chosen anew."""
    try:
        if isinstance(step, steps.NeedsNoWorktree) or not await reattach.reattach(ctx):
            await _perform(ctx, step)
    except MissingBaseError as error:
        new_name = None
        if ctx.state.run.target.remote:
            new_name = await new_name_of_base(ctx.runtime, ctx.state, ctx.bare_branch.base_remote, error.branch)
        if new_name is None:
            raise
        await ctx.append(ev.BaseRenamed(error.branch, new_name))
    except CredentialsLockedError as error:
        outage = locked_credentials.as_outage(ctx, error)
        if outage is None:
            raise
        raise outage from error


@contextmanager
def _translating_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull from error
        message = f"A file could not be used: {error}."
        raise StepError("environment", message, "Check that it exists, and that you may read and write it") from error


async def _perform(ctx: Context, step: steps.Action) -> None:
    if not isinstance(step, steps.Discard | steps.OpenGate | steps.OnlyUsesForge):
        if ctx.isolation.error:
            raise ctx.isolation.error
        if not isinstance(step, steps.Triage):
            await ctx.branch.edit_guard.open()
            await keep_work.take_over_agents_git(ctx)
    match step:
        case steps.Discard():
            await cleanup.discard(ctx, with_branch=True)
        case steps.StartService():
            await services.start(ctx, step.service)
        case steps.SearchDuplicates():
            await duplicates.search_duplicates(ctx, step)
        case steps.PrepareWorktree():
            await prepare.prepare(ctx)
        case steps.Recover():
            await recover.recover(ctx)
        case steps.Setup():
            await checks.setup(ctx)
        case steps.FetchAttachments():
            await attachments.fetch_attachments(ctx)
        case steps.Triage():
            await triage.triage(ctx, step)
        case steps.RunPhase():
            await agent.run_phase(ctx, step)
        case steps.Commit():
            await commit.commit(ctx, step)
        case steps.RunChecks():
            await checks.checks(ctx)
        case steps.RunChecksOnBase():
            await base_checks.checks_on_base(ctx)
        case steps.CompareFailures():
            await checks.compare_failures(ctx)
        case steps.RunEvidenceCommands():
            await evidence_commands.on_head(ctx)
        case steps.RunEvidenceCommandsOnBase():
            await evidence_commands.on_base(ctx)
        case steps.RunEvidenceCommandsBeforeWork():
            await evidence_commands.before_work(ctx)
        case steps.RunBaseTests():
            await base_tests.base_tests(ctx)
        case steps.RunTestsOnOldSource():
            await old_source.tests_on_old_source(ctx)
        case steps.RevertHunks():
            await reverts.revert_hunks(ctx)
        case steps.UndoMerge():
            await rebase.undo_merge(ctx)
        case steps.OpenGate():
            await open_gate.open_gate(ctx)
        case steps.UpdateBranch():
            await rebase.update_branch(ctx)
        case steps.Push():
            await publish.push(ctx)
        case steps.OpenPr():
            await publish.open_pr(ctx)
        case steps.PostComment():
            await comments.post_comment(ctx, step)
        case _:
            assert_never(step)


async def _finish(ctx: Context, step: steps.Finish) -> None:
    duration = 0.0
    started = ctx.state.scheduling.started
    if started:
        elapsed = (ctx.runtime.clock() - started).total_seconds()
        duration = round(max(elapsed, 0), 3)  # the clock may have been set back
    completed = ev.RunCompleted(duration, step.status in SUCCESSFUL, step.status, step.error, step.reservations)
    await ctx.runtime.log.append_with_retry({ctx.state.ref: [completed]})


def _internal_failure(error: Exception) -> Failure:
    remedy = f"Report {one_line(repr(error), 200)} with the traceback in the daemon's journal"
    return Failure("internal", "sequantd hit an internal error.", remedy)


async def _fail_on_bug(ctx: Context, error: Exception) -> None:
    failure = _internal_failure(error)
    if not ctx.state.scheduling.has_failed:
        await ctx.append(ev.StepFailed("internal", await reattach.failure_from_damage(ctx) or failure))
        return
    # The run was already stopping, so the bug is in the usual way of doing that.
    await services.end_processes(ctx.running)
    await ctx.leave_worktree()
    await _finish(ctx, stop(failure))


async def _shut_down(ctx: Context) -> None:
    """Leave the worktree and stop the services, as the daemon stops. What there is no time for, the next one does."""
    with trio.move_on_after(services.STOP_SERVICES_SECONDS, shield=True):
        await ctx.leave_worktree()
        if ctx.state.services.started_count:
            await services.stop(ctx, ctx.state.services.started_count)
    await services.end_processes(ctx.running)


async def _clean_up_in_turn(runtime: Runtime, ref: IssueRef) -> None:
    """Take the clean-up step when it is this issue's turn. Each wait here ends if a person calls the clean-up off."""

    async def until_called_off() -> None:
        await runtime.log.until(ref, lambda state: not state.needs_cleanup)

    try:
        async with AsyncExitStack() as turn:
            async with background_task(until_called_off, ends_block=True):
                await turn.enter_async_context(runtime.cleanups.turn())
                await turn.enter_async_context(runtime.drain.step())
            async with runtime.lock(ref):
                state = runtime.log.known(ref)
                if state.needs_cleanup:
                    await _take_step(Context(runtime, state))
    except CleanupFailedError as error:
        message = one_line(runtime.log.secrets.mask(f"the worktree of {ref} could not be removed: {error}"), 500)
        logger.warning("%s", message)
        runtime.health.cleanup_errors[ref] = message
        with trio.move_on_after(runtime.settings.poll_seconds):
            await until_called_off()
        del runtime.health.cleanup_errors[ref]


async def _clean_up(ctx: Context) -> None:
    """Perform the clean-up. The run has ended, so an error cannot fail it or make it wait."""
    try:
        await cleanup.clean_up(ctx)
    except LogDamaged:
        raise
    except (Outage, StepError, OSError) as error:
        raise CleanupFailedError(str(error)) from error
    except Exception as error:
        logger.exception("the clean-up of %s failed on a bug in sequantd", ctx.state.ref)
        raise CleanupFailedError(f"sequantd hit an internal error, {error!r}") from error
