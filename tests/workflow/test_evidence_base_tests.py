"""The base's tests on the new source, and what qa's answers about them lead to."""

import pytest

from sequantd.agents.text_report import parse_report
from sequantd.model import events as ev
from sequantd.model.evidence import Item
from sequantd.model.reports import Assessment, ChangedTest, QaReport
from sequantd.workflow.evidence.base_tests import (
    Runs,
    judge_base_tests,
    judgement_of,
    maybe_flaky,
    new_tests,
)
from sequantd.workflow.review.verdicts import judge, reservations
from tests.support.streams import after, checked, implemented
from tests.workflow.test_evidence_checks import GREEN, RED, cases, listed, names, run

# On the base, with the base's tests on the new source, and on the head. Then what is broken, and what is dropped.
TRIED = {
    "untouched": (run("a b"), run("a b"), run("a b c"), "", ""),
    "deleted": (run("a b"), run("a b=assertion"), run("a"), "b", "b"),
    "skipped": (run("a b"), run("a b=assertion"), run("a b=skipped"), "b", "b"),
    "loosened": (run("a b"), run("a b=assertion"), run("a b"), "b", ""),
    "deselected, by a file that is not restored": (run("a b"), run("a"), run("a"), "b", "b"),
    "deselected, while another is fixed": (run("a=error b"), run("a"), run("a"), "b", "b"),
    "skipped by the source": (run("a"), run("a=skipped"), run("a=skipped"), "a", "a"),
    "an exit code that is silenced": (run("a"), run("a=error", exit_code=0), run("a"), "a", ""),
    "a script that no longer runs tests": (run("a b"), GREEN, GREEN, "a b", "a b"),
    "deleted, and would pass": (run("a b"), run("a b"), run("a"), "", "b"),
    "renamed": (run("a b"), run("a b"), run("a c"), "", "b"),
    "renamed within a source file": (run("a b"), run("a c"), run("a c"), "", "b"),
    "moved": (run("a b"), run("a b"), run("a h/b"), "", ""),
    "moved within the source": (run("a b"), run("a h/b"), run("a h/b"), "", ""),
    "moved and skipped": (run("a"), run("a"), run("h/a=skipped"), "", "a"),
    "two namesakes become one": (run("a h/a"), run("i/a"), run("i/a"), "h/a", "h/a"),
    "random parameters": (run("a[x]"), run("a[y]"), run("a[z]"), "", ""),
    "a random number": (run("port_4711"), run("port_80"), run("port_9f3"), "", ""),
    "random parameters beside a failure": (run("a[x] b"), run("a[y] b=error"), run("a[z] b"), "b", ""),
    "random parameters that fail": (run("a[x]"), run("a[y]=assertion"), run("a[z]"), "a[y]", ""),
    "an edited parameter": (run("a[1]"), run("a[1]=assertion"), run("a[2]"), "a[1]", "a[1]"),
    "a row is inserted": (
        run("a[in0-x] a[in1-y]"),
        run("a[in0-x] a[in1-y]"),
        run("a[in0-z] a[in1-x] a[in2-y]"),
        "",
        "",
    ),
    "a row is deleted": (run("a[in0-x] a[in1-y]"), run("a[in0-x] a[in1-y]"), run("a[in0-y]"), "", "a[in0-x]"),
    "a row without a value is deleted": (run("a[in0] a[in1]"), run("a[in0] a[in1]"), run("a[in0]"), "", "a[in1]"),
    "a load error": (run("a b h/c"), run("file=not_loaded h/c"), run("a b h/c"), "file", ""),
    "a load error of the base": (run("a file=not_loaded"), run("a file=not_loaded"), run("a"), "", ""),
    "a red base": (run("a=error b"), run("a=error b"), run("a=error b"), "", ""),
    "a red base and a regression": (run("a=error b"), run("a=error b=error"), run("a=error b"), "b", ""),
    "a known flake": (run("flaky"), run("flaky=error"), run("flaky"), "", ""),
    "it no longer compiles": (run("a"), RED, run("a"), "test", ""),
    "no reports, all green": (GREEN, GREEN, GREEN, "", ""),
    "no reports, red with the base's tests": (GREEN, RED, GREEN, "test", ""),
    "no reports, red everywhere": (RED, RED, RED, "", ""),
    "no reports, green only on the head": (RED, RED, GREEN, "test", ""),
    "no results on the base, and green": (None, run("a"), run("a"), "", ""),
    "no results on the base, and red": (None, run("a=error"), run("a"), "test", ""),
}


@cases(("on_base", "with_base_tests", "on_head", "broken", "dropped"), TRIED)
def test_what_is_broken_and_what_is_dropped(on_base, with_base_tests, on_head, broken, dropped):
    tried = judge_base_tests("head", [Runs(on_base, with_base_tests, on_head)], {"g > flaky"})
    assert (names(tried.broken), names(tried.dropped)) == (broken, dropped)


@pytest.mark.parametrize(
    ("with_base_tests", "note"),
    [
        ("file=not_loaded", "It cannot be loaded on the new source. In all, 2 tests did not run."),
        ("a[y]=assertion b", ""),
    ],
)
def test_only_a_load_error_is_called_one(with_base_tests, note):
    tried = judge_base_tests("head", [Runs(run("a[x] b"), run(with_base_tests), run("a[z] b"))], ())
    assert [item.note for item in tried.broken.items] == [note]


