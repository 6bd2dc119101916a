"""Run an agent for one attempt at a phase, and log how it ended."""

from contextlib import suppress
from dataclasses import replace

import msgspec
import trio

from sequantd.agents.capabilities import CAPABILITIES
from sequantd.agents.driver import Answer, Job, SessionLost
from sequantd.agents.text_report import parse_report
from sequantd.engine.agent_job import job_for
from sequantd.engine.attempt_observer import AttemptObserver
from sequantd.engine.context import Context
from sequantd.engine.issue_commands import branch_sequencer
from sequantd.engine.keep_work import keep_displaced_files, take_over_agents_git
from sequantd.engine.reattach import failure_from_damage
from sequantd.engine.restore import unchanged
from sequantd.engine.steps.commit import stage
from sequantd.engine.steps.rebase import is_resolved
from sequantd.engine.steps.services import service_has_died
from sequantd.engine.transcript import Transcript
from sequantd.errors import CrashError, DiskFull, LimitError, StepError, TransientError
from sequantd.model import events as ev
from sequantd.model.options import Assignment
from sequantd.model.phases import MERGER
from sequantd.model.results import Usage
from sequantd.process.disk import require_room
from sequantd.scheduler.quota import Stage
from sequantd.scheduler.schedule import Choice, choose_agent
from sequantd.text import excerpt, one_line
from sequantd.workflow.agent_choice import candidates
from sequantd.workflow.effort import effort_for
from sequantd.workflow.messages import for_the_agent
from sequantd.workflow.phase_result import (
    Resolution,
    StagedWork,
    changed_anything,
    conclude,
    interrupted,
    must_differ_from,
)
from sequantd.workflow.retry_policy import FailedAttempt, after_failed_attempt
from sequantd.workflow.state import State
from sequantd.workflow.steps import RunPhase


async def run_phase(ctx: Context, step: RunPhase) -> None:
    """Run one attempt, or start a wait if no agent may start now."""
    if await service_has_died(ctx, branch_sequencer(ctx)):
        return
    assignments: dict[str, Assignment] = {each.agent: each for each in candidates(ctx.state, step.phase)}
    assignment = assignments[_choose(ctx, list(assignments)).agent]
    job = await job_for(ctx, step, assignment)
    if job.phase.writes and not ctx.state.implementation.pending:
        await ctx.branch.worktree.record_untracked()
    require_room(ctx.worktree)
    saved = await _saved_usage(ctx, assignment.agent, job)

    # Nothing yields from here until `PhaseStarted` is appended, so two issues cannot both find that they go first.
    choice = _choose(ctx, list(assignments))
    if choice.wait:
        await ctx.append(ev.WaitStarted(choice.wait.reason, choice.wait.until, choice.wait.detail, phase=step.phase))
        return
    if choice.agent != assignment.agent:
        return  # a limit began or ended while the job was built, so the step is taken again
    job = replace(job, max_cost=_cost_limit(ctx, saved))
    transcript = Transcript(ctx.output_file(f"{step.phase}-transcript.log"), ctx.mask)
    await ctx.append(*_switch(ctx.state, step, choice), _started(ctx.state, step, assignment, job, transcript))

    transcript.add("standing prompt", job.standing)
    transcript.add("prompt", job.prompt)
    observer = AttemptObserver(ctx, step, assignment.agent, job.resume, transcript)
    try:
        if saved and job.max_cost is not None and job.max_cost <= 0:
            observer.usage(saved)
            raise StepError("budget", "The attempt that was killed had spent the rest of the budget.")
        answer, changed = await _attempt(ctx, step, job, observer)
    except StepError as error:
        await _log_failure(ctx, error, observer)
    except SessionLost:
        observer.usage(Usage())  # it is known to have cost nothing
        await ctx.append(interrupted(observer.ended(), "session_lost"))
    except BaseException:
        await ctx.append(interrupted(observer.ended(), "stopped"))
        raise
    else:
        report = answer.report
        if report is None:
            report = parse_report(job.phase.report, answer.text, text_only=False)
        events = conclude(ctx.state, observer.ended(), report, excerpt(answer.text), changed, step.findings)
        await ctx.append(*events)


async def _saved_usage(ctx: Context, agent: str, job: Job) -> Usage | None:
    """Return the running total of the session that the job resumes, if its agent has saved one."""
    if not job.resume:
        return None
    return await trio.to_thread.run_sync(ctx.runtime.drivers[agent].saved_usage, job.worktree, job.session)


def _cost_limit(ctx: Context, saved: Usage | None) -> float | None:
    """Return what the attempt may spend. A killed attempt's cost is in the session's total, and not yet in the log."""
    budgets = [left for left in (ctx.state.budget_left, ctx.runtime.conditions().left_today) if left is not None]
    if not budgets:
        return None
    unfinished = ctx.state.attempts.unfinished
    not_logged = 0.0
    if saved and saved.cost_usd and unfinished:
        not_logged = max(saved.cost_usd - (unfinished.spent.cost_usd or 0), 0)
    return round(min(budgets) - not_logged, 8)


def _choose(ctx: Context, agents: list[str]) -> Choice:
    conditions = ctx.runtime.conditions()
    running = [conditions.contender(agent, Stage.AGENT_RUNNING) for agent in ctx.runtime.log.running_agents()]
    return choose_agent(conditions, agents, Stage.HAS_SLOT, running)


