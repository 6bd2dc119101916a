from datetime import timedelta

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import TAKEN, RateLimit, Usage, Wait
from sequantd.scheduler.daemon_state import DaemonState
from sequantd.scheduler.schedule import Conditions, Entry, Lease, schedule
from sequantd.workflow.retry_policy import MAX_OUTAGES, Timing, after_failure, after_outage
from sequantd.workflow.state import Scheduling
from tests.support.streams import NOW, after, enqueued

SECOND = timedelta(seconds=1)
TIMING = Timing(NOW, retry_base=5, wake_buffer=60)


def test_free_slots_go_in_queue_order_to_those_that_are_due():
    entries = [
        Entry("last", 9, active=False, started=False),
        Entry("working", 1, active=True, started=True),
        Entry("waiting", 2, active=False, started=True, wait=Wait("forge", NOW + SECOND, "")),
        Entry("new", 4, active=False, started=False),
        Entry("woken", 3, active=False, started=True, wait=Wait("retry", NOW, "")),
    ]
    plan = schedule(entries, Conditions(NOW, NOW, concurrency=3))
    assert (plan.answers, plan.wake_at) == ({"woken": ev.RunResumed(1), "new": ev.RunStarted(2)}, NOW + SECOND)
    assert schedule(entries, Conditions(NOW, NOW, concurrency=1)).answers == {"woken": ev.WaitEnded()}


def test_a_repositorys_cap_holds_back_its_own_issues_and_no_others():
    entries = [
        Entry(f"a{n}", n, active=n == 1, started=n == 1, project="a", slots=2, slot=int(n == 1)) for n in (1, 2, 3)
    ]
    entries.append(Entry("b", 4, active=False, started=False, project="b"))

    assert schedule(entries, Conditions(NOW, NOW, concurrency=9)).answers == {
        "a2": ev.RunStarted(2),
        "b": ev.RunStarted(3),
    }
    checking = Conditions(NOW, NOW, concurrency=9, leases=(Lease("a", 2),))
    assert schedule(entries, checking).answers == {"b": ev.RunStarted(3)}


def test_an_issue_gets_its_last_number_if_that_is_free_and_a_taken_one_keeps_its_own():
    entries = [
        Entry("taken", 1, active=False, started=True, wait=TAKEN, slot=1),
        Entry("had 3", 2, active=False, started=True, slot=3),
        Entry("had 1", 3, active=False, started=True, slot=1),
    ]
    answers = schedule(entries, Conditions(NOW, NOW, concurrency=2)).answers
    assert answers == {"had 3": ev.RunResumed(3), "had 1": ev.RunResumed(2)}


@pytest.mark.parametrize(("at_work", "starts"), [("aider", True), ("claude-code", False)])
def test_after_a_usage_limit_an_issue_waits_only_for_another_of_the_same_agent(at_work, starts):
    limited = Wait("rate_limit", NOW, "usage limit")
    entries = [
        Entry("working", 1, active=True, started=True, slot=1, agent=at_work),
        Entry("limited", 2, active=False, started=True, wait=limited),
    ]
    answers = schedule(entries, Conditions(NOW, NOW, DaemonState(wake_at=NOW), concurrency=3)).answers
    assert (answers["limited"] == ev.RunResumed(2)) == starts


def test_one_agents_usage_limit_does_not_hold_back_another_agent():
    entries = [Entry("aider", 1, active=False, started=False, agent="aider")]
    assert schedule(entries, Conditions(NOW, NOW, DaemonState(wake_at=NOW + SECOND))).answers == {
        "aider": ev.RunStarted(1)
    }


def test_outages_back_off_obey_github_and_have_a_bound():
    def outcome(outages, retry_after=0):
        state = replace(after(enqueued()), scheduling=Scheduling(outages=outages))
        return after_outage(state, "push", "forge", "down", retry_after, TIMING)

    assert [(outcome(n).until - NOW) / SECOND for n in (0, 1, 2, MAX_OUTAGES - 1)] == [5, 10, 20, 900]
    assert outcome(0, retry_after=3000).until == NOW + 3000 * SECOND
    assert "Gave up" in outcome(MAX_OUTAGES).error.message


def rejection(window=None, seconds=None, **more):
    return RateLimit(window, seconds and NOW + seconds * SECOND, **more)


@pytest.mark.parametrize(
    ("category", "said", "outcome"),
    [
        ("rate_limit", rejection("five_hour", 3600), ("rate_limit", 3660)),
        ("rate_limit", rejection("seven_day_opus", 10), ("rate_limit", 70)),
        ("rate_limit", rejection("five_hour", 3600, out_of_credits=True), ("rate_limit", 3660)),
        ("billing", rejection("five_hour", 3600, out_of_credits=True), ("rate_limit", 3660)),
        ("timeout", rejection("five_hour", 3600), ("rate_limit", 3660)),
        ("stalled", rejection("five_hour", -30, out_of_credits=True, heard_at=NOW - 600 * SECOND), ("rate_limit", 30)),
        ("rate_limit", rejection("overage", 301), ("rate_limit", 361)),
        ("rate_limit", rejection("overage", 300), ("retry", 300)),
        ("rate_limit", rejection("five_hour", -1), ("retry", 5)),
        ("rate_limit", rejection(), ("retry", 5)),
        ("rate_limit", None, ("retry", 5)),
        ("rate_limit", rejection(out_of_credits=True), "billing"),
        ("rate_limit", rejection("overage", 3600, out_of_credits=True), "billing"),
        ("rate_limit", rejection("five_hour", 3600, credits_required=True), "billing"),
        ("billing", rejection("five_hour", 3600), "billing"),
        ("billing", None, "billing"),
        ("auth", None, "auth"),
    ],
)
def test_a_refusal_is_a_window_to_wait_for_a_blip_to_retry_or_a_matter_for_a_person(category, said, outcome):
    end = ev.PhaseEnded("exec", 1, 1, 0, None)
    sequel = after_failure(after(enqueued()), end, Failure(category, "No."), category == "rate_limit", said, TIMING)
    last = sequel.own[-1]
    if isinstance(outcome, str):
        assert (last.category, last.will_retry, sequel.shared[0].error.category) == (outcome, False, outcome)
    else:
        assert (last.reason, (last.until - NOW) / SECOND) == outcome


def test_each_attempt_is_charged_against_the_total_that_its_session_last_reported():
    state = after(enqueued())
    for attempt, cost in enumerate([1.0, 0.0, 1.25, 0.25, 0.5], start=1):
        state = after(ev.PhaseStarted("spec", 1, attempt, "s", resumed=attempt > 1), state=state)
        total = Usage(cost_usd=cost)
        state = after(
            ev.PhaseInterrupted("spec", 1, attempt, 0, total.since(state.attempts.unfinished.spent), total), state=state
        )
    assert state.attempts.cost_usd == 1.25 + 0.5
