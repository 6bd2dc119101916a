"""Judges the base's tests on the new source.

A change can hide a regression by deleting, skipping, loosening or deselecting the test that shows it. The base's
version of that test still fails. A test that was only renamed or moved still passes, and so raises no doubt.

    on the base     with the base's tests   on the head             so it is
    passes          passes                  passes                  passing
    passes          fails                   passes, once loosened   broken
    passes          fails                   missing or skipped      broken, and dropped
    passes          passes                  missing or skipped      dropped
    passes          passes                  in another file         moved, which is not listed
    fails           anything                anything                left out
"""

import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from sequantd.model import events as ev
from sequantd.model.evidence import Item, Listed
from sequantd.model.reported_tests import CheckRun, ReportedTest
from sequantd.model.reports import ChangedTest, Finding
from sequantd.workflow.evidence.wording import counted

PARAMETERS = re.compile(r"\[.*\]$")
# What may differ in a test's title from run to run: its parameters, and any word with a digit in it.
VARYING = re.compile(r"\[.*\]$|[^\W_]*\d[^\W_]*")
# pytest names a parameter such as a list by its row, as in `test_a[args18-None]`. A row above it changes that name.
ROW_NUMBER = re.compile(r"(?<=[\[-])([A-Za-z_]{1,100})\d+(?=[\]-])")


class Runs(NamedTuple):
    """Three runs of one check."""

    on_base: CheckRun | None  # None if setup failed there
    with_base_tests: CheckRun  # on the new source
    on_head: CheckRun


def judge_base_tests(commit: str, checks: Sequence[Runs], flaky: Container[str]) -> ev.BaseTestsTried:
    """Return what the runs show. `flaky` names the tests that are known to fail now and then."""
    broken: list[Item] = []
    dropped: list[Item] = []
    passing = 0
    added = 0
    for runs in checks:
        broken += _broken(runs, flaky)
        if runs.on_base and runs.on_base.has_report:
            dropped += _dropped(runs.on_base, runs.with_base_tests, runs.on_head)
            added += len(new_tests(runs.on_base, runs.on_head))
            passing += len(_passed_names(runs.on_base) & _passed_names(runs.with_base_tests))
    return ev.BaseTestsTried(commit, passing=passing, broken=Listed.of(broken), dropped=Listed.of(dropped), added=added)


def maybe_flaky(
    checks: Sequence[Runs], flaky: Container[str], old_source: ev.TestsTried | None, changed_files: Sequence[str]
) -> list[Item]:
    """Return the broken tests if chance could explain them all, and otherwise none.

    The change explains one that the head no longer passes, that is in a changed file, or that fails on the old source.
    """
    broken = [item for runs in checks for item in _broken(runs, flaky)]
    unexplained = {name for runs in checks for name in _passed_names(runs.on_head)}
    if old_source and old_source.by_test:
        changed = (*old_source.by_test.failing.items, *old_source.by_test.raising.items)
        unexplained -= {item.name for item in changed}
    for item in broken:
        if item.name not in unexplained or any(_is_in_file(item, path) for path in changed_files):
            return []
    return broken


def new_tests(on_base: CheckRun, on_head: CheckRun) -> list[ReportedTest]:
    """Return the head's tests that the base lacks, except those that were only moved, or whose names vary."""
    return without_counterpart(_missing(on_head.tests, on_base), _missing(on_base.tests, on_head))


def without_counterpart(tests: Sequence[ReportedTest], others: Sequence[ReportedTest]) -> list[ReportedTest]:
    """Return the tests that are not one of `others` in another group, or with other values in its title.

    Each of `others` stands for one test at most.
    """
    unmatched = list(tests)
    for key in (_title, _shape):
        available = Counter(map(key, others))
        rest = []
        for test in unmatched:
            if available[key(test)]:
                available[key(test)] -= 1
            else:
                rest.append(test)
        used = {key(test) for test in unmatched}
        others = [test for test in others if key(test) not in used]
        unmatched = rest
    return unmatched


def judgement_of(broken: Item, judged: Sequence[ChangedTest]) -> ChangedTest | None:
    """Return what qa said about a broken test. It may have left out the test's group, or its parameters."""
    by_name = {each.name.strip("` "): each for each in judged}
    if broken.name in by_name:
        return by_name[broken.name]
    own_names = (broken.name, PARAMETERS.sub("", broken.name))
    for name, judgement in by_name.items():
        for given in (name, _as_reported_by_pytest(name)):
            if any(own == given or own.endswith(f" > {given}") for own in own_names):
                return judgement
    return None


def unintended_findings(tried: ev.BaseTestsTried | None, judged: Sequence[ChangedTest]) -> tuple[Finding, ...]:
    """Return a finding for each test whose breaking, by qa's account, the issue does not call for."""
    broken = tried.broken.items if tried else ()
    findings = []
    for judgement in judged:
        if judgement.intended:
            continue
        description = (
            f"The change breaks the base's test `{judgement.name}`, and the issue does not call for that. "
            "Restore the test, and the behaviour that it checks."
        )
        failures = [item.detail for item in broken if judgement_of(item, [judgement])]
        evidence = "\n".join([judgement.reason, *failures[:1]]).strip()
        findings.append(Finding("requirement_gap", description, evidence, "fix_now"))
    return tuple(findings)


