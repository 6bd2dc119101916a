"""What follows from `not_needed` and `impossible`, and what tells an agent that nothing may be needed."""

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.issue import Criterion, Issue
from sequantd.model.options import EvidenceOptions, ReadyGate
from sequantd.model.phases import named
from sequantd.model.reports import ProposedCriterion, SpecReport, with_only_outcome
from sequantd.model.results import CommandResult
from sequantd.model.review_comments import ReviewComment
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step
from sequantd.workflow.evidence.commands import all_passed_before_work
from sequantd.workflow.phase_result import conclude
from sequantd.workflow.reactions import review_findings
from tests.support import streams as s
from tests.workflow.test_phase_result import CHANGE, CONFLICT

WITH_VERIFY = {"phases": ("spec", "exec", "verify", "qa")}
WITH_DOCS = {"phases": ("spec", "exec", "docs", "qa")}
WITH_TESTGEN = {"phases": ("spec", "testgen", "exec", "qa")}
WITH_SECURITY = {"phases": ("spec", "security-review", "exec", "qa")}
FAILED_REVIEW = s.implemented() + s.checked() + s.reviewed("AC_NOT_MET", s.FIX)
ASKED_FOR_A_CHANGE = [*s.passed(), CHANGE]
REACTION = s.opening("reaction", s.HEAD, reactions={"reviews": 1})
COMMENTED = [
    *s.passed(),
    *s.published(),
    *s.ended(),
    ev.ReviewReceived((ReviewComment("1", "owner", "Why?"),)),
    replace(REACTION[0], reactions=("reviews",)),
    *REACTION[1:],
]


def reported(events, outcome, changed=False):
    """Return the phase that comes next, and the state once it has reported the outcome."""
    state = s.after(*events)
    step = next_step(state)
    messages = tuple(each.id for each in state.inbox.unread)
    state = s.after(*s.started(step.phase, step.iteration, step.findings, messages), state=state)
    report = with_only_outcome(named(step.phase).report, outcome, "See app.py.")
    end = ev.PhaseEnded(step.phase, step.iteration, 1, 0, None)
    return step, s.after(*conclude(state, end, report, "", changed, step.findings), state=state)


@pytest.mark.parametrize("outcome", ["not_needed", "impossible"])
@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize(
    ("phase", "events", "options"),
    [
        ("spec", s.opening(), {}),
        ("security-review", s.opening(**WITH_SECURITY) + s.planned(), WITH_SECURITY),
        ("testgen", s.opening(**WITH_TESTGEN) + s.planned(), WITH_TESTGEN),
        ("exec", s.opening() + s.planned(), {}),
        ("qa", s.implemented() + s.checked(), {}),
        ("loop", FAILED_REVIEW, {}),
        ("loop", ASKED_FOR_A_CHANGE, {}),
    ],
)
def test_the_run_is_blocked_and_a_retry_runs_the_phase_again(phase, events, options, changed, outcome):
    step, state = reported(events, outcome, changed)
    ending = next_step(state)

    assert (step.phase, ending.status, ending.error.category) == (phase, "blocked", outcome)
    assert ending.error.message.startswith(phase) and ending.error.message.endswith("See app.py.")
    assert dict(state.attempts.statuses)[phase] == "failed"

    again = next_step(s.after(*s.ended("blocked", outcome), *s.opening("retry", state.tip, **options), state=state))
    assert (again.phase, again.findings) == (phase, step.findings)


@pytest.mark.parametrize(
    ("phase", "events"),
    [("verify", s.implemented(**WITH_VERIFY) + s.checked()), ("docs", s.implemented(**WITH_DOCS)), ("loop", COMMENTED)],
)
def test_a_later_phase_that_has_nothing_to_add_does_not_strand_the_change(phase, events):
    step, state = reported(events, "not_needed")
    assert (step.phase, state.scheduling.failure) == (phase, None)
    assert dict(state.attempts.statuses)[phase] == "completed"

    assert next_step(reported(events, "impossible")[1]).error.category == "impossible"


def test_a_reviewer_gets_the_evidence_as_the_reply():
    _, state = reported(COMMENTED, "not_needed")
    assert (state.feedback.answers, review_findings(state)) == (("See app.py.",), ())


def test_files_that_come_with_not_needed_are_not_committed():
    _, state = reported(s.implemented(**WITH_DOCS), "not_needed", changed=True)
    assert next_step(state).error.category == "not_needed"


@pytest.mark.parametrize(("changed", "pending"), [(False, False), (True, True)])
def test_only_a_phase_that_left_files_keeps_a_retry_from_moving_to_a_newer_base(changed, pending):
    _, state = reported(s.opening() + s.planned(), "impossible", changed)
    assert (state.implementation.pending is not None) == pending


