"""An approval counts only for the plan or the commit that was shown."""

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.approvals import Approval
from sequantd.model.refs import IssueRef
from sequantd.model.reports import ProposedCriterion, SpecReport
from sequantd.model.results import Tip
from sequantd.workflow import command_rules
from sequantd.workflow.approvals import awaited, check_shown, plan_id
from tests.support.streams import after, committed, ended, opening, planned, written

PLAN = SpecReport("Plan.")
HEAD = "0123456789abcdef"
AT_PLAN = opening(approve=("plan",)) + planned() + ended("blocked", "approval")
AT_COMMIT = opening(approve=("publish",)) + planned() + written() + committed(Tip(HEAD, "base", 1))
AT_COMMIT += ended("blocked", "approval")
THE_PLAN = Approval("plan", plan_id(PLAN))


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (AT_PLAN, THE_PLAN),
        (AT_COMMIT, Approval("publish", HEAD)),
        (AT_PLAN[:-1], None),
        (AT_PLAN[:-1] + ended("blocked", "question"), None),
        (AT_PLAN + [ev.IssueTaken(1)], None),
        (AT_PLAN + [ev.CancelRequested(rejects="plan")], None),
    ],
)
def test_what_waits(events, expected):
    assert awaited(after(*events)) == expected


@pytest.mark.parametrize(
    "other",
    [
        SpecReport("Plan!"),
        replace(PLAN, phases=("test",)),
        replace(PLAN, criteria=(ProposedCriterion("AC-3", "More"),)),
    ],
)
def test_any_change_to_a_plan_gives_it_another_id(other):
    assert plan_id(other) != plan_id(PLAN)


@pytest.mark.parametrize(
    ("events", "shown", "posted", "refusal"),
    [
        (AT_PLAN, None, None, None),
        (AT_PLAN, None, SpecReport("Edited."), None),
        (AT_PLAN, THE_PLAN, None, None),
        (AT_PLAN, THE_PLAN, PLAN, None),
        (AT_PLAN, THE_PLAN, SpecReport("Edited."), "the plan posted on #1 differs"),
        (AT_PLAN, Approval("plan", "older"), None, f"approval of plan {THE_PLAN.id}, not of plan older"),
        (AT_PLAN, Approval("plan", ""), None, "not of plan"),
        (AT_PLAN, Approval("publish", THE_PLAN.id), None, "not of commit"),
        (AT_COMMIT, Approval("publish", HEAD), None, None),
        (AT_COMMIT, Approval("publish", HEAD[:7]), None, None),
        (AT_COMMIT, Approval("publish", HEAD[:6]), None, "not of commit"),
        (AT_COMMIT, Approval("publish", "fedcba9"), None, "approval of commit 0123456789ab, not of commit fedcba9"),
        (AT_COMMIT, THE_PLAN, None, "not of plan"),
        (AT_PLAN[:-1], THE_PLAN, None, "no longer waiting"),
    ],
)
def test_a_decision_about_anything_else_is_refused(events, shown, posted, refusal):
    answer = check_shown(after(*events), shown, posted)
    if refusal is None:
        assert answer is None
    else:
        assert refusal in answer.message


@pytest.mark.parametrize(("events", "point", "plan"), [(AT_PLAN, "plan", None), (AT_COMMIT, "publish", PLAN)])
def test_a_rejection_cancels_the_issue_and_drops_only_a_rejected_plan(events, point, plan):
    before = after(*events)
    state = after(ev.CancelRequested(rejects=point), state=before)
    assert (state.status, state.error, state.implementation.spec, state.tip) == ("cancelled", None, plan, before.tip)


def test_ending_a_take_by_cancel_rejects_nothing():
    assert awaited(after(*AT_PLAN, ev.IssueTaken(1), ev.CancelRequested())) == THE_PLAN


def test_a_remedy_quotes_a_task_files_path():
    state = replace(after(*AT_PLAN[:-1]), ref=IssueRef.of_task("/tasks/fix it.md"))
    assert check_shown(state, THE_PLAN).remedy == "See `sequantctl status '/tasks/fix it.md'`."
    assert command_rules.check("approve", state).remedy == "See `sequantctl status '/tasks/fix it.md'`."
