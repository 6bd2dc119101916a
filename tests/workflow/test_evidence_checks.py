"""Which failures of a red check are new, old or flaky, and what loop is told about them."""

import pytest

from sequantd.model import events as ev
from sequantd.model.evidence import Item, Listed
from sequantd.model.reported_tests import CheckRun, ReportedTest
from sequantd.model.results import CommandResult, ReportSummary
from sequantd.workflow.evidence.checks import check_findings, compare, fails_for_other_tests, flake
from tests.support.streams import after, implemented

GREEN = CheckRun(CommandResult("test", 0, 1))  # without a report
RED = CheckRun(CommandResult("test", 1, 1, "It went wrong."))


def run(text="", exit_code=None):
    """A check with a report. Each word is a test, as `[GROUP/]TITLE[=OUTCOME]`. The usual group is `g`."""
    tests = []
    for word in text.split():
        name, _, outcome = word.partition("=")
        group, _, title = name.rpartition("/")
        tests.append(ReportedTest(group or "g", title, outcome or "passed", outcome and f"Why {title} failed."))
    passed = sum(test.passed for test in tests)
    failed = sum(test.failed for test in tests)
    if exit_code is None:
        exit_code = min(failed, 1)
    summary = ReportSummary(passed, failed, len(tests) - passed - failed, "tests.json")
    return CheckRun(CommandResult("test", exit_code, 1, "The whole output.", tests=summary), tuple(tests))


def names(listed):
    return " ".join(item.name.removeprefix("g > ").replace(" > ", "/") for item in listed.items)


def listed(*names):
    return Listed.of([Item(name) for name in names])


def cases(parameters, table):
    return pytest.mark.parametrize(parameters, table.values(), ids=table)


COMPARED = {
    "green": (run("a=error"), run("a"), (False, "", 0)),
    "red for another reason than the base's tests": (run("a=error"), run("a", exit_code=1), (True, "", 0)),
    "green on the base": (run("a b"), run("a b=assertion"), (True, "b", 0)),
    "an exit code that hides a failure": (run("a"), run("a=assertion", exit_code=0), (True, "a", 0)),
    "the same failure": (run("a=error b"), run("a=assertion b"), (False, "", 1)),
    "as many failures, but others": (run("a=error b"), run("a b=error"), (True, "b", 0)),
    "old and new": (run("a=error b"), run("a=error b=error c=error"), (True, "b c", 1)),
    "skipped on the base": (run("a=error b=skipped"), run("a=error b=error"), (True, "b", 1)),
    "an old failure in another file": (run("a=error"), run("h/a=error"), (False, "", 1)),
    "an old failure with a random name": (run("a[x]=error"), run("a[y]=error"), (False, "", 1)),
    "another case of an old failure": (run("a[x]=error"), run("a[x]=error a[y]=error"), (True, "a[y]", 1)),
    "a namesake of a deleted failure": (run("a=error h/a"), run("h/a=error"), (True, "h/a", 0)),
    "no results on the base": (None, run("a=error"), (True, "a", 0)),
    "no reports, and a green base": (GREEN, RED, (True, "", 0)),
    "no reports, and a red base": (RED, RED, (False, "", 0)),
    "it no longer gets to its tests": (run("a=error"), RED, (True, "", 0)),
}


@cases(("on_base", "on_head", "expected"), COMPARED)
def test_failures_are_compared_test_by_test(on_base, on_head, expected):
    failure = compare(on_head, on_base)
    assert (failure.is_new, names(failure.new_tests), failure.old_count) == expected


FLAKES = {
    "an old test": (run("a"), run("a=error"), ("a", "")),
    "a new test": (run("a"), run("a b=assertion"), ("b", "b")),
    "beside a failure of the base": (run("a=error b"), run("a=error b=error"), ("b", "")),
    "a moved test": (run("a"), run("h/a=error"), ("h/a", "")),
    "a random name": (run("a[x]"), run("a[y]=error"), ("a[y]", "")),
    "an old file that did not load": (run("a"), run("file=not_loaded"), ("file", "")),
    "no results on the base": (None, run("a=error"), ("a", "")),
    "no reports": (GREEN, RED, ("", "")),
}


@cases(("on_base", "first", "expected"), FLAKES)
def test_what_flaked_and_what_of_that_is_new(on_base, first, expected):
    flaky = flake(first, on_base)
    assert (names(flaky.tests), names(flaky.new_tests)) == expected


def findings(on_base, on_head, **comparison):
    checks = [ev.ChecksCompleted("base", True, (on_base.result,)), ev.ChecksCompleted("head", False, (on_head.result,))]
    return check_findings(after(*implemented(), *checks, ev.FailuresCompared("head", **comparison)))


def test_loop_gets_only_the_new_failures():
    on_base = run("old=error")
    on_head = run("old=error " + " ".join(f"new{number}=error" for number in range(32)))

    [finding] = findings(on_base, on_head, failures=(compare(on_head, on_base),))

    assert "32 new failures, besides 1 that the base has too" in finding.description
    assert finding.evidence.startswith("- g > new0\n    Why new0 failed.\n")
    assert finding.evidence.endswith("- and 2 more")
    assert "old" not in finding.evidence


@pytest.mark.parametrize(("first", "categories"), [("a=error b", []), ("a b=error", ["test_gap"])])
def test_loop_gets_a_flake_only_if_the_test_is_new(first, categories):
    flaky = flake(run(first), run("a"))
    found = findings(run("a"), run(first), flaky=(flaky,), reruns=(run("a b").result,))
    assert [finding.category for finding in found] == categories


@cases(
    ("first", "second", "on_base", "expected"),
    {
        "other tests": (run("a=error b"), run("a b=error"), run("a b"), True),
        "beside an old failure": (run("a=error b c=error"), run("a b=error c=error"), run("a b c=error"), True),
        "one fails both times": (run("a=error b"), run("a=error b=error"), run("a b"), False),
        "one did not run again": (run("a b=error"), run("a=error"), run("a b"), False),
        "green the second time": (run("a=error"), run("a"), run("a"), False),
        "no reports": (RED, RED, GREEN, False),
    },
)
def test_whether_two_red_runs_have_only_flaky_failures(first, second, on_base, expected):
    assert fails_for_other_tests(first, second, on_base) == expected
