"""The lines that sum the evidence up. A tick stands only for something that ran, and showed something."""

import pytest

from sequantd.model import events as ev
from sequantd.model.reports import ChangedTest
from sequantd.model.results import CommandResult, Tip
from sequantd.workflow.evidence.summary import evidence_lines, read_first
from tests.support.streams import after, committed, implemented, opening, planned, written
from tests.workflow.test_evidence_checks import GREEN, RED, cases, listed, run
from tests.workflow.test_evidence_commands import planned_with

TIP = Tip("head", "base", 2, tests=1, sources=1)
ONE = listed("a")
REPORTED = run("a b c=skipped")


def lines(*events, on_head=REPORTED, tip=TIP, clean=True, start=None):
    checks = ev.ChecksCompleted("head", False, (on_head.result,), clean=clean)
    start = start or opening() + planned()
    return evidence_lines(after(*start, *written(), *committed(tip), checks, *events))


def assert_lines(found, kind, expected):
    """Each of `expected` is a line's outcome, a colon, and a part of its text."""
    found = [line for line in found if line.kind == kind]
    assert [line.outcome for line in found] == [each.partition(": ")[0] for each in expected]
    for line, each in zip(found, expected, strict=True):
        assert each.partition(": ")[2] in line.text


def old_source(**by_test):
    return ev.TestsTried("head", (), (run("a=error").result,), by_test=ev.OldSourceTests(**by_test))


RED_BASE = ev.ChecksCompleted("base", True, (RED.result,))
CHECKS = {
    "green": ([], {}, ["passed: 1 of 1 check passed in a clean checkout: 2 tests passed, 1 skipped."]),
    "no report": ([], {"on_head": GREEN}, ["passed: 1 of 1", "note: No check wrote a test report"]),
    "not clean": ([], {"clean": False}, ["passed: check passed: 2", "note: agent's own worktree"]),
    "silenced": ([], {"on_head": run("a=error", exit_code=0)}, ["failed: 0 of 1"]),
    "a red base": ([RED_BASE], {"on_head": RED}, ["failed: 0 of 1", "note: No check", "warning: on the base too"]),
    "none configured": ([], {"start": opening(checks=()) + planned()}, ["note: No checks ran"]),
}
NEW_TESTS = {
    "not yet tried": ([], {}, []),
    "an assertion": ([old_source(failing=ONE)], {}, ["passed: 1 test failed an assertion"]),
    "an error": ([old_source(raising=ONE)], {}, ["note: raised an error"]),
    "not loaded": ([old_source(not_loaded=ONE)], {}, ["note: could not be loaded"]),
    "a gap": ([old_source(passing=ONE)], {}, ["warning: test_gap"]),
    "some of each": ([old_source(failing=ONE, passing=ONE)], {}, ["passed: failed", "note: 1 new test passed"]),
    "setup failed": ([ev.TestsTried("head", (), ())], {}, ["note: setup failed"]),
    "red, no report": ([ev.TestsTried("head", (), (RED.result,))], {"on_head": GREEN}, ["note: no telling"]),
    "green, no report": ([ev.TestsTried("head", (), (GREEN.result,))], {"on_head": GREEN}, ["warning: test_gap"]),
    "no check passes": ([RED_BASE], {"on_head": RED}, ["note: could not be tried"]),
    "no test": ([], {"tip": Tip("head", "base", 1, sources=1)}, ["warning: adds no test"]),
    "tests within the source": (
        [ev.BaseTestsTried("head", added=2)],
        {"tip": Tip("head", "base", 1, sources=1)},
        ["note: 2 new tests outside"],
    ),
    "no source": ([], {"tip": Tip("head", "base", 1, documents=1)}, []),
}
BASE_TESTS = {
    "they pass": ({"passing": 3}, ["passed: 3 tests passed"]),
    "one is broken": ({"passing": 3, "broken": ONE}, ["warning: 1 test from the base failed"]),
    "one is dropped": ({"passing": 3, "dropped": ONE}, ["passed: 3 tests", "warning: no longer runs 1 test"]),
    "green, no report": ({"results": (GREEN.result,)}, ["passed: The checks passed"]),
    "red in any case": ({"results": (RED.result,)}, ["note: could not be tried"]),
    "nothing ran": ({}, []),
}
HUNKS = {
    "all noticed": ({"total": 2, "noticed": 2}, ["note: checks noticed the removal of 2 of 2"]),
    "one unnoticed": (
        {"total": 1, "unnoticed": ONE, "related_only": True},
        ["warning: related tests did not notice the removal of 1 of 1"],
    ),
    "out of time": ({"total": 3, "noticed": 1, "out_of_time": True}, ["note: 1 of 3", "note: revert 2 hunks"]),
    "no check passes": ({"total": 3}, ["note: No hunk was reverted"]),
    "only comments": ({"total": 0}, []),
}


