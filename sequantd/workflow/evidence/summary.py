"""Sums the evidence on the head up in a few lines, for qa, `status` and the pull request alike."""

from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.evidence import EvidenceLine, EvidenceOutcome, Item, Listed
from sequantd.model.results import CommandResult
from sequantd.workflow.evidence.base_tests import judgement_of
from sequantd.workflow.evidence.checks import failure_of, usable_in_experiments
from sequantd.workflow.evidence.command_kinds import checks_with_tests, is_linter
from sequantd.workflow.evidence.commands import WHY_NOT_RUN, command_in, evidence_commands
from sequantd.workflow.evidence.wording import counted
from sequantd.workflow.state import State

NOTHING_WORKS_THERE = "no check passes on the base in a clean checkout"


def evidence_lines(state: State) -> list[EvidenceLine]:
    """Return what has run on the head so far, and what it showed."""
    if not state.tip.files or state.current_checks is None:
        return []
    return [
        *_checks(state),
        *_flaky(state),
        *_commands(state),
        *_base_tests(state),
        *_new_tests(state),
        *_hunks(state),
    ]


def read_first(lines: Sequence[EvidenceLine]) -> list[EvidenceLine]:
    """Return the warnings. An expectation of the base that no longer holds comes before all others."""
    warnings = [line for line in lines if line.outcome == "warning"]
    return sorted(warnings, key=lambda line: line.kind != "base_tests")


def all_but_warnings(lines: Sequence[EvidenceLine]) -> list[EvidenceLine]:
    return [line for line in lines if line.outcome != "warning"]


# The checks


def _checks(state: State) -> Iterator[EvidenceLine]:
    results = state.current_checks
    if not results or state.evidence.checks is None:
        yield EvidenceLine("checks", "note", "No checks ran: none are configured for this repository.")
        return

    passed = len(results) - len(state.failed_checks)
    text = f"{passed} of {counted(len(results), 'check')} passed"
    if state.evidence.checks.clean:
        text += " in a clean checkout"
    outcome: EvidenceOutcome = "failed" if state.failed_checks else "passed"
    yield EvidenceLine("checks", outcome, f"{text}{_test_counts(results)}.")

    if not state.evidence.checks.clean:
        text = "The checks ran in the agent's own worktree, where files that are not committed may have helped them."
        yield EvidenceLine("checks", "note", text)
    unreadable = [Item(result.command, note=result.report_error) for result in results if result.report_error]
    if unreadable:
        yield EvidenceLine("checks", "warning", "A test report could not be read.", Listed.of(unreadable))
    elif not any(result.tests for result in results):
        yield EvidenceLine("checks", "note", "No check wrote a test report, so each is judged only as a whole.")
    yield from _red_on_base(state)


def _test_counts(results: Sequence[CommandResult]) -> str:
    reports = [result.tests for result in results if result.tests]
    if not reports:
        return ""
    text = f": {counted(sum(report.passed for report in reports), 'test')} passed"
    failed = sum(report.failed for report in reports)
    if failed:
        text += f", {failed:,} failed"
    skipped = sum(report.skipped for report in reports)
    if skipped:
        text += f", {skipped:,} skipped"
    return text


def _red_on_base(state: State) -> Iterator[EvidenceLine]:
    items = []
    for result in state.failed_checks:
        failure = failure_of(state, result)
        if failure.is_new or failure.flaky:
            continue
        note = "No test report tells its failures apart, so there may be new ones among them."
        if failure.old_count:
            note = f"The base has every one of its {counted(failure.old_count, 'failure')} too."
        items.append(Item(result.command, note=note))
    if items:
        text = f"{counted(len(items), 'check')} failed on the base too."
        yield EvidenceLine("checks", "warning", text, Listed.of(items))


def _flaky(state: State) -> Iterator[EvidenceLine]:
    items: list[Item] = []
    for flake in state.evidence.flaky:
        items += flake.tests.items or [Item(flake.command)]
    if state.current_base_tests:
        items += state.current_base_tests.flaky.items
    if state.current_commands:
        items += [Item(run.command) for run in state.current_commands.runs if run.flaky]
    if items:
        text = "Flaky: this failed, and then passed when it ran again on the same commit."
        once_each = {item.name: item for item in items}
        yield EvidenceLine("flaky", "warning", text, Listed.of(list(once_each.values())))


# The criteria's commands


