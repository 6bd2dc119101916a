"""The step that runs an agent."""

import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial

import trio

from sequantd.actors.context import Context
from sequantd.actors.hosting import lost_one
from sequantd.actors.meter import Meter
from sequantd.actors.worktree import unchanged
from sequantd.agents import briefing
from sequantd.agents.driver import Answer, Job, SessionLost
from sequantd.agents.instructions import instructions
from sequantd.errors import DiskFull, StepError, TransientError
from sequantd.process.disk import require_room
from sequantd.text import excerpt, one_line
from sequantd.workflow import events as ev
from sequantd.workflow.conclusions import conclude, interrupted, must_differ_from
from sequantd.workflow.phases import LOOP, PHASES, QA
from sequantd.workflow.results import Usage
from sequantd.workflow.schedule import hindrance
from sequantd.workflow.setbacks import after_failure
from sequantd.workflow.steps import RunPhase

DOCS_LABELS = {"docs", "documentation", "readme"}


async def run_phase(ctx: Context, step: RunPhase) -> None:
    if await lost_one(ctx):
        return None
    job = await _job(ctx, step)
    if job.phase.writes and not ctx.state.work.writing:
        await ctx.branch.files.note_untracked()
    require_room(ctx.worktree)

    # Nothing yields from here to the append, so two issues cannot both find that they go first.
    conditions, driver = ctx.services.conditions(), ctx.services.driver.name
    if wait := hindrance(conditions, another_goes_first=ctx.services.log.agents_running()):
        return await ctx.append(ev.WaitStarted(wait.reason, wait.until, wait.detail))
    budgets = [left for left in (ctx.state.budget_left, conditions.left_today) if left is not None]
    job = replace(job, max_cost=min(budgets, default=None))
    key = (step.phase, step.iteration, step.attempt)
    await ctx.append(ev.PhaseStarted(*key, job.session, job.resume, step.findings, driver, str(job.worktree)))

    meter = Meter(ctx, step, job.resume)
    try:
        answer, changed = await _work(ctx, step, job, meter)
    except StepError as error:
        transient, timing = isinstance(error, TransientError), ctx.services.timing()
        sequel = after_failure(ctx.state, meter.reading(), error.failure, transient, meter.rejection, timing)
        await ctx.append(*sequel.own, shared=sequel.shared)
    except SessionLost:
        meter.usage(Usage())
        await ctx.append(interrupted(meter.reading(), "session_lost"))
    except BaseException:
        await ctx.append(interrupted(meter.reading(), "stopped"))
        raise
    else:
        await ctx.append(*conclude(ctx.state, meter.reading(), answer.report, excerpt(answer.text), changed))


async def _work(ctx: Context, step: RunPhase, job: Job, meter: Meter) -> tuple[Answer, bool]:
    if not job.phase.writes:
        async with unchanged(ctx, may_add_files=False):
            return await _ask(ctx, step, job, meter), False
    try:
        answer = await _ask(ctx, step, job, meter)
    finally:
        ctx.branch.remove_locks()  # of a git that was ended with the agent
    require_room(job.worktree)  # its last edits may have failed, so it has to look at them again
    # The answer is paid for, so neither a cancel nor a full disk must lose it now. The commit stages again.
    with trio.CancelScope(shield=True), suppress(DiskFull):
        tree = await ctx.branch.stage()
        if (rejection := ctx.state.work.rejection) and rejection.action == "commit":
            return answer, tree != rejection.what
        if rejection and await ctx.branch.files.head() != rejection.what:  # it reworded a commit for pre-push
            return answer, True
        return answer, tree != await ctx.branch.history.tree(must_differ_from(ctx.state, step.phase))
    return answer, True


async def _ask(ctx: Context, step: RunPhase, job: Job, meter: Meter) -> Answer:
    options = ctx.state.run.options
    with trio.move_on_after(options.timeout), meter.silence:
        answer = await ctx.services.driver.run(job, meter)
        if answer.report is None and meter.rejection:  # it ended its turn on the limit's own message
            raise TransientError("rate_limit", one_line(answer.text) or "The API refused a request.")
        return answer
    if meter.silence.cancelled_caught:
        raise TransientError("stalled", f"{step.phase} was silent for {options.stall_timeout:g} seconds.")
    message = f"{step.phase} did not finish in {options.timeout:g} seconds."
    raise StepError("timeout", message, "Raise --timeout or split the issue")


async def _job(ctx: Context, step: RunPhase) -> Job:
    state, tip, last = ctx.state, ctx.state.work.tip, ctx.state.run.attempt
    resume = step.resume if last and last.home == (ctx.services.driver.name, str(ctx.worktree)) else None
    if resume:
        prompt = briefing.resumption(state, step)
    else:
        diff = await ctx.branch.files.diff(tip.base, tip.head) if step.phase == QA else ""
        rules = await instructions(partial(ctx.branch.history.file, tip.base))
        prompt = briefing.prompt(state, step, rules, diff)

    env = dict(ctx.environment(step.phase).variables)
    if DOCS_LABELS & {label.lower() for label in state.run.issue.labels}:
        env["SEQUANT_ISSUE_TYPE"] = "docs"
    if step.phase == LOOP:
        env["SEQUANT_LAST_VERDICT"] = state.review.verdict if state.review else ""
        env["SEQUANT_FAILED_ACS"] = excerpt("; ".join(finding.description for finding in step.findings))
    session, options = resume or str(uuid.uuid4()), state.run.options
    return Job(
        PHASES[step.phase],
        prompt,
        ctx.worktree,
        env,
        session,
        bool(resume),
        max_turns=options.max_turns,
        wrapper=options.wrapper,
    )