def test_the_remedy_offers_to_go_on_with_a_change_that_is_written():
    assert "--from checks" in next_step(reported(FAILED_REVIEW, "not_needed")[1]).error.remedy
    assert "--from checks" not in next_step(reported(s.opening() + s.planned(), "not_needed")[1]).error.remedy


def test_a_merge_that_merger_gives_up_is_undone():
    _, state = reported(CONFLICT, "impossible")
    assert next_step(state) == steps.UndoMerge()
    assert next_step(s.after(ev.MergeUndone(), state=state)).error.category == "impossible"


def test_at_the_ready_gate_it_needs_a_human():
    _, state = reported([*s.passed(ready_gate=ReadyGate()), ev.GateOpened()], "impossible")
    assert next_step(state).event.reason == "NEEDS_HUMAN"


# The evidence commands before any work

BOTH = (Criterion("AC-1", "It works", "`one`"), Criterion("AC-2", "It is fast", "`two`"))
TRUSTED = Issue("Add it", "", BOTH, evidence_is_trusted=True)
ON = {"evidence": EvidenceOptions(commands=True), "commands_before_work": True}
BEFORE_WORK = steps.RunEvidenceCommandsBeforeWork()


def opened(issue=TRUSTED, tip=s.BASE, **options):
    return s.opening(tip=tip, issue=issue, **ON | options)


def ran(*exit_codes, commit="base", **more):
    runs = tuple(
        ev.CriterionRun(criterion.id, "it", CommandResult("it", code, 1))
        for criterion, code in zip(BOTH, exit_codes, strict=False)
    )
    return ev.EvidenceCommandsRun(commit, commit == "base", runs, before_work=commit == "base", **more)


def planned_with_commands():
    proposed = tuple(ProposedCriterion(each.id, each.description, "true") for each in BOTH)
    return [*s.started("spec"), ev.PhaseCompleted("spec", 1, 1, 1, None, spec=SpecReport("Plan.", proposed))]


@pytest.mark.parametrize(
    ("events", "runs"),
    [
        (opened(), True),
        (opened(phases=("exec", "qa")), True),
        (opened(s.ISSUE) + planned_with_commands(), True),
        (opened(s.ISSUE), False),
        (opened(replace(TRUSTED, criteria=())), False),
        (opened(replace(TRUSTED, criteria=(BOTH[0], s.ISSUE.criteria[1]))), False),
        (opened(replace(TRUSTED, criteria_are_partial=True)), False),
        (opened(replace(TRUSTED, evidence_is_trusted=False)), False),
        (opened(tip=s.HEAD), False),
        (opened(commands_before_work=False), False),
        (opened(evidence=EvidenceOptions()), False),
        ([*opened(), ran(0, 1), *s.planned()], False),
        (opened(s.ISSUE, approve=("plan",)) + planned_with_commands(), False),
    ],
)
def test_the_commands_run_first_only_if_they_can_show_that_nothing_is_needed(events, runs):
    assert (next_step(s.after(*events)) == BEFORE_WORK) == runs


@pytest.mark.parametrize(
    ("events", "told"),
    [
        ([ran(0, 0)], True),
        ([ran(0, 0), *s.planned()], True),
        ([ran(0, 1)], False),
        ([ran(0)], False),
        ([ran(setup_failure=CommandResult("setup", 1, 1))], False),
        ([ran(0, 0), *s.planned(), *s.written()], False),
    ],
)
def test_an_agent_is_told_if_all_of_them_pass(events, told):
    assert all_passed_before_work(s.after(*opened(), *events)) == told


@pytest.mark.parametrize(
    ("before_work", "again"),
    [
        (ran(1, 0), False),
        (ran(setup_failure=CommandResult("setup", 1, 1)), True),
        (replace(ran(), runs=(ev.CriterionRun("AC-1", "it", not_run="guard"),)), True),
    ],
)
def test_what_has_run_on_the_base_does_not_run_there_again(before_work, again):
    work = [*s.planned(), *s.written(), *s.committed(), *s.checked(), ran(0, 0, commit="head")]
    step = next_step(s.after(*opened(), before_work, *work))
    assert (step == steps.RunEvidenceCommandsOnBase()) == again


def test_an_outcome_without_evidence_stops_the_run_and_says_so():
    state = s.after(*s.opening(), *s.started("spec"))
    end = ev.PhaseEnded("spec", 1, 1, 0, None)
    (failed,) = conclude(state, end, with_only_outcome(SpecReport, "impossible", ""), "", False)
    assert (failed.category, failed.error.endswith("it gave no evidence.")) == ("impossible", True)
