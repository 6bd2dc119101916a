from datetime import timedelta

import pytest
from msgspec.structs import replace

from sequantd.agents.capabilities import CAPABILITIES
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.options import Service
from sequantd.model.results import RateLimit, Usage
from sequantd.workflow.retry_policy import (
    MAX_OUTAGES,
    FailedAttempt,
    Timing,
    after_failed_attempt,
    after_outage,
    after_service_loss,
)
from sequantd.workflow.state import Scheduling
from tests.support.streams import NOW, after, enqueued, started

SECOND = timedelta(seconds=1)
TIMING = Timing(NOW, retry_base=5, wake_buffer=60)
DEFAULT_AGENT = CAPABILITIES["claude-code"]


def limit(window=None, seconds=None, **more):
    return RateLimit(window, seconds and NOW + seconds * SECOND, **more)


def decide(state, category, *, transient=False, answered=True, rate_limit=None, usage=None, agent=DEFAULT_AGENT):
    attempt = FailedAttempt(
        end=ev.PhaseEnded("exec", 1, 1, 0, usage),
        failure=Failure(category, "No."),
        transient=transient,
        model_answered=answered,
        rate_limit=rate_limit,
    )
    return after_failed_attempt(state, attempt, agent, TIMING)


def outcome(events):
    """Describe the last event: a wait as its reason and seconds, and any other by what ends the attempt or the run."""
    match last := events.own[-1]:
        case ev.WaitStarted():
            return last.reason, (last.until - NOW) / SECOND
        case ev.PhaseFailed(will_retry=False):
            return "failed", last.category
        case ev.PhaseInterrupted():
            return "interrupted", last.cause
        case ev.StepFailed():
            return "blocked", last.error.remedy
        case ev.McpDropped():
            return "without MCP"


@pytest.mark.parametrize(
    ("category", "rate_limit", "expected"),
    [
        ("rate_limit", limit("five_hour", 3600), ("rate_limit", 3660)),
        ("rate_limit", limit("seven_day_opus", 10), ("rate_limit", 70)),
        ("rate_limit", limit("five_hour", 3600, out_of_credits=True), ("rate_limit", 3660)),
        ("billing", limit("five_hour", 3600, out_of_credits=True), ("rate_limit", 3660)),
        ("timeout", limit("five_hour", 3600), ("rate_limit", 3660)),
        ("stalled", limit("five_hour", -30, out_of_credits=True, reported_at=NOW - 600 * SECOND), ("rate_limit", 30)),
        ("rate_limit", limit("overage", 301), ("rate_limit", 361)),
        ("rate_limit", limit("overage", 300), ("retry", 300)),
        ("rate_limit", limit("five_hour", -1), ("retry", 5)),
        ("rate_limit", limit(), ("retry", 5)),
        ("rate_limit", None, ("retry", 5)),
        ("rate_limit", limit(out_of_credits=True), ("failed", "billing")),
        ("rate_limit", limit("overage", 3600, out_of_credits=True), ("failed", "billing")),
        ("rate_limit", limit("five_hour", 3600, credits_required=True), ("failed", "billing")),
        ("billing", limit("five_hour", 3600), ("failed", "billing")),
        ("billing", None, ("failed", "billing")),
        ("auth", None, ("failed", "auth")),
    ],
)
def test_a_refused_request_is_waited_out_retried_or_left_to_a_person(category, rate_limit, expected):
    events = decide(after(enqueued()), category, transient=category == "rate_limit", rate_limit=rate_limit)

    assert outcome(events) == expected
    held_for = [event.error.category for event in events.shared if isinstance(event, ev.QueueHeld)]
    assert held_for == ([expected[1]] if expected[0] == "failed" else [])


@pytest.mark.parametrize(
    ("earlier_failures", "transient", "retry", "expected"),
    [
        (0, True, True, ("retry", 5)),
        (1, True, True, ("retry", 10)),
        (2, True, True, ("failed", "api_error")),
        (0, False, True, ("failed", "api_error")),
        (0, True, False, ("failed", "api_error")),
    ],
)
def test_a_transient_error_gets_three_attempts(earlier_failures, transient, retry, expected):
    state = after(enqueued(retry=retry))
    for _ in range(earlier_failures):
        state = after(*started("exec"), decide(state, "api_error", transient=True).own[0], state=state)

    assert outcome(decide(state, "api_error", transient=transient)) == expected


