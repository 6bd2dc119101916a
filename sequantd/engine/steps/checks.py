"""The steps that run `setup` in the issue's worktree, and the `checks` on the branch's head."""

import trio

from sequantd.engine import clean_checkout
from sequantd.engine.clean_checkout import SetupFailedError
from sequantd.engine.context import Context
from sequantd.engine.issue_commands import branch_sequencer
from sequantd.engine.project_commands import require_within_limits
from sequantd.engine.reports import read_tests
from sequantd.engine.steps.commit import stage
from sequantd.engine.steps.services import service_has_died
from sequantd.errors import StepError
from sequantd.model import events as ev
from sequantd.model.reported_tests import CheckRun
from sequantd.model.results import CommandResult
from sequantd.workflow.evidence.checks import compare, fails_for_other_tests, flake
from sequantd.workflow.evidence.command_kinds import with_prerequisites


async def setup(ctx: Context) -> None:
    """Run the setup commands. The first that fails, fails the step."""
    sequencer = branch_sequencer(ctx)
    commands = sequencer.setup_commands()
    if ctx.state.implementation.pending:
        await stage(ctx)  # first, since recovery from here on goes back to what is staged
    await ctx.append(ev.SetupStarted(commands))
    results = await sequencer.run_setup(commands)
    for result in results:
        require_within_limits(result)
        if not result.passed:
            raise _setup_error(result, ctx.state.run.options.wrapper)
    duration = sum((result.duration for result in results), start=0.0)
    await ctx.append(ev.SetupCompleted(round(duration, 3)))


async def checks(ctx: Context) -> None:
    """Run the checks on the branch's head. A setup that fails is tried again, as a red check is."""
    await ctx.append(ev.ChecksStarted(ctx.state.tip.head, on_base=False))
    for _ in range(1 + ctx.state.run.options.evidence.reruns):
        completed = await _checks_on_head(ctx)
        if completed is None or completed.setup_failure is None:
            break
    if completed:
        await ctx.append(completed)


async def _checks_on_head(ctx: Context) -> ev.ChecksCompleted | None:
    """Return the results, or None if the checks failed and a service has died."""
    commit = ctx.state.tip.head
    options = ctx.state.run.options
    clean = options.evidence.clean_checkout
    try:
        async with clean_checkout.on_head(ctx) as sequencer:
            checked = await sequencer.run_checks(options.checks)
            require_within_limits(*checked.results)
            all_passed = all(result.passed for result in checked.results)
            if not all_passed and await service_has_died(ctx, sequencer):
                return None
    except SetupFailedError as failed:
        require_within_limits(failed.result)
        return ev.ChecksCompleted(commit, on_base=False, results=(), setup_failure=failed.result, clean=clean)
    return ev.ChecksCompleted(commit, False, checked.results, checked.edits, clean=clean)


async def compare_failures(ctx: Context) -> None:
    """Compare each red check with the base's, and run it again for as long as it has new failures."""
    state = ctx.state
    assert state.current_base_checks
    await ctx.append(ev.ExperimentStarted("failures", state.tip.head))
    on_base = await read_tests(state.current_base_checks.results)
    first = await read_tests(state.failed_checks)

    latest = dict(first)
    reruns: dict[str, CheckRun] = {}
    for _ in range(state.run.options.evidence.reruns):
        red = await trio.to_thread.run_sync(_with_new_failures, latest, on_base)
        if red:
            reruns |= await _run_again(ctx, red)
            latest |= reruns

    event = await trio.to_thread.run_sync(_comparison, state.tip.head, on_base, first, reruns)
    await ctx.append(event)


def _with_new_failures(runs: dict[str, CheckRun], on_base: dict[str, CheckRun]) -> list[str]:
    return [command for command, run in runs.items() if compare(run, on_base.get(command)).is_new]


def _comparison(
    head: str, on_base: dict[str, CheckRun], first: dict[str, CheckRun], reruns: dict[str, CheckRun]
) -> ev.FailuresCompared:
    failures = []
    flaky = []
    for command, run in (first | reruns).items():
        base = on_base.get(command)
        if fails_for_other_tests(first[command], run, base):
            failures.append(ev.CheckFailure(command, is_new=False, flaky=True))
            flaky += [flake(first[command], base), flake(run, base)]
            continue
        if not run.result.passed:
            failures.append(compare(run, base))
        if command in reruns and not compare(run, base).is_new:
            flaky.append(flake(first[command], base))
    results = tuple(run.result for run in reruns.values())
    return ev.FailuresCompared(head, tuple(failures), tuple(flaky), results)


async def _run_again(ctx: Context, commands: list[str]) -> dict[str, CheckRun]:
    """Run checks again, without what their first run left behind. A run that changes tracked files does not count."""
    ctx.progress(f"running again, in case it is flaky: {'; '.join(commands)}")
    try:
        async with clean_checkout.on_head(ctx) as sequencer:
            checked = await sequencer.run_checks(with_prerequisites(commands, ctx.state.current_checks or ()))
    except SetupFailedError:
        return {}
    assert ctx.state.evidence.checks
    newly_editing = {edit.command for edit in checked.edits if edit.beyond(ctx.state.evidence.checks.edits)}
    return await read_tests(
        [each for each in checked.results if each.command in commands and each.command not in newly_editing]
    )


def _setup_error(result: CommandResult, wrapper: str | None) -> StepError:
    command = f"`{result.command}`"
    if wrapper:
        command += f" under `{wrapper}`"
    remedy = "Fix it or the settings, and try that with `sequantctl check`"
    return StepError("environment", f"The setup command {command} {result.outcome}.", remedy, result.output)
