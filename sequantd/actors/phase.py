"""The step that runs an agent."""

import uuid
from functools import partial

import trio

from sequantd.actors.context import Context
from sequantd.actors.worktree import unchanged
from sequantd.agents import briefing
from sequantd.agents.driver import Answer, Job, SessionLost
from sequantd.agents.instructions import instructions
from sequantd.errors import StepError
from sequantd.text import excerpt
from sequantd.workflow import events as ev
from sequantd.workflow.conclusions import conclude, failed, interrupted, must_differ_from
from sequantd.workflow.phases import LOOP, PHASES, QA
from sequantd.workflow.results import Usage
from sequantd.workflow.steps import RunPhase

DOCS_LABELS = {"docs", "documentation", "readme"}


class Meter:
    """Hears from the driver, and knows what this attempt has taken so far."""

    def __init__(self, ctx: Context, step: RunPhase) -> None:
        self._ctx, self._step = ctx, step
        self._started = trio.current_time()
        self._usage: Usage | None = None

    def progress(self, text: str) -> None:
        self._ctx.progress(text, self._step.phase, self._step.iteration)

    def usage(self, total: Usage) -> None:
        attempt = self._ctx.state.run.attempt
        self._usage = total.since(attempt.spent) if attempt and self._step.resume else total

    def reading(self) -> ev.PhaseEnded:
        step, duration = self._step, round(trio.current_time() - self._started, 3)
        return ev.PhaseEnded(step.phase, step.iteration, step.attempt, duration, self._usage)


async def run_phase(ctx: Context, step: RunPhase) -> None:
    job = await _job(ctx, step)
    if job.phase.writes and not ctx.state.work.writing:
        await ctx.branch.files.note_untracked()
    ctx.append(ev.PhaseStarted(step.phase, step.iteration, step.attempt, job.session, job.resume, step.findings))
    meter = Meter(ctx, step)
    try:
        answer, changed = await _work(ctx, step, job, meter)
    except StepError as error:
        ctx.append(failed(meter.reading(), error.failure))
    except SessionLost:
        ctx.append(interrupted(meter.reading(), session_lost=True))
    except BaseException:
        ctx.append(interrupted(meter.reading()))
        raise
    else:
        ctx.append(*conclude(ctx.state, meter.reading(), answer.report, excerpt(answer.text), changed))


async def _work(ctx: Context, step: RunPhase, job: Job, meter: Meter) -> tuple[Answer, bool]:
    if not job.phase.writes:
        async with unchanged(ctx, may_add_files=False):
            return await _ask(ctx, step, job, meter), False
    answer = await _ask(ctx, step, job, meter)
    with trio.CancelScope(shield=True):  # the answer is paid for, so a cancel now must not lose it
        tree = await ctx.branch.stage()
        before = await ctx.branch.history.tree(must_differ_from(ctx.state, step.phase))
    return answer, tree != before


async def _ask(ctx: Context, step: RunPhase, job: Job, meter: Meter) -> Answer:
    timeout = ctx.state.run.options.timeout
    with trio.move_on_after(timeout):
        return await ctx.services.driver.run(job, meter)
    message = f"{step.phase} did not finish in {timeout:g} seconds."
    raise StepError("timeout", message, "Raise --timeout or split the issue")


async def _job(ctx: Context, step: RunPhase) -> Job:
    state, tip = ctx.state, ctx.state.work.tip
    if step.resume:
        prompt = briefing.resumption(state, step)
    else:
        rules = await instructions(partial(ctx.branch.history.file, tip.base))
        diff = await ctx.branch.files.diff(tip.base, tip.head) if step.phase == QA else ""
        prompt = briefing.prompt(state, step, rules, diff)

    env = ctx.env(step.phase, ctx.worktree)
    if DOCS_LABELS & {label.lower() for label in state.run.issue.labels}:
        env["SEQUANT_ISSUE_TYPE"] = "docs"
    if step.phase == LOOP:
        env["SEQUANT_LAST_VERDICT"] = state.review.verdict if state.review else ""
        env["SEQUANT_FAILED_ACS"] = excerpt("; ".join(finding.description for finding in step.findings))
    session = step.resume or str(uuid.uuid4())
    return Job(PHASES[step.phase], prompt, ctx.worktree, env, session, resume=bool(step.resume))