@pytest.mark.parametrize(
    ("options", "earlier_waits", "expected"),
    [
        ({}, [3600], ("rate_limit", 3660)),
        ({}, [1, 1], ("blocked", "Split the issue, or raise your plan's usage limit")),
        ({"auto_wait_minutes": 61}, [], ("rate_limit", 3660)),
        ({"auto_wait_minutes": 60}, [], ("blocked", "Wait for the reset")),
        ({"auto_wait_minutes": 61}, [1], ("blocked", "Wait for the reset")),
        ({"retry": False}, [], ("blocked", "Wait for the reset")),
    ],
)
def test_waiting_for_a_usage_limit_is_limited(options, earlier_waits, expected):
    state = after(enqueued(**options), *(ev.LimitHit(NOW, seconds) for seconds in earlier_waits))
    events = decide(state, "rate_limit", rate_limit=limit("five_hour", 3600))

    assert outcome(events) == expected
    assert [type(event) for event in events.shared] == [ev.UsageLimitReached]


@pytest.mark.parametrize(("provider", "expected"), [("anthropic", ["anthropic"]), ("other", ["other"]), (None, [])])
@pytest.mark.parametrize(("category", "rate_limit"), [("auth", None), ("rate_limit", limit("five_hour", 3600))])
def test_a_hold_or_a_usage_limit_is_shared_with_the_agents_provider(provider, expected, category, rate_limit):
    events = decide(after(enqueued()), category, rate_limit=rate_limit, agent=replace(DEFAULT_AGENT, provider=provider))
    assert [event.provider for event in events.shared] == expected


@pytest.mark.parametrize(
    ("options", "category", "facts", "drops"),
    [
        ({}, "unknown", {}, True),
        ({}, "stalled", {"transient": True}, True),
        ({}, "api_error", {}, True),
        ({}, "api_error", {"transient": True}, False),
        ({}, "unknown", {"answered": True}, False),
        ({}, "timeout", {"rate_limit": limit()}, False),
        ({}, "auth", {}, False),
        ({}, "billing", {}, False),
        ({}, "budget", {}, False),
        ({}, "rate_limit", {"transient": True}, False),
        ({"retry": False}, "unknown", {}, False),
        ({"mcp": ()}, "unknown", {}, False),
    ],
)
def test_an_unexplained_failure_at_the_start_drops_the_mcp_servers(options, category, facts, drops):
    state = after(enqueued(**{"mcp": ("server",)} | options))
    events = decide(state, category, **{"answered": False} | facts)
    assert (outcome(events) == "without MCP") == drops


@pytest.mark.parametrize(
    ("usage", "expected"),
    [(Usage(cost_usd=1), ("interrupted", "budget")), (Usage(), ("failed", "budget")), (None, ("failed", "budget"))],
)
def test_running_out_of_budget_is_an_interruption_if_anything_was_spent(usage, expected):
    assert outcome(decide(after(enqueued()), "budget", usage=usage)) == expected


def test_outages_back_off_obey_the_server_and_have_a_limit():
    def event(outages, retry_after=0):
        state = replace(after(enqueued()), scheduling=Scheduling(outages=outages))
        return after_outage(state, "push", "forge", "down", retry_after, TIMING)

    assert [(event(n).until - NOW) / SECOND for n in (0, 1, 2, MAX_OUTAGES - 1)] == [5, 10, 20, 900]
    assert event(0, retry_after=3000).until == NOW + 3000 * SECOND
    assert event(MAX_OUTAGES).error.message == "GitHub or git was unavailable for 700 attempts: down."


@pytest.mark.parametrize(
    ("earlier_losses", "expected"), [(0, [ev.ServiceLost]), (1, [ev.ServiceLost]), (2, [ev.ServiceLost, ev.StepFailed])]
)
def test_a_service_is_restarted_twice(earlier_losses, expected):
    service = Service("db", "start-db")
    state = after(enqueued(services=(service,)), *(ev.ServiceLost("db") for _ in range(earlier_losses)))
    assert [type(event) for event in after_service_loss(state, service, "")] == expected
