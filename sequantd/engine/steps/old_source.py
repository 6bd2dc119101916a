"""The step that runs the commit's tests on the old source, where they should fail if they test the change."""

import trio

from sequantd.engine import clean_checkout
from sequantd.engine.context import Context
from sequantd.engine.project_commands import Checked
from sequantd.engine.reports import ALL_TESTS, read_tests
from sequantd.git.clean_checkout import Version
from sequantd.git.related_tests import changed_test_files
from sequantd.model import events as ev
from sequantd.workflow.evidence.checks import usable_in_experiments
from sequantd.workflow.evidence.command_kinds import checks_with_tests, with_prerequisites
from sequantd.workflow.evidence.old_source import Runs, judge_old_source, red_anyway

MAX_NAMED_TESTS = 50


async def tests_on_old_source(ctx: Context) -> None:
    """Run the changed test files with the base's source. The dependencies stay those that the tests expect."""
    state = ctx.state
    tip = state.tip
    assert state.current_base_checks
    assert state.current_checks
    await ctx.append(ev.TestsOnBaseStarted(tip.head))
    change = await ctx.branch.change(tip.head, tip.base)

    selection = ALL_TESTS
    if any(result.tests for result in state.current_checks):  # without a report, nothing would show what has run
        test_files = await ctx.branch.test_files(tip.head)
        selection = clean_checkout.selecting(changed_test_files(change, test_files), test_files)
    commands = with_prerequisites(checks_with_tests(usable_in_experiments(state)), state.current_checks)
    version = Version(tip.head, from_base=change.sources + change.other)
    checked = Checked()
    if commands:
        checked = await clean_checkout.run_checks(ctx, version, commands, "on the old source", selection)

    on_base = await read_tests(state.current_base_checks.results)
    on_head = await read_tests(state.current_checks)
    tried = await read_tests(checked.results)
    checks = [Runs(on_base.get(name), run, on_head[name]) for name, run in tried.items()]
    event = ev.TestsTried(
        tip.head,
        tests=tuple(change.tests[:MAX_NAMED_TESTS]),
        results=checked.results,
        red_anyway=red_anyway(checked.results, state.current_base_checks.results),
        by_test=await trio.to_thread.run_sync(judge_old_source, checks, state.flaky_tests),
    )
    await ctx.append(event)