@cases(("events", "given", "expected"), CHECKS)
def test_the_checks(events, given, expected):
    assert_lines(lines(*events, **given), "checks", expected)


@cases(("events", "given", "expected"), NEW_TESTS)
def test_the_new_tests(events, given, expected):
    assert_lines(lines(*events, **given), "new_tests", expected)


@cases(("fields", "expected"), BASE_TESTS)
def test_the_base_tests(fields, expected):
    assert_lines(lines(ev.BaseTestsTried("head", **fields)), "base_tests", expected)


@cases(("fields", "expected"), HUNKS)
def test_the_hunks(fields, expected):
    assert_lines(lines(ev.HunksReverted("head", **fields)), "hunks", expected)


def command(exit_code, commit="head", **fields):
    ran = ev.CriterionRun("AC-1", "a", CommandResult("a", exit_code, 1), **fields)
    return ev.EvidenceCommandsRun(commit, commit == "base", (ran,))


@pytest.mark.parametrize(
    ("given", "events", "outcome", "note"),
    [
        ({}, [command(0), command(1, "base")], "passed", "For AC-1. It fails on the base."),
        ({}, [command(0), command(0, "base")], "passed", "It passes on the base too."),
        ({}, [command(1)], "failed", "For AC-1."),
        ({}, [command(127, not_run="not_found")], "note", "no such program"),
        ({"trusted": False}, [], "note", "is not trusted"),
        ({"trusted": False, "proposed": "a"}, [command(0)], "passed", "proposed by spec"),
    ],
)
def test_the_commands(given, events, outcome, note):
    [line] = [line for line in lines(*events, start=planned_with("`a`", **given)) if line.kind == "commands"]
    assert line.outcome == outcome
    assert note in line.about.items[0].note


def test_a_tick_needs_evidence_of_this_commit():
    assert evidence_lines(after(*implemented())) == []
    earlier = [ev.BaseTestsTried("earlier", passing=3), ev.HunksReverted("earlier", 1, 1), command(0, "earlier")]
    assert [line.kind for line in lines(*earlier)] == ["checks"]


def test_a_green_build_beside_red_tests_shows_no_gap():
    build = CommandResult("build", 0, 1)
    checks = ev.ChecksCompleted("head", False, (build, RED.result))
    found = lines(checks, ev.TestsTried("head", (), (build,)), start=opening(checks=("build", "test")) + planned())
    assert_lines(found, "new_tests", ["note: could not be tried"])


@pytest.mark.parametrize(
    ("answers", "note"),
    [((), "qa did not say"), ((ChangedTest("a", True, "AC-1."),), "the issue calls for this: AC-1.")],
)
def test_a_broken_test_is_read_first_with_what_qa_said(answers, note):
    flaky = ev.FailuresCompared("head", flaky=(ev.Flake("test"),))
    review = ev.QaVerdict("READY_FOR_MERGE", "READY_FOR_MERGE", "head", 1, "Seen.", changed_tests=answers)

    first, second = read_first(lines(flaky, ev.BaseTestsTried("head", broken=ONE), review))

    assert (first.kind, second.kind) == ("base_tests", "flaky")
    assert note in first.about.items[0].note
