"""Judges the commit's tests on the old source. Only a failed assertion shows that a test needs the change.

A test that cannot even be loaded there fails whatever it checks. It shows nothing, and it is no gap either.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from sequantd.model import events as ev
from sequantd.model.evidence import Item, Listed
from sequantd.model.reported_tests import CheckRun
from sequantd.model.results import CommandResult
from sequantd.workflow.evidence.base_tests import new_tests


class Runs(NamedTuple):
    """Three runs of one check."""

    on_base: CheckRun | None  # None if setup failed there
    on_old_source: CheckRun  # with the commit's tests
    on_head: CheckRun


def judge_old_source(checks: Sequence[Runs], flaky: Container[str]) -> ev.OldSourceTests | None:
    """Return what each new or changed test did, or None if no check has a report."""
    reported = [runs for runs in checks if runs.on_head.has_report]
    if not reported:
        return None
    found: dict[str, list[Item]] = {"assertion": [], "error": [], "not_loaded": [], "passed": []}
    for runs in reported:
        for outcome, item in _outcomes(runs):
            if item.name not in flaky:
                found[outcome].append(item)
    return ev.OldSourceTests(
        failing=Listed.of(found["assertion"]),
        raising=Listed.of(found["error"]),
        not_loaded=Listed.of(found["not_loaded"]),
        passing=Listed.of(found["passed"]),
    )


def red_anyway(results: Sequence[CommandResult], on_base: Sequence[CommandResult]) -> tuple[str, ...] | None:
    """Return the checks without a report that fail on the base both with and without the commit's tests.

    None means that this is not known: such a check failed with the new tests, and the base gave no results.
    """
    failing = {result.command for result in results if not result.passed and result.tests is None}
    if failing and not on_base:
        return None
    return tuple(result.command for result in on_base if result.command in failing and not result.passed)


def _outcomes(runs: Runs) -> list[tuple[str, Item]]:
    """Return the outcome on the old source of each test that passes on the head, and is new or fails there."""
    on_base, run, on_head = runs
    new = set()
    if on_base and on_base.has_report:
        new = {test.name for test in new_tests(on_base, on_head)}
    there = run.by_name
    head_tests = on_head.by_name
    load_errors = [test.as_item() for test in run.failures if test.name not in head_tests]
    if not run.has_report and not run.result.passed:
        load_errors = [run.as_item()]

    outcomes: list[tuple[str, Item]] = []
    did_not_run = []
    for test in on_head.tests:
        if not test.passed:
            continue
        old = there.get(test.name)
        if old and old.failed:
            outcomes.append((old.outcome, old.as_item()))
        elif old and old.passed and test.name in new:
            outcomes.append(("passed", old.as_item()))
        elif test.name in new:
            did_not_run.append(test.name)

    if not did_not_run:
        return outcomes + [("not_loaded", item) for item in load_errors]
    cause = load_errors[0].detail if load_errors else ""
    return outcomes + [("not_loaded", Item(name, cause)) for name in did_not_run]