def _broken(runs: Runs, flaky: Container[str]) -> list[Item]:
    """Return the tests that the new source breaks. If none can be named, the whole check stands for them."""
    on_base, run, on_head = runs
    if on_base and on_base.has_report and (run.has_report or run.result.passed):
        broken = _broken_tests(on_base, run)
        if broken:
            return [item for item in broken if item.name not in flaky]
        if not on_base.result.passed:
            return []
    if run.result.passed:
        return []
    if not on_head.result.passed and not on_head.has_report:
        return []  # it is red on the base and on the head, which a person is told anyway
    if on_base is None:
        return [run.as_item("It could not be run on the base, so it may fail there too.")]
    if not on_base.result.passed and not on_base.has_report:
        return [run.as_item("It fails on the base too. Without a test report, the two cannot be compared.")]
    return [run.as_item("No test report says which of its tests fail.")]


def _broken_tests(on_base: CheckRun, run: CheckRun) -> list[Item]:
    passed = [test for test in on_base.tests if test.passed]
    now = run.by_name
    broken = []
    for test in passed:
        if test.name not in now:
            continue
        if now[test.name].failed:
            broken.append(now[test.name].as_item())
        elif not now[test.name].passed:
            broken.append(now[test.name].as_item("It is skipped on the new source."))

    missing = _missing(passed, run)
    base_tests = on_base.by_name
    unknown = [test for test in run.failures if test.name not in base_tests]
    load_errors = without_counterpart(unknown, missing)
    broken += [test.as_item() for test in unknown if test not in load_errors]  # the same test, under another name
    missing = without_counterpart(missing, unknown)
    if missing and load_errors:
        note = f"It cannot be loaded on the new source. In all, {counted(len(missing), 'test')} did not run."
        return broken + [test.as_item(note) for test in load_errors]
    vanished = _without_successor(missing, _passing_under_new_names(on_base, run))
    return broken + [Item(test.name, note="It does not run on the new source.") for test in vanished]


def _without_successor(missing: list[ReportedTest], successors: list[ReportedTest]) -> list[ReportedTest]:
    """Return the missing tests that did not just get another name.

    A name can hold a random value, or one from the source. And a test that lives in a source file cannot be restored.
    """
    gone = without_counterpart(missing, successors)
    lost = Counter(test.group for test in gone)
    gained = Counter(test.group for test in without_counterpart(successors, missing))
    return [test for test in gone if gained[test.group] < lost[test.group]]


def _dropped(on_base: CheckRun, with_base_tests: CheckRun, on_head: CheckRun) -> list[Item]:
    """Return the tests that passed on the base, and that the head does not run."""
    passed = [test for test in on_base.tests if test.passed]
    missing = _missing(passed, on_head)
    successors = _passing_under_new_names(on_base, on_head)
    # Other values in a title make another test, unless the base's own version gets other values too.
    varying = {test.name for test in _missing(passed, with_base_tests)}
    moved = {_title(test) for test in successors}
    removed = {test.name for test in missing if test.name not in varying and _title(test) not in moved}
    removed.update(test.name for test in without_counterpart(missing, successors))

    now = on_head.by_name
    dropped = []
    for test in passed:
        if test.name in removed:
            dropped.append(Item(test.name, note="Removed, renamed or deselected."))
        elif test.name in now and now[test.name].outcome == "skipped":
            dropped.append(Item(test.name, note="Skipped."))
    return dropped


def _missing(tests: Sequence[ReportedTest], run: CheckRun) -> list[ReportedTest]:
    names = run.by_name
    return [test for test in tests if test.name not in names]


def _passing_under_new_names(on_base: CheckRun, run: CheckRun) -> list[ReportedTest]:
    return [test for test in _missing(run.tests, on_base) if test.passed]


def _is_in_file(test: Item, path: str) -> bool:
    """Return whether a test's group has a file's name in it, as `tests.test_a.Suite` has that of `tests/test_a.py`."""
    stem = path.rpartition("/")[2].rsplit(".", 1)[0]
    group = test.name.partition(" > ")[0]
    return bool(stem and re.search(rf"(^|[./]){re.escape(stem)}($|\.)", group))


def _title(test: ReportedTest) -> str:
    """Return a test's title without the number of its row."""
    return ROW_NUMBER.sub(r"\1", test.title)


def _shape(test: ReportedTest) -> str:
    """Return a test's name without what may vary from run to run."""
    return f"{test.group} > {VARYING.sub('*', test.title)}"


def _as_reported_by_pytest(name: str) -> str:
    """Return `tests.test_a.Suite > test_b` for `tests/test_a.py::Suite::test_b`."""
    file, separator, rest = name.partition(".py::")
    if not separator:
        return name
    *classes, title = rest.split("::")
    return f"{'.'.join([*file.split('/'), *classes])} > {title}"


def _passed_names(run: CheckRun) -> set[str]:
    return {test.name for test in run.tests if test.passed}