def _commands(state: State) -> Iterator[EvidenceLine]:
    runs = state.current_commands.runs if state.current_commands else ()
    proposed = {each.criterion for each in evidence_commands(state) if each.proposed}
    passed = [_command_item(run, proposed, _on_base(state, run)) for run in runs if run.passed]
    if passed:
        text = f"{counted(len(passed), 'evidence command')} passed."
        yield EvidenceLine("commands", "passed", text, Listed.of(passed))

    failed = [_command_item(run, proposed, "") for run in runs if run.failed]
    if failed:
        text = f"{counted(len(failed), 'evidence command')} failed."
        yield EvidenceLine("commands", "failed", text, Listed.of(failed))

    not_run = [_command_item(run, proposed, WHY_NOT_RUN[run.not_run]) for run in runs if run.not_run]
    not_run += _untrusted_commands(state)
    if not_run:
        text = f"{counted(len(not_run), 'evidence command')} could not be run by the daemon, and went to qa."
        yield EvidenceLine("commands", "note", text, Listed.of(not_run))


def _command_item(run: ev.CriterionRun, proposed: Container[str], remark: str) -> Item:
    source = f"For {run.criterion}, proposed by spec." if run.criterion in proposed else f"For {run.criterion}."
    return Item(run.command, note=f"{source} {remark}".strip())


def _on_base(state: State, run: ev.CriterionRun) -> str:
    on_base = state.current_base_commands
    for each in on_base.runs if on_base else ():
        if each.criterion == run.criterion and each.passed:
            return "It passes on the base too."
        if each.criterion == run.criterion and each.result:
            return "It fails on the base."
    return "It has not run on the base."


def _untrusted_commands(state: State) -> list[Item]:
    if state.run.issue.evidence_is_trusted or not state.run.options.evidence.commands:
        return []
    proposed = {each.command for each in evidence_commands(state)}  # these run, and have lines of their own
    items = []
    for criterion in state.run.issue.criteria:
        command = command_in(criterion.evidence)
        if command and command not in proposed:
            items.append(Item(command, note=f"For {criterion.id}. The issue's author is not trusted."))
    return items


# The base's tests on the new source


def _base_tests(state: State) -> Iterator[EvidenceLine]:
    tried = state.current_base_tests
    if tried is None:
        return
    if tried.broken.count:
        broken = replace(tried.broken, items=tuple(_with_judgement(state, item) for item in tried.broken.items))
        text = f"{counted(broken.count, 'test')} from the base failed on the new source."
        yield EvidenceLine("base_tests", "warning", text, broken)
    elif tried.passing and not tried.restored.count:
        text = f"{counted(tried.passing, 'test')} passed on the base, and on the new source too."
        yield EvidenceLine("base_tests", "passed", text)
    elif tried.passing:
        text = (
            f"{counted(tried.passing, 'test')} from the base passed on the new source, without the change's test edits."
        )
        yield EvidenceLine("base_tests", "passed", text)
    elif tried.results and all(result.passed for result in tried.results):
        yield EvidenceLine("base_tests", "passed", "The checks passed on the new source with the base's tests too.")
    elif tried.results:
        text = "The base's tests could not be tried on the new source, since the checks fail in any case."
        yield EvidenceLine("base_tests", "note", text)
    elif _nothing_works_in_clean_checkout(state):
        yield EvidenceLine("base_tests", "note", f"The base's tests could not be tried: {NOTHING_WORKS_THERE}.")

    if tried.dropped.count:
        text = f"The commit no longer runs {counted(tried.dropped.count, 'test')} that passed on the base."
        yield EvidenceLine("base_tests", "warning", text, tried.dropped)


def _nothing_works_in_clean_checkout(state: State) -> bool:
    if state.current_base_checks is None or not checks_with_tests(state.current_checks or ()):
        return False
    return bool(state.current_base_checks.setup_failure) or not checks_with_tests(usable_in_experiments(state))


def _with_judgement(state: State, broken: Item) -> Item:
    """Return a broken test with what qa said about it, once there is a review."""
    review = state.current_review
    if review is None:
        return broken
    judgement = judgement_of(broken, review.changed_tests)
    if judgement is None:
        remark = "qa did not say whether the issue calls for this."
    elif judgement.intended:
        remark = f"qa says that the issue calls for this: {judgement.reason}"
    else:
        remark = f"qa says that the issue does not call for this: {judgement.reason}"
    return replace(broken, note=f"{broken.note} {remark}".strip())


# The new tests on the old source