def _switch(state: State, step: RunPhase, choice: Choice) -> list[ev.Event]:
    """Return the event that says so, if the fallback takes the phase."""
    if choice.limited_until is None:
        return []
    own = state.run.options.assignment_of(step.phase).agent
    return [ev.AgentSwitched(step.phase, step.iteration, own, choice.agent, choice.limited_until)]


def _started(state: State, step: RunPhase, assignment: Assignment, job: Job, transcript: Transcript) -> ev.PhaseStarted:
    # A resumed session gets the user's messages one by one instead, since it may have had some already.
    messages_in_prompt = () if job.resume else for_the_agent(state, writes=job.phase.writes)
    _, escalated_from = effort_for(state, step.phase, step.iteration)
    return ev.PhaseStarted(
        phase=step.phase,
        iteration=step.iteration,
        attempt=step.attempt,
        session=job.session,
        resumed=job.resume,
        findings=step.findings,
        driver=assignment.agent,
        directory=str(job.worktree),
        writes=job.phase.writes,
        requested_model=assignment.requested_model,
        model=job.model,
        effort=job.effort,
        escalated_from=escalated_from,
        mcp=tuple(job.mcp),
        sandboxed=job.environment.sandbox is not None,
        message_ids=tuple(message.id for message in messages_in_prompt),
        transcript=str(transcript.path),
    )


async def _attempt(ctx: Context, step: RunPhase, job: Job, observer: AttemptObserver) -> tuple[Answer, bool]:
    """Return the agent's answer, and whether it changed anything. A reading phase's changes are undone."""
    if ctx.state.run.triage:  # whose checkout is reset before each attempt
        return await _run_agent(ctx, step, job, observer), False
    if not job.phase.writes:
        async with unchanged(ctx, may_add_files=False):
            return await _run_agent(ctx, step, job, observer), False
    try:
        answer = await _run_agent(ctx, step, job, observer)
    finally:
        ctx.branch.remove_locks()  # of a git that was ended with the agent
    require_room(job.worktree)  # its last edits may have failed, so it has to look at them again

    # The answer is paid for, so neither a cancel nor a full disk must lose it now. The commit step stages again.
    changed = True
    with trio.CancelScope(shield=True), suppress(DiskFull):
        changed = changed_anything(ctx.state, await _collect_work(ctx, step))
    return answer, changed


async def _run_agent(ctx: Context, step: RunPhase, job: Job, observer: AttemptObserver) -> Answer:
    """Run the driver under the phase's timeout and the stall timeout."""
    options = ctx.state.run.options
    with trio.move_on_after(options.timeout), observer.stall_scope:
        answer = await _run_driver(ctx, job, observer)
        if answer.report is None and observer.rate_limit:  # its turn ended with the limit's own message
            raise TransientError("rate_limit", one_line(answer.text) or "The API refused a request.")
        return answer
    if observer.stall_scope.cancelled_caught:
        raise TransientError("stalled", f"{step.phase} was silent for {options.stall_timeout:g} seconds.")
    message = f"{step.phase} did not finish in {options.timeout:g} seconds."
    raise StepError("timeout", message, "Split the issue, or add a longer --timeout SECONDS to the retry")


async def _run_driver(ctx: Context, job: Job, observer: AttemptObserver) -> Answer:
    """Run the driver. If it fails at a limit, or after a host was refused, its error says so."""
    # Without a network, a driver gives the agent the real key.
    assert job.network or not ctx.state.run.options.sandbox.has_allow_list
    watch = job.environment.watch()
    try:
        answer = await ctx.runtime.drivers[observer.agent].run(job, observer)
    except StepError as error:
        failure = error.failure
        said = f"{failure.message}\n{failure.output}"
        reached = watch.limit_reached(said)
        if reached and failure.category == "unknown":  # an error of the API's keeps its own retry or wait
            raise LimitError("The agent", reached, said) from error
        error.failure = msgspec.structs.replace(failure, output=(failure.output + watch.notes(said)).strip())
        raise
    reached = watch.limit_reached("")
    if reached:  # the agent saw its command fail and went on, and its answer is paid for
        ctx.progress(f"note: one of the agent's commands {reached.outcome}")
    return answer


async def _collect_work(ctx: Context, step: RunPhase) -> Resolution | StagedWork:
    """Stage what a writing agent left, and describe it."""
    await take_over_agents_git(ctx)
    conflict = ctx.state.workspace.conflict
    if step.phase == MERGER and conflict:
        return Resolution(complete=await is_resolved(ctx, conflict))
    staged = await stage(ctx)
    await keep_displaced_files(ctx)
    return StagedWork(
        differs=await ctx.branch.worktree.index_differs_from(must_differ_from(ctx.state, step.phase)),
        head=staged.head,
        has_artifacts=bool(staged.artifacts),
    )


async def _log_failure(ctx: Context, error: StepError, observer: AttemptObserver) -> None:
    attempt = FailedAttempt(
        end=observer.ended(),
        failure=await failure_from_damage(ctx) or error.failure,
        transient=isinstance(error, TransientError),
        model_answered=observer.model_answered,
        crashed=isinstance(error, CrashError),
        rate_limit=observer.rate_limit,
    )
    agent = CAPABILITIES[observer.agent]
    events = after_failed_attempt(ctx.state, attempt, agent, ctx.runtime.timing())
    await ctx.append(*events.own, shared=events.shared)
