"""The step that runs an agent."""

from contextlib import suppress
from dataclasses import replace

import trio

from sequantd.agents.driver import Answer, Job, SessionLost
from sequantd.agents.text_report import read_report
from sequantd.engine.agent_job import job_for
from sequantd.engine.attempt_observer import AttemptObserver
from sequantd.engine.context import Context
from sequantd.engine.keep_work import keep_displaced_files, take_over_agents_git
from sequantd.engine.steps.services import lost_one
from sequantd.engine.steps.worktree import is_resolved, unchanged
from sequantd.engine.transcript import Transcript
from sequantd.errors import DiskFull, StepError, TransientError
from sequantd.model import events as ev
from sequantd.model.phases import MERGER
from sequantd.model.results import Usage
from sequantd.process.disk import require_room
from sequantd.scheduler.schedule import wait_reason
from sequantd.text import excerpt, one_line
from sequantd.workflow.effort import effort_for
from sequantd.workflow.messages import for_the_agent
from sequantd.workflow.phase_result import conclude, interrupted, must_differ_from
from sequantd.workflow.retry_policy import after_failure, without_mcp
from sequantd.workflow.state import State
from sequantd.workflow.steps import RunPhase


async def run_phase(ctx: Context, step: RunPhase) -> None:
    if await lost_one(ctx):
        return None
    job = await _with_git(ctx, await job_for(ctx, step))
    if job.phase.writes and not ctx.state.implementation.pending:
        await ctx.branch.files.note_untracked()
    require_room(ctx.worktree)

    # Nothing yields from here to the append, so two issues cannot both find that they go first.
    conditions, run = ctx.runtime.conditions(), ctx.state.run
    if wait := wait_reason(conditions, run.options.agent, another_goes_first=ctx.runtime.log.claude_is_running()):
        return await ctx.append(ev.WaitStarted(wait.reason, wait.until, wait.detail))
    budgets = [left for left in (ctx.state.budget_left, conditions.left_today) if left is not None]
    job = replace(job, max_cost=min(budgets, default=None))
    transcript = Transcript(ctx.output_file(f"{step.phase}-transcript.log"), ctx.mask)
    await ctx.append(_started(ctx.state, step, job, transcript))

    transcript.add("prompt", job.prompt)
    observer = AttemptObserver(ctx, step, job.resume, transcript)
    try:
        answer, changed = await _work(ctx, step, job, observer)
    except StepError as error:
        transient, timing = isinstance(error, TransientError), ctx.runtime.timing()
        sequel = (
            None
            if observer.got_answer or observer.rejection
            else without_mcp(run, observer.reading(), error.failure, transient)
        )
        sequel = sequel or after_failure(
            ctx.state, observer.reading(), error.failure, transient, observer.rejection, timing
        )
        await ctx.append(*sequel.own, shared=sequel.shared)
    except SessionLost:
        observer.usage(Usage())
        await ctx.append(interrupted(observer.reading(), "session_lost"))
    except BaseException:
        await ctx.append(interrupted(observer.reading(), "stopped"))
        raise
    else:
        report = answer.report or read_report(job.phase.report, answer.text, text_only=False)
        await ctx.append(*conclude(ctx.state, observer.reading(), report, excerpt(answer.text), changed, step.findings))


async def _with_git(ctx: Context, job: Job) -> Job:
    """Give a sandboxed agent its private git directory. Only a writing agent's is taken over afterwards."""
    if job.sandbox is None:
        return job
    if job.phase.writes:
        return replace(job, sandbox=await ctx.bare_branch.agent_git.provide(job.sandbox))
    return replace(job, sandbox=await ctx.bare_branch.files.git.with_private_git(job.sandbox, "reader"))


def _started(state: State, step: RunPhase, job: Job, transcript: Transcript) -> ev.PhaseStarted:
    """A session that is resumed gets its messages one by one, since it may have had some already."""
    run, briefed = state.run, () if job.resume else for_the_agent(state, writes=job.phase.writes)
    return ev.PhaseStarted(
        *(step.phase, step.iteration, step.attempt, job.session, job.resume, step.findings),
        driver=run.options.agent,
        directory=str(job.worktree),
        writes=job.phase.writes,
        requested_model=run.options.setup_of(step.phase).requested_model,
        model=job.model,
        effort=job.effort,
        escalated_from=effort_for(state, step.phase, step.iteration)[1],
        mcp=tuple(job.mcp),
        sandboxed=job.sandbox is not None,
        prompts=tuple(each.id for each in briefed),
        transcript=str(transcript.path),
    )


async def _work(ctx: Context, step: RunPhase, job: Job, observer: AttemptObserver) -> tuple[Answer, bool]:
    if not job.phase.writes:
        async with unchanged(ctx, may_add_files=False):
            return await _ask(ctx, step, job, observer), False
    try:
        answer = await _ask(ctx, step, job, observer)
    finally:
        ctx.branch.remove_locks()  # of a git that was ended with the agent
    require_room(job.worktree)  # its last edits may have failed, so it has to look at them again
    # The answer is paid for, so neither a cancel nor a full disk must lose it now. The commit stages again.
    with trio.CancelScope(shield=True), suppress(DiskFull):
        await take_over_agents_git(ctx)
        if step.phase == MERGER and (conflict := ctx.state.workspace.conflict):
            return answer, await is_resolved(ctx, conflict)
        staged = await ctx.branch.stage()
        await keep_displaced_files(ctx)
        tree = staged.tree
        if staged.artifacts or ctx.state.implementation.artifacts:
            return answer, True  # the commit reports those that are there, and finds whether anything else is
        if (rejection := ctx.state.implementation.hook_failure) and rejection.action == "commit":
            return answer, tree != rejection.what
        if rejection and await ctx.branch.files.head() != rejection.what:  # it reworded a commit for pre-push
            return answer, True
        return answer, tree != await ctx.branch.history.tree(must_differ_from(ctx.state, step.phase))
    return answer, True


async def _ask(ctx: Context, step: RunPhase, job: Job, observer: AttemptObserver) -> Answer:
    options = ctx.state.run.options
    with trio.move_on_after(options.timeout), observer.silence:
        answer = await ctx.runtime.drivers[options.agent].run(job, observer)
        if answer.report is None and observer.rejection:  # it ended its turn on the limit's own message
            raise TransientError("rate_limit", one_line(answer.text) or "The API refused a request.")
        return answer
    if observer.silence.cancelled_caught:
        raise TransientError("stalled", f"{step.phase} was silent for {options.stall_timeout:g} seconds.")
    message = f"{step.phase} did not finish in {options.timeout:g} seconds."
    raise StepError("timeout", message, "Raise --timeout or split the issue")
