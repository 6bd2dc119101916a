"""When a criterion has failed twice running for the same reason."""

import pytest

from sequantd.model import events as ev
from sequantd.model.issue import Criterion, Issue
from sequantd.model.options import EvidenceOptions, ReadyGate
from sequantd.model.reports import Assessment, Finding, QaReport
from sequantd.model.results import CommandResult, Tip
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step
from sequantd.workflow.review.repeats import earlier_reasons
from sequantd.workflow.review.verdicts import judge
from tests.support import streams as s

ON = {"stops_on_repeat": True, "max_iterations": 5}
WITH_COMMAND = ON | {
    "issue": Issue("Add it", "", (Criterion("AC-1", "It works", "`app`"),), evidence_is_trusted=True),
    "evidence": EvidenceOptions(commands=True),
}


def unmet(evidence, *findings, id="AC-1", same=False):
    return QaReport("AC_NOT_MET", "No.", (Assessment(id, "not_met", evidence, same),), findings)


def found(description, *criteria):
    return Finding("requirement_gap", description, "seen", "fix_now", criteria)


def fixed(state):
    """loop commits something, and the checks pass."""
    iteration = state.attempts.iteration + 1
    head = f"commit{iteration}"
    return s.after(*s.written("loop", iteration), *s.committed(Tip(head, "base", 2)), *s.checked(0, head), state=state)


def reviewed(state, report):
    iteration = state.attempts.next_iteration("qa")
    end = ev.PhaseCompleted("qa", iteration, 1, 1, None)
    return s.after(*s.started("qa", iteration), end, judge(report, state, iteration), state=state)


def after_reviews(first, *others, before=(), **options):
    state = reviewed(s.after(*s.implemented(**ON | options), *s.checked(), *before), first)
    for report in others:
        state = reviewed(fixed(state), report)
    return state


def what_follows(state):
    step = next_step(state)
    if isinstance(step, steps.RunPhase):
        return step.phase
    return step.error.category


CRASHES = unmet("parse('') crashes in app.py:12")


@pytest.mark.parametrize(
    ("reviews", "expected"),
    [
        ([CRASHES], "loop"),
        ([unmet("it crashes", same=True)], "loop"),
        ([CRASHES, CRASHES], "no_progress"),
        ([CRASHES, unmet("`Parse('')` still crashes, in app.py:19.", id="ac1")], "no_progress"),
        ([CRASHES, unmet("An empty string raises an error", same=True)], "no_progress"),
        ([CRASHES, unmet("An empty string raises an error")], "loop"),
        ([CRASHES, unmet("parse(None) crashes in app.py:12")], "loop"),
        ([unmet("expected 3, got 4"), unmet("expected 4, got 3")], "loop"),
        ([unmet("it takes 9 s"), unmet("it takes 2 s")], "loop"),
        ([CRASHES, unmet("parse('') crashes in app.py:12", id="AC-2", same=True)], "loop"),
        ([CRASHES, unmet("slow", id="AC-2"), CRASHES], "loop"),
        ([unmet("slow"), CRASHES, CRASHES], "no_progress"),
        ([unmet(""), unmet("")], "loop"),
        ([unmet("", found("It leaks", "AC-1"))] * 2, "no_progress"),
        ([unmet("See below", found("It leaks", "AC-1")), unmet("See below", found("It hangs", "AC-1"))], "loop"),
        ([unmet("See below", found("It leaks")), unmet("See below", found("It hangs"))], "loop"),
    ],
)
def test_which_reviews_give_the_same_reason(reviews, expected):
    assert what_follows(after_reviews(*reviews)) == expected


def test_the_stop_records_the_criterion_the_reason_the_passes_and_the_next_step():
    ending = next_step(after_reviews(CRASHES, unmet("It raises", found("No guard.", "AC-1"), same=True)))

    assert ending.status == "blocked"
    assert ending.error.message.splitlines() == [
        "AC-1 has failed twice running for the same reason: It raises No guard.",
        "- pass 1, on head: AC_NOT_MET",
        "- pass 2, on commit2: AC_NOT_MET",
    ]
    assert "-m HINT" in ending.error.remedy


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"stops_on_repeat": False}, "loop"),
        ({"max_iterations": 2}, "max_iterations"),
        ({"ready_gate": ReadyGate()}, "no_progress"),
        ({"ready_gate": ReadyGate(), "before": [ev.GateOpened()]}, "loop"),
    ],
)
def test_when_the_rule_applies(options, expected):
    assert what_follows(after_reviews(CRASHES, CRASHES, **options)) == expected


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([ev.PromptSent("1", "directive", "Use the guard.")], "loop"),
        ([ev.PromptSent("1", "query", "Why?")], "no_progress"),
        (s.ended("blocked", "no_progress") + s.opening("retry", Tip("commit2", "base", 2), **ON), "loop"),
        (s.ended("blocked", "auth") + s.opening("resume", Tip("commit2", "base", 2), **ON), "no_progress"),
    ],
)
def test_the_count_starts_again_once_a_person_steps_in(events, expected):
    assert what_follows(s.after(*events, state=after_reviews(CRASHES, CRASHES))) == expected


def test_a_reviewer_is_shown_the_earlier_reason_except_at_the_gate():
    assert earlier_reasons(after_reviews(CRASHES)) == {"AC-1": "parse('') crashes in app.py:12"}
    assert earlier_reasons(after_reviews(CRASHES, ready_gate=ReadyGate(), before=[ev.GateOpened()])) == {}


def ran(state, output, exit_code=1, command="app"):
    run = ev.CriterionRun("AC-1", command, CommandResult(command, exit_code, 1, output))
    return s.after(ev.EvidenceCommandsRun(state.tip.head, False, (run,)), state=state)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        *((("", 1, command), ("", 1, command), "no_progress") for command in ("test -f a", "grep -q a b", "[ -d a ]")),
        *((("", 1, command), ("", 1, command), "loop") for command in ("app", "test -f a && test -f b", "test a -a b")),
        (("a.py:3: no\n1 failed in 0.12s",), ("a.py:9: no\n1 failed in 1.5s",), "no_progress"),
        (("<A at 0x7f0011223344> /tmp/a/x",), ("<A at 0x7f00aabbccdd> /tmp/b/x",), "no_progress"),
        (("3 failed",), ("1 failed",), "loop"),
        (("KeyError",), ("TypeError",), "loop"),
        (("no", 1), ("no", 2), "loop"),
    ],
)
def test_which_runs_of_an_evidence_command_give_the_same_reason(first, second, expected):
    state = ran(s.after(*s.implemented(**WITH_COMMAND), *s.checked()), *first)
    assert what_follows(ran(fixed(state), *second)) == expected


def test_one_commit_that_fails_twice_has_had_no_fix_yet():
    state = ran(s.after(*s.implemented(**WITH_COMMAND), *s.checked()), "no")
    assert what_follows(ran(state, "no")) == "loop"


def test_the_stop_keeps_a_commands_output_out_of_the_message():
    state = ran(s.after(*s.implemented(**WITH_COMMAND), *s.checked()), "private")
    error = next_step(ran(fixed(state), "private")).error

    assert error.output == "private"
    assert error.message.splitlines() == [
        "AC-1 has failed twice running for the same reason: Its evidence, `app`, failed (exit 1).",
        "- on head: failed (exit 1)",
        "- on commit2: failed (exit 1)",
    ]
