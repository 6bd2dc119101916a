"""The steps that run the commands which the criteria give as their evidence, on the head and on the base."""

from collections.abc import Sequence

from msgspec.structs import replace

from sequantd.agents.guard.needs_person import why_a_person_is_needed
from sequantd.agents.guard.tool_calls import Guard
from sequantd.engine import clean_checkout
from sequantd.engine.agent_job import guard_scope
from sequantd.engine.clean_checkout import SetupFailedError
from sequantd.engine.context import Context
from sequantd.engine.project_commands import Sequencer
from sequantd.engine.workplace import CHECKS
from sequantd.git.clean_checkout import Version
from sequantd.model import events as ev
from sequantd.workflow.evidence.command_kinds import is_build
from sequantd.workflow.evidence.commands import CANNOT_RUN, evidence_commands


async def on_head(ctx: Context) -> None:
    """Run each command that is allowed. One that fails runs again, as a check does."""
    commit = ctx.state.tip.head
    await ctx.append(ev.ExperimentStarted("commands", commit))
    runs = [await _vetted(ctx, each.criterion, each.command) for each in evidence_commands(ctx.state)]
    due = [run for run in runs if run.not_run is None]
    done: dict[str, ev.CriterionRun] = {}
    try:
        for _ in range(1 + ctx.state.run.options.evidence.reruns):
            if due:
                async with clean_checkout.on_head(ctx) as sequencer:
                    results = await _run(ctx, sequencer, due)
                done |= {run.criterion: replace(run, flaky=run.passed and bool(done)) for run in results}
                due = [run for run in results if run.failed]
    except SetupFailedError as failed:
        await ctx.append(ev.EvidenceCommandsRun(commit, on_base=False, runs=(), setup_failure=failed.result))
    else:
        latest = tuple(done.get(run.criterion, run) for run in runs)
        await ctx.append(ev.EvidenceCommandsRun(commit, on_base=False, runs=latest))


async def on_base(ctx: Context) -> None:
    """Run the commands that pass on the head on the base, with the head's dependencies."""
    tip = ctx.state.tip
    assert ctx.state.current_commands
    await ctx.append(ev.ExperimentStarted("commands_on_base", tip.base))
    passed = [ev.CriterionRun(run.criterion, run.command) for run in ctx.state.current_commands.runs if run.passed]
    try:
        async with clean_checkout.prepared(ctx, Version(tip.base), "on the base", setup_of=tip.head) as sequencer:
            runs = await _run(ctx, sequencer, passed)
    except SetupFailedError as failed:
        await ctx.append(ev.EvidenceCommandsRun(tip.base, on_base=True, runs=(), setup_failure=failed.result))
    else:
        await ctx.append(ev.EvidenceCommandsRun(tip.base, on_base=True, runs=tuple(runs)))


async def before_work(ctx: Context) -> None:
    """Run every command on the base. The results also serve later, in place of those of `on_base`."""
    base = ctx.state.tip.base
    await ctx.append(ev.ExperimentStarted("commands_on_base", base))
    runs = [await _vetted(ctx, each.criterion, each.command) for each in evidence_commands(ctx.state)]
    refused = tuple(run for run in runs if run.not_run)
    if refused:  # so the others cannot show that every criterion is met
        await ctx.append(ev.EvidenceCommandsRun(base, on_base=True, runs=refused, before_work=True))
        return
    try:
        async with clean_checkout.prepared(ctx, Version(base), "on the base") as sequencer:
            runs = await _run(ctx, sequencer, runs)
    except SetupFailedError as failed:
        event = ev.EvidenceCommandsRun(base, on_base=True, runs=(), setup_failure=failed.result, before_work=True)
    else:
        event = ev.EvidenceCommandsRun(base, on_base=True, runs=tuple(runs), before_work=True)
    await ctx.append(event)


async def _vetted(ctx: Context, criterion: str, command: str) -> ev.CriterionRun:
    """Return a run that has not happened yet, with the reason if it must not.

    The guard judges the command as if an agent had run it in the issue's worktree, which has the same files.
    """
    environment = ctx.environment(CHECKS).with_defaults(ctx.runtime.environments.base)
    not_run = why_a_person_is_needed(command, environment.variables)
    guard = Guard(ctx.worktree, environment.variables, guard_scope(ctx, environment))
    if not_run is None and await guard.check("Bash", {"command": command}, ctx.worktree):
        not_run = "guard"
    return ev.CriterionRun(criterion, command, not_run=not_run)


async def _run(ctx: Context, sequencer: Sequencer, runs: Sequence[ev.CriterionRun]) -> list[ev.CriterionRun]:
    """Run the commands, after the checks that build what they may need. One that several criteria give runs once."""
    with_tests = {each.command for each in ctx.state.current_checks or () if each.tests}
    checks = ctx.state.run.options.checks
    await sequencer.run_checks([command for command in checks if is_build(command) and command not in with_tests])
    results = await sequencer.run_evidence(list(dict.fromkeys(run.command for run in runs)))
    by_command = {result.command: result for result in results}
    finished = []
    for run in runs:
        result = by_command[run.command]
        if result.exit_code in CANNOT_RUN:
            run = replace(run, not_run="not_found")
        finished.append(replace(run, result=result))
    return finished
