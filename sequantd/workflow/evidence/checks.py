"""Tells the failures that a change has caused from those of the base, and from flaky ones."""

from sequantd.model import events as ev
from sequantd.model.evidence import Listed
from sequantd.model.reported_tests import CheckRun, ReportedTest
from sequantd.model.reports import Finding
from sequantd.model.results import CheckEdit, CommandResult
from sequantd.workflow.evidence.base_tests import new_tests, without_counterpart
from sequantd.workflow.evidence.wording import counted, itemised
from sequantd.workflow.state import State


def compare(run: CheckRun, on_base: CheckRun | None) -> ev.CheckFailure:
    """Compare a check with the same one on the base, which is None if it could not be run there."""
    command = run.result.command
    if run.result.passed:
        return ev.CheckFailure(command, is_new=False)
    if on_base is None or on_base.result.passed:
        return ev.CheckFailure(command, is_new=True, new_tests=_listed(run.failures))
    if not on_base.has_report:
        return ev.CheckFailure(command, is_new=False)  # only qa can compare the two outputs
    if not run.has_report:
        return ev.CheckFailure(command, is_new=True)  # it no longer gets as far as its tests
    if on_base.failures and not run.failures:
        return ev.CheckFailure(command, is_new=True)  # it fails, but no longer for the base's reason

    failing_on_base = {test.name for test in on_base.failures}
    on_head = run.by_name
    renamed = [test for test in on_base.failures if test.name not in on_head]
    base_tests = on_base.by_name
    new = [test for test in run.failures if test.name in base_tests and test.name not in failing_on_base]
    new += without_counterpart([test for test in run.failures if test.name not in base_tests], renamed)
    old_count = len(run.failures) - len(new)
    return ev.CheckFailure(command, is_new=bool(new), new_tests=_listed(new), old_count=old_count)


def fails_for_other_tests(first: CheckRun, second: CheckRun, on_base: CheckRun | None) -> bool:
    """Return whether each new failure of two red runs passed in the other one, so that all of them are flaky."""
    failing_on_base = {test.name for test in on_base.failures} if on_base else set()
    for run, other in ((first, second), (second, first)):
        new = {test.name for test in run.failures} - failing_on_base
        if not new or not new <= {test.name for test in other.tests if test.passed}:
            return False
    return True


def flake(first: CheckRun, on_base: CheckRun | None) -> ev.Flake:
    """Describe a check whose new failures went away when it ran again."""
    failed = first.failures
    new = []
    if on_base and on_base.has_report:
        base_tests = on_base.by_name
        # A file that could not be loaded has a name that the base lacks, however old its tests are.
        new = [test for test in new_tests(on_base, first) if test.failed and test.outcome != "not_loaded"]
        failed = [test for test in failed if test.name not in base_tests or not base_tests[test.name].failed]
    return ev.Flake(first.result.command, _listed(failed), _listed(new), first.result.output_file)


def needs_comparison(state: State) -> bool:
    """Return whether there are red checks that have still to be compared test by test, or to run again."""
    if not state.failed_checks or state.current_comparison:
        return False
    return state.run.options.evidence.reruns > 0 or any(result.tests for result in state.failed_checks)


def failure_of(state: State, result: CommandResult) -> ev.CheckFailure:
    """Return how a red check on the head compares with the base."""
    if state.current_comparison:
        for failure in state.current_comparison.failures:
            if failure.command == result.command:
                return failure
    return ev.CheckFailure(result.command, is_new=result.command not in (state.failed_on_base or {}))


def why_left_red(state: State, result: CommandResult) -> str:
    """Return why a red check did not go to loop, as the end of a sentence about it."""
    if failure_of(state, result).flaky:
        return "fails for other tests each time it runs"
    return "fails, as it does on the base"


def usable_in_experiments(state: State) -> tuple[CommandResult, ...]:
    """Return the head's results for the checks that can be trusted to work in the clean checkout.

    If they ran in the agent's worktree, only a pass on the base shows that.
    """
    results = state.current_checks or ()
    if state.run.options.evidence.clean_checkout:
        return results
    on_base = state.current_base_checks.results if state.current_base_checks else ()
    passing = {result.command for result in on_base if result.passed}
    return tuple(result for result in results if result.command in passing)


def check_findings(state: State) -> tuple[Finding, ...]:
    """Return what loop has to fix in the checks on the head. What fails on the base too is left to qa."""
    findings = []
    for result in state.failed_checks:
        failure = failure_of(state, result)
        if failure.is_new:
            findings.append(_failed_check_finding(result, failure))
    findings += [_check_edit_finding(edit) for edit in state.check_edits]
    if state.current_comparison:
        findings += [_flaky_test_finding(each) for each in state.current_comparison.flaky if each.new_tests.count]
    return tuple(findings)


def setup_finding(result: CommandResult) -> Finding:
    """Return the finding for a setup command or a service that works on the base, and not on the head."""
    description = (
        f"`{result.command}` {result.outcome} in a clean checkout of your commit, so no check could run. "
        "It works on the base. Is a lockfile out of date, or does it need a file that is not committed?"
    )
    return Finding("execution_gap", description, result.output, "fix_now")


def _failed_check_finding(result: CommandResult, failure: ev.CheckFailure) -> Finding:
    description = f"The check `{result.command}` {result.outcome}."
    evidence = result.output
    if failure.old_count:
        new = counted(failure.new_tests.count, "new failure")
        description += f" It has {new}, besides {failure.old_count:,} that the base has too. Fix only what is new."
        evidence = itemised(failure.new_tests)  # its output would bury them among the old ones
    elif failure.new_tests.count:
        evidence = f"{itemised(failure.new_tests)}\n\n{result.output}"
    return Finding("execution_gap", description, evidence, "fix_now")


def _check_edit_finding(edit: CheckEdit) -> Finding:
    description = (
        f"The check `{edit.command}` changes tracked files, so it has not passed on the commit. "
        "Its changes were undone: make them part of the change."
    )
    return Finding("execution_gap", description, edit.patch, "fix_now")


def _flaky_test_finding(flaky: ev.Flake) -> Finding:
    description = f"A new test is flaky: it failed in `{flaky.command}`, and then passed on the same commit."
    return Finding("test_gap", description, itemised(flaky.new_tests), "fix_now")


def _listed(tests: list[ReportedTest]) -> Listed:
    return Listed.of([test.as_item() for test in tests])