@pytest.mark.parametrize(
    ("on_base", "on_head", "expected"),
    [
        ("a", "a b", ["g > b"]),
        ("a", "h/a", []),
        ("a", "a h/a", ["h > a"]),
        ("a[x]", "a[y]", []),
        ("a[x]", "a[x] a[y]", ["g > a[y]"]),
    ],
)
def test_which_tests_are_new(on_base, on_head, expected):
    assert [test.name for test in new_tests(run(on_base), run(on_head))] == expected


@pytest.mark.parametrize(
    ("given", "matches"),
    [
        ("tests.test_a.Suite > test_b[1-2]", True),
        ("`tests.test_a.Suite > test_b`", True),
        ("test_b[1-2]", True),
        ("test_b", True),
        ("tests/test_a.py::Suite::test_b", True),
        ("tests/test_other.py::Suite::test_b", False),
        ("test_b[3-4]", False),
        ("b", False),
        ("", False),
    ],
)
def test_how_qa_may_name_a_test(given, matches):
    judgement = judgement_of(Item("tests.test_a.Suite > test_b[1-2]"), [ChangedTest(given, True)])
    assert bool(judgement) == matches


@pytest.mark.parametrize(
    ("broken", "answers", "verdict", "has_reservation"),
    [
        ((), (), "READY_FOR_MERGE", False),
        (("g > a",), (), "READY_FOR_MERGE", True),
        (("g > a",), (ChangedTest("a", True),), "READY_FOR_MERGE", True),
        (("g > a",), (ChangedTest("a", False),), "AC_NOT_MET", True),
        (("g > a",), (ChangedTest("a misspelt name", False),), "AC_NOT_MET", True),
    ],
)
def test_a_broken_test_is_never_ready_for_merge(broken, answers, verdict, has_reservation):
    state = after(*implemented(), *checked(), ev.BaseTestsTried("head", broken=listed(*broken)))
    met = (Assessment("AC-1", "met", "Seen."), Assessment("AC-2", "met", "Seen."))

    review = judge(QaReport("READY_FOR_MERGE", "Fine.", met, changed_tests=answers), state, 1)

    assert review.verdict == verdict
    assert bool(reservations(after(review, state=state))) == has_reservation


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("g > a: INTENDED, since AC-1 asks for it", [("g > a", True, "since AC-1 asks for it")]),
        ("`t.py::a[x: 1]`: **NOT_INTENDED** - no reason", [("t.py::a[x: 1]", False, "no reason")]),
        ("**a**: not intended", [("a", False, "")]),
        ("**a:** Unintended.", [("a", False, "")]),
        ("a: NOT_INTENDED, though b: INTENDED", [("a", False, "though b: INTENDED")]),
        ("`a` \u2014 NOT_INTENDED", [("a", False, "")]),
        ("a: `NOT-INTENDED`", [("a", False, "")]),
        ("a: ❌ NOT_INTENDED", [("a", False, "")]),
        ("parser: intended use works: NOT_INTENDED", [("parser: intended use works", False, "")]),
        ("None", []),
    ],
)
def test_answers_in_plain_text(item, expected):
    report = parse_report(QaReport, f"**Changed tests**\n- {item}\n\n### Verdict: READY_FOR_MERGE", text_only=True)
    assert list(report.changed_tests) == [ChangedTest(*each) for each in expected]


@cases(
    ("on_head", "failing_on_old_source", "expected"),
    {
        "both pass on the head": (run("a b"), (), ["g > a", "g > b"]),
        "one was deleted": (run("a"), (), []),
        "one was changed": (run("a b"), ("g > b",), []),
    },
)
def test_broken_tests_run_again_only_if_chance_could_explain_them_all(on_head, failing_on_old_source, expected):
    checks = [Runs(run("a b"), run("a=error b=error"), on_head)]
    old_source = ev.TestsTried("head", (), (), by_test=ev.OldSourceTests(failing=listed(*failing_on_old_source)))
    assert [item.name for item in maybe_flaky(checks, (), old_source, [])] == expected


@pytest.mark.parametrize(
    ("group", "changed_file", "runs_again"),
    [
        ("tests.test_a.Suite", "tests/test_a.py", False),
        ("tests.test_ab", "tests/test_a.py", True),
        ("tests/a.b.test.js", "tests/a.b.test.js", False),
        ("tests/a.test.js", "tests/b.test.js", True),
    ],
)
def test_a_broken_test_in_a_changed_file_does_not_run_again(group, changed_file, runs_again):
    checks = [Runs(run(f"{group}/a"), run(f"{group}/a=error"), run(f"{group}/a"))]
    assert bool(maybe_flaky(checks, (), None, [changed_file])) == runs_again


def test_of_renumbered_rows_only_the_inserted_one_is_new():
    added = new_tests(run("a[in0-x] a[in1-y]"), run("a[in0-z] a[in1-x] a[in2-y]"))
    assert [test.title for test in added] == ["a[in0-z]"]
