"""The step that reverts each hunk of source in turn, to find those that no test needs."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from sequantd.engine import clean_checkout
from sequantd.engine.clean_checkout import SetupFailedError
from sequantd.engine.context import Context
from sequantd.engine.reports import ALL_TESTS, Selection, read_tests
from sequantd.git.change import Change
from sequantd.git.clean_checkout import Version
from sequantd.git.related_tests import related_test_files
from sequantd.model import events as ev
from sequantd.model.evidence import Listed
from sequantd.model.reported_tests import CheckRun
from sequantd.workflow.evidence.command_kinds import checks_with_tests, with_prerequisites
from sequantd.workflow.evidence.hunks import Hunk, hunks_of, is_useful, notices

MAX_FILES = 200
MAX_FILE_BYTES = 300_000  # a larger file is data, or generated
# A check that takes this much longer without a hunk counts as hanging, and so as having noticed.
HANG_FACTOR = 5
HANG_SECONDS = 30


@dataclass(frozen=True)
class Control:
    """How the checks do with every hunk in place, when they run as they will without one."""

    runs: dict[str, CheckRun]  # of those that could notice anything, by command
    selection: Selection


@dataclass
class Outcome:
    """What has been found so far."""

    noticed: int = 0
    unnoticed: list[Hunk] = field(default_factory=list)
    related_only: bool = False


async def revert_hunks(ctx: Context) -> None:
    """Try as many hunks as `evidence.revertSeconds` allows. Setting the checkout up does not count."""
    tip = ctx.state.tip
    await ctx.append(ev.ExperimentStarted("hunks", tip.head))
    change = await ctx.branch.change(tip.head, tip.base)
    hunks = await _hunks(ctx, change)
    outcome = Outcome()
    time_limit = trio.CancelScope(relative_deadline=ctx.state.run.options.evidence.revert_seconds)
    if hunks:
        with suppress(SetupFailedError):
            await clean_checkout.set_up(ctx, tip.head)
            with time_limit:
                await _try_hunks(ctx, change, hunks, outcome)
    event = ev.HunksReverted(
        tip.head,
        total=len(hunks),
        noticed=outcome.noticed,
        unnoticed=Listed.of([hunk.as_item() for hunk in outcome.unnoticed]),
        related_only=outcome.related_only,
        out_of_time=time_limit.cancelled_caught,
    )
    await ctx.append(event)


async def _hunks(ctx: Context, change: Change) -> list[Hunk]:
    tip = ctx.state.tip
    hunks = []
    for path in change.sources[:MAX_FILES]:
        file = await ctx.branch.file_change(tip, path, MAX_FILE_BYTES)
        if file:
            hunks += hunks_of(path, file.old, file.new, file.patch)
    return hunks


async def _try_hunks(ctx: Context, change: Change, hunks: list[Hunk], outcome: Outcome) -> None:
    control = await _control(ctx, change)
    if not control.runs:
        return
    on_head = await read_tests(ctx.state.current_checks)
    outcome.related_only = any(len(run.tests) < len(on_head[name].tests) for name, run in control.runs.items())
    for hunk in hunks:
        if await _is_noticed(ctx, hunk, control):
            outcome.noticed += 1
        else:
            outcome.unnoticed.append(hunk)


async def _control(ctx: Context, change: Change) -> Control:
    """Return the control run: of the related tests if they can run by themselves, and otherwise of all."""
    on_head = ctx.state.current_checks or ()
    if any(result.tests for result in on_head):  # without a report, nothing would show that any test has run
        test_files = await ctx.branch.test_files(ctx.state.tip.head)
        selection = clean_checkout.selecting(related_test_files(change, test_files), test_files)
        if selection.files:
            runs = await _run_unchanged(ctx, selection)
            if any(run.has_report for run in runs.values()):
                return Control(runs, selection)

    if ctx.state.run.options.evidence.clean_checkout:
        return Control(_useful(ctx, await read_tests(on_head)), ALL_TESTS)
    return Control(await _run_unchanged(ctx, ALL_TESTS), ALL_TESTS)  # they have only run in the agent's worktree


async def _run_unchanged(ctx: Context, selection: Selection) -> dict[str, CheckRun]:
    on_head = ctx.state.current_checks or ()
    commands = with_prerequisites(checks_with_tests(on_head), on_head)
    checked = await clean_checkout.run_checks(ctx, Version(ctx.state.tip.head), commands, "with every hunk", selection)
    return _useful(ctx, await read_tests(checked.results))


def _useful(ctx: Context, runs: dict[str, CheckRun]) -> dict[str, CheckRun]:
    with_tests = checks_with_tests(ctx.state.current_checks or ())
    return {command: run for command, run in runs.items() if command in with_tests and is_useful(run)}


async def _is_noticed(ctx: Context, hunk: Hunk, control: Control) -> bool:
    state = ctx.state
    version = Version(state.tip.head, contents={hunk.path: hunk.reverted()})
    if hunk.adds_the_file:
        version = Version(state.tip.head, from_base=[hunk.path])
    results = [run.result for run in control.runs.values()]
    # The first failure is the answer, unless it may be one that has nothing to do with the hunk.
    only_the_hunk_can_fail = all(result.passed for result in results) and not state.flaky_tests
    selection = dataclasses.replace(control.selection, stop_at_failure=only_the_hunk_can_fail)
    timeout = max(result.duration for result in results) * HANG_FACTOR + HANG_SECONDS

    commands = with_prerequisites(control.runs, state.current_checks or ())
    checked = await clean_checkout.run_checks(ctx, version, commands, f"without {hunk.name}", selection, timeout)
    if checked.setup_failure:
        return True  # the source no longer builds, or a service no longer starts
    runs = await read_tests(checked.results)
    for command, run in control.runs.items():
        if await trio.to_thread.run_sync(notices, runs[command], run, state.flaky_tests):
            return True
    return False
