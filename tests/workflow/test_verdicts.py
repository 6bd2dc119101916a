import pytest
from msgspec.structs import replace

from sequantd.model.reports import Assessment, Finding, QaReport
from sequantd.workflow.decide import run_qa
from sequantd.workflow.review.verdicts import fixable, judge
from tests.support.streams import ISSUE, after, enqueued

STATE = after(enqueued())


def judged(verdict, statuses, *findings):
    criteria = tuple(Assessment(*pair.split("=")) for pair in statuses.split())
    return judge(QaReport(verdict, "The summary.", criteria, findings), STATE, 1)


def finding(action, *affected, non_goal=False):
    return Finding("test_gap", action, "seen", action, affected, non_goal)


@pytest.mark.parametrize(
    ("claimed", "statuses", "counts"),
    [
        ("READY_FOR_MERGE", "AC-1=met ac2=met", "READY_FOR_MERGE"),
        ("AC_MET_BUT_NOT_A_PLUS", "AC-1=met AC-2=met", "AC_MET_BUT_NOT_A_PLUS"),
        ("READY_FOR_MERGE", "AC-1=met AC-2=not_met", "AC_NOT_MET"),
        ("NEEDS_VERIFICATION", "AC-1=pending AC-2=not_met", "AC_NOT_MET"),
        ("READY_FOR_MERGE", "AC-1=met AC-2=met AC-2=not_met", "AC_NOT_MET"),
        ("READY_FOR_MERGE", "AC-1=met AC-2=met AC-9=not_met", "AC_NOT_MET"),
        ("READY_FOR_MERGE", "AC-1=met AC-2=pending", "NEEDS_VERIFICATION"),
        ("READY_FOR_MERGE", "AC-1=met", "NEEDS_VERIFICATION"),
        ("AC_NOT_MET", "AC-1=met AC-2=met", "AC_NOT_MET"),
    ],
)
def test_a_verdict_is_lowered_to_what_its_criteria_bear_out(claimed, statuses, counts):
    assert judged(claimed, statuses).verdict == counts


@pytest.mark.parametrize(
    ("found", "counts"),
    [
        (finding("fix_now"), "AC_NOT_MET"),
        (finding("pause_for_human"), "AC_NOT_MET"),
        (finding("document"), "AC_MET_BUT_NOT_A_PLUS"),
        (finding("fix_now", non_goal=True), "AC_MET_BUT_NOT_A_PLUS"),
    ],
)
def test_a_finding_that_must_be_acted_on_is_no_pass(found, counts):
    assert judged("AC_MET_BUT_NOT_A_PLUS", "AC-1=met AC-2=met", found).verdict == counts


def test_loop_gets_the_fixable_findings_and_each_unmet_criterion_that_none_covers():
    findings = finding("fix_now", "AC-1"), finding("document", "AC-2"), finding("fix_now", non_goal=True)
    review = judged("AC_NOT_MET", "AC-1=not_met AC-2=not_met", *findings)
    assert [f.description for f in fixable(review)] == ["fix_now", "AC-2 is not met: It is fast"]


def test_a_failing_review_that_names_nothing_gives_loop_its_summary():
    assert [f.description for f in fixable(judged("AC_NOT_MET", "AC-1=met AC-2=met"))] == ["The summary."]


def test_a_review_that_needs_a_decision_blocks():
    step = run_qa(after(judged("AC_NOT_MET", "AC-1=met", finding("pause_for_human")), state=STATE))
    assert (step.status, step.error.category) == ("blocked", "question")


def test_words_in_common_with_a_non_goal_waive_no_finding():
    issue = replace(ISSUE, non_goals=("Anything to do with the dashboard, which comes later",))
    text = "The query is built with string formatting, which allows SQL injection"
    criteria = (Assessment("AC-1", "met"), Assessment("AC-2", "met"))
    report = QaReport("READY_FOR_MERGE", "Fine.", criteria, (Finding("risk_gap", text, "seen", "fix_now"),))

    review = judge(report, after(enqueued(issue=issue)), 1)
    assert (review.verdict, [each.description for each in fixable(review)]) == ("AC_NOT_MET", [text])