def _new_tests(state: State) -> Iterator[EvidenceLine]:
    if not state.tip.sources:
        return
    tried = state.current_old_source_tests
    results = state.current_checks or ()
    if not state.tip.tests:
        yield _no_changed_test(state)
    elif tried and not tried.results and _nothing_works_in_clean_checkout(state):
        yield EvidenceLine("new_tests", "note", f"The new tests could not be tried: {NOTHING_WORKS_THERE}.")
    elif tried and not tried.results:
        yield EvidenceLine("new_tests", "note", "The new tests could not be tried on the old source: setup failed.")
    elif tried:
        yield from _on_old_source(tried, results)
    elif results and state.run.options.tests_on_old_source and not checks_with_tests(results):
        text = "The new tests could not be tried on the old source: no check that could run them passes."
        yield EvidenceLine("new_tests", "note", text)


def _no_changed_test(state: State) -> EvidenceLine:
    base_tests = state.current_base_tests
    if base_tests and base_tests.added:
        added = counted(base_tests.added, "new test")
        return EvidenceLine(
            "new_tests", "note", f"{added} outside the test files could not be tried on the old source."
        )
    return EvidenceLine("new_tests", "warning", "The change edits source, and adds no test.")


def _on_old_source(tried: ev.TestsTried, on_head: Sequence[CommandResult]) -> Iterator[EvidenceLine]:
    by_test = tried.by_test or ev.OldSourceTests()
    if by_test.failing.count:
        text = "failed an assertion on the old source, and passed with the change."
        yield _about_tests("passed", by_test.failing, text)
    if by_test.raising.count:
        yield _about_tests("note", by_test.raising, "raised an error on the old source, before any assertion failed.")
    if by_test.not_loaded.count:
        text = "could not be loaded on the old source, or used a name that is new. That does not prove the change."
        yield _about_tests("note", by_test.not_loaded, text)

    unclear = _red_without_report(tried, on_head)
    untried = [Item(each.command) for each in on_head if not (each.passed or each.tests or is_linter(each.command))]
    if unclear and not by_test.failing.count:
        text = (
            f"{counted(len(unclear), 'check')} failed on the old source. Without a test report, there is no telling "
            "whether an assertion failed or the tests could not be loaded."
        )
        yield EvidenceLine("new_tests", "note", text, Listed.of(unclear))
    if untried:
        text = "The new tests could not be tried on the old source with a check that fails in any case."
        yield EvidenceLine("new_tests", "note", text, Listed.of(untried))

    something_fails = by_test.failing.count or by_test.raising.count or by_test.not_loaded.count or unclear
    if not something_fails and not untried:
        text = "The changed tests pass on the old source too, so they do not show that the change is needed (test_gap)."
        yield EvidenceLine("new_tests", "warning", text, by_test.passing)
    elif by_test.passing.count:
        text = f"{counted(by_test.passing.count, 'new test')} passed on the old source too."
        yield EvidenceLine("new_tests", "note", text, by_test.passing)


def _about_tests(outcome: EvidenceOutcome, tests: Listed, predicate: str) -> EvidenceLine:
    return EvidenceLine("new_tests", outcome, f"{counted(tests.count, 'test')} {predicate}", tests)


def _red_without_report(tried: ev.TestsTried, on_head: Sequence[CommandResult]) -> list[Item]:
    """Return the checks that never have a report, and that pass on the head and fail on the old source."""
    without_report = {result.command for result in on_head if result.passed and result.tests is None}
    items = []
    for result in tried.results:
        if result.passed or result.command not in without_report:
            continue
        note = ""
        if tried.red_anyway is None:
            note = "It could not be tried without the new tests."
        elif result.command in tried.red_anyway:
            note = "It fails without the new tests too."
        items.append(Item(result.command, note=note))
    return items


# Reverted hunks


def _hunks(state: State) -> Iterator[EvidenceLine]:
    reverted = state.current_reverts
    if reverted is None or not reverted.total:
        return
    judge = "related tests" if reverted.related_only else "checks"
    if reverted.noticed:  # no tick, since a test that only imports a new name notices its hunk too
        which = f"{reverted.noticed:,} of {counted(reverted.total, 'hunk')}"
        yield EvidenceLine("hunks", "note", f"The {judge} noticed the removal of {which}, tried one at a time.")
    if reverted.unnoticed.count:
        which = f"{reverted.unnoticed.count:,} of {counted(reverted.total, 'hunk')}"
        text = f"The {judge} did not notice the removal of {which}, tried one at a time."
        yield EvidenceLine("hunks", "warning", text, reverted.unnoticed)

    untried = reverted.total - reverted.noticed - reverted.unnoticed.count
    if untried and reverted.out_of_time:
        yield EvidenceLine("hunks", "note", f"There was no time to revert {counted(untried, 'hunk')}.")
    elif untried:
        text = "No hunk was reverted, since setup or every check fails in the clean checkout."
        yield EvidenceLine("hunks", "note", text)
