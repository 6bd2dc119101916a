"""What the commit's tests show on the old source."""

import pytest

from sequantd.workflow.evidence.old_source import Runs, judge_old_source, red_anyway
from tests.workflow.test_evidence_checks import GREEN, RED, cases, names, run

# On the base, on the old source, and on the head.
TRIED = {
    "a failed assertion": (run("a"), run("a b=assertion"), run("a b"), {"failing": "b"}),
    "a changed test": (run("a"), run("a=assertion"), run("a"), {"failing": "a"}),
    "another error": (run("a"), run("a b=error"), run("a b"), {"raising": "b"}),
    "a name that is missing": (run("a"), run("a b=not_loaded"), run("a b"), {"not_loaded": "b"}),
    "a file that does not load": (run("a"), run("file=not_loaded"), run("a b"), {"not_loaded": "b"}),
    "the same, with no new test": (run("a"), run("file=not_loaded"), run("a"), {"not_loaded": "file"}),
    "it does not compile": (run("a"), RED, run("a b"), {"not_loaded": "b"}),
    "skipped for want of a module": (run("a"), run("a b=skipped"), run("a b"), {"not_loaded": "b"}),
    "a test that checks nothing": (run("a"), run("a b"), run("a b"), {"passing": "b"}),
    "each on its own": (run("a"), run("a b=assertion c"), run("a b c"), {"failing": "b", "passing": "c"}),
    "it fails on the head too": (run("a=assertion"), run("a=assertion"), run("a=assertion"), {}),
    "it is skipped on the head": (run("a"), run("a b=assertion"), run("a b=skipped"), {}),
    "a red base": (run("a=error"), run("a=error b=assertion"), run("a=error b"), {"failing": "b"}),
    "a known flake": (run("flaky"), run("flaky=assertion"), run("flaky"), {}),
    "a file that was not selected": (run("a h/x"), run("a b"), run("a b h/x"), {"passing": "b"}),
    "a check with none of the selected files": (run("a"), GREEN, run("a"), {}),
    "random parameters": (run("a[x]"), run("a[y] b"), run("a[z] b"), {"passing": "b"}),
    "no results on the base": (None, run("a b=assertion"), run("a b"), {"failing": "b"}),
}


@cases(("on_base", "on_old_source", "on_head", "expected"), TRIED)
def test_each_test_is_judged_on_its_own(on_base, on_old_source, on_head, expected):
    tests = judge_old_source([Runs(on_base, on_old_source, on_head)], {"g > flaky"})
    found = {field: names(getattr(tests, field)) for field in tests.__struct_fields__}
    assert {field: text for field, text in found.items() if text} == expected


def test_a_test_that_did_not_load_shows_why():
    tests = judge_old_source([Runs(run("a"), run("file=not_loaded"), run("a b"))], ())
    assert tests.not_loaded.items[0].detail == "Why file failed."


def test_without_a_report_no_test_is_judged():
    assert judge_old_source([Runs(GREEN, RED, GREEN)], ()) is None


@pytest.mark.parametrize(
    ("tried", "on_base", "expected"),
    [(RED, [RED], ("test",)), (RED, [GREEN], ()), (RED, [], None), (GREEN, [], ()), (run("a=error"), [RED], ())],
)
def test_which_checks_fail_without_the_new_tests_too(tried, on_base, expected):
    assert red_anyway([tried.result], [each.result for each in on_base]) == expected
