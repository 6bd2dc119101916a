"""The step that runs the base's tests, with the base's scripts and test settings, on the new source."""

from collections.abc import Sequence

import trio
from msgspec.structs import replace

from sequantd.engine import clean_checkout
from sequantd.engine.context import Context
from sequantd.engine.reports import read_tests
from sequantd.git.change import Change, with_old_harness
from sequantd.git.clean_checkout import Version
from sequantd.model import events as ev
from sequantd.model.evidence import Item, Listed
from sequantd.model.reported_tests import CheckRun
from sequantd.model.results import CommandResult
from sequantd.workflow.evidence.base_tests import Runs, judge_base_tests, maybe_flaky
from sequantd.workflow.evidence.checks import usable_in_experiments
from sequantd.workflow.evidence.command_kinds import is_linter


async def base_tests(ctx: Context) -> None:
    """Find the tests that passed on the base and that the new source breaks, whatever the commit has done to them.

    If the commit has the base's tests anyway, nothing has to run: the checks on the head were that very experiment.
    """
    state = ctx.state
    tip = state.tip
    assert state.current_base_checks
    assert state.current_checks
    await ctx.append(ev.ExperimentStarted("base_tests", tip.head))
    change = await ctx.branch.change(tip.head, tip.base)
    manifests = await _manifests_with_old_harness(ctx, change)
    version = Version(tip.head, from_base=change.tests + change.harness, contents=manifests)
    restored = [Item(path) for path in (*version.from_base, *manifests)]

    on_base = await read_tests(state.current_base_checks.results)
    on_head = await read_tests(state.current_checks)
    if not restored:
        checks = [Runs(on_base.get(command), run, run) for command, run in on_head.items()]
        await ctx.append(await trio.to_thread.run_sync(judge_base_tests, tip.head, checks, state.flaky_tests))
        return

    commands = _checks_to_run(usable_in_experiments(state), harness_changed=bool(change.harness or manifests))
    if not commands:
        await ctx.append(ev.BaseTestsTried(tip.head, restored=Listed.of(restored)))
        return

    checked = await clean_checkout.run_checks(ctx, version, commands, "with the base's tests")
    tried = await read_tests(checked.results)
    checks = [Runs(on_base.get(name), run, on_head[name]) for name, run in tried.items()]
    flaky = await _flaky_tests(ctx, version, checks)
    flaky_names = state.flaky_tests | {item.name for item in flaky}
    event = await trio.to_thread.run_sync(judge_base_tests, tip.head, checks, flaky_names)
    if checked.setup_failure:
        failure = CheckRun(checked.setup_failure).as_item("It fails with the base's tests, so none of them could run.")
        event = replace(event, broken=Listed.of([failure]))
    await ctx.append(replace(event, restored=Listed.of(restored), results=checked.results, flaky=Listed.of(flaky)))


async def _flaky_tests(ctx: Context, version: Version, checks: Sequence[Runs]) -> list[Item]:
    """Run the base's tests again if they may have failed by chance, and return those that pass then."""
    state = ctx.state
    suspects = await trio.to_thread.run_sync(
        maybe_flaky, checks, state.flaky_tests, state.current_old_source_tests, version.from_base
    )
    flaky: list[Item] = []
    for _ in range(state.run.options.evidence.reruns):
        if not suspects:
            break
        commands = [check.on_head.result.command for check in checks]
        checked = await clean_checkout.run_checks(ctx, version, commands, "with the base's tests again")
        runs = await read_tests(checked.results)
        passed = {test.name for run in runs.values() for test in run.tests if test.passed}
        flaky += [item for item in suspects if item.name in passed]
        suspects = [item for item in suspects if item.name not in passed]
    return flaky


async def _manifests_with_old_harness(ctx: Context, change: Change) -> dict[str, bytes]:
    """Return the manifests whose scripts or test settings have changed, each with those put back."""
    history = ctx.branch.history
    contents = {}
    for path in change.manifests:
        old = await history.file(ctx.state.tip.base, path)
        new = await history.file(ctx.state.tip.head, path)
        if old is None or new is None:
            continue
        text = with_old_harness(path, old[1], new[1])
        if text is not None:
            contents[path] = text.encode()
    return contents


def _checks_to_run(on_head: Sequence[CommandResult], *, harness_changed: bool) -> list[str]:
    """Return the checks, without the linters unless their scripts may have been silenced."""
    return [each.command for each in on_head if harness_changed or each.tests or not is_linter(each.command)]
