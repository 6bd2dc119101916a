"""Usage limits and holds, with two providers."""

from datetime import timedelta

import pytest

from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import UsageWindow, Wait
from sequantd.scheduler.daemon_state import DAEMON, DaemonState, apply_to_daemon_state
from sequantd.scheduler.quota import Contender, Stage, another_goes_first
from sequantd.scheduler.schedule import Conditions, Entry, schedule, wait_reason
from tests.support.streams import NOW

LATER = NOW + timedelta(hours=1)
SIGNED_OUT = Failure("auth", "Signed out.")
FULL = (UsageWindow("five_hour", 0.95, LATER),)
PROVIDERS = {"claude": "anthropic", "also claude": "anthropic", "other": "other", "unknown": None}


def conditions(*events):
    state = DaemonState()
    for seq, event in enumerate(events):
        state = apply_to_daemon_state(state, ev.Record(seq, NOW, DAEMON, event))
    return Conditions(NOW, NOW, state, PROVIDERS, concurrency=3, ceiling=0.9)


def limit(provider="anthropic", wake_at=LATER):
    return ev.UsageLimitReached("five_hour", wake_at, wake_at, provider)


@pytest.mark.parametrize(
    ("events", "waiting"),
    [
        ([], {}),
        ([limit()], {"anthropic": "rate_limit"}),
        ([limit("other")], {"other": "rate_limit"}),
        ([limit(), limit(wake_at=NOW)], {"anthropic": "rate_limit"}),
        ([limit(), limit("other"), ev.UsageLimitLifted()], {"other": "rate_limit"}),
        ([limit(), limit("other"), ev.UsageLimitLifted("other")], {"anthropic": "rate_limit"}),
        ([limit(), limit("other"), ev.UsageLimitWaived()], {}),
        ([limit(), ev.QueueResumed()], {"anthropic": "rate_limit"}),
        ([ev.UsageReported(FULL)], {"anthropic": "rate_limit"}),
        ([ev.UsageReported(FULL, "other")], {"other": "rate_limit"}),
        ([ev.UsageReported(FULL), ev.UsageReported(FULL, "other"), ev.UsageLimitWaived()], {}),
        ([ev.QueueHeld(SIGNED_OUT)], {"anthropic": "paused"}),
        ([ev.QueueHeld(SIGNED_OUT, "other"), limit()], {"anthropic": "rate_limit", "other": "paused"}),
        ([ev.QueueHeld(SIGNED_OUT), ev.QueueHeld(SIGNED_OUT, "other"), ev.QueueResumed()], {}),
        ([ev.QueuePaused()], {"anthropic": "paused", "other": "paused", None: "paused"}),
    ],
)
def test_which_providers_wait(events, waiting):
    reasons = {}
    for provider in ("anthropic", "other", None):
        wait = wait_reason(conditions(*events), Contender(provider, Stage.QUEUED), others=[])
        if wait:
            reasons[provider] = wait.reason
    assert reasons == waiting


@pytest.mark.parametrize(
    ("issue", "other", "waits"),
    [
        (("a", Stage.QUEUED), ("a", Stage.QUEUED), False),
        (("a", Stage.QUEUED), ("a", Stage.HAS_SLOT), True),
        (("a", Stage.QUEUED), ("a", Stage.AGENT_RUNNING), True),
        (("a", Stage.HAS_SLOT), ("a", Stage.HAS_SLOT), False),
        (("a", Stage.HAS_SLOT), ("a", Stage.AGENT_RUNNING), True),
        (("a", Stage.QUEUED), ("b", Stage.AGENT_RUNNING), False),
        ((None, Stage.QUEUED), (None, Stage.AGENT_RUNNING), False),
    ],
)
def test_who_goes_first(issue, other, waits):
    assert another_goes_first(Contender(*issue), [Contender(*other)]) == waits


@pytest.mark.parametrize(
    ("at_work", "starts"), [("unknown", True), ("other", True), ("claude", False), ("also claude", False)]
)
def test_after_a_usage_limit_an_issue_waits_only_for_another_of_the_same_provider(at_work, starts):
    limited = Wait("rate_limit", NOW, "usage limit")
    entries = [
        Entry("working", 1, active=True, started=True, slot=1, agents=(at_work,)),
        Entry("limited", 2, active=False, started=True, wait=limited, agents=("claude",)),
    ]
    answers = schedule(entries, conditions(limit(wake_at=NOW))).events
    assert (answers["limited"] == ev.RunResumed(2)) == starts


def test_one_providers_usage_limit_does_not_hold_back_other_agents():
    entries = [Entry(agent, n, active=False, started=False, agents=(agent,)) for n, agent in enumerate(PROVIDERS)]
    answers = schedule(entries, conditions(limit())).events
    assert [ref for ref, event in answers.items() if isinstance(event, ev.RunStarted)] == ["other", "unknown"]


def test_the_whole_queue_is_summed_up_over_all_providers():
    events = limit(wake_at=NOW), limit("other"), ev.QueueHeld(SIGNED_OUT, "other"), ev.UsageReported(FULL)
    daemon = conditions(*events).daemon
    assert (daemon.hold, daemon.wake_at, daemon.windows) == (SIGNED_OUT, LATER, FULL)


@pytest.mark.parametrize("event", [limit(), ev.UsageLimitLifted(), ev.UsageReported(FULL), ev.QueueHeld(SIGNED_OUT)])
def test_anthropics_events_are_stored_without_a_provider(event):
    stored = codec.encode(event)
    assert b"provider" not in stored
    assert codec.decode(stored, type(event)).provider == "anthropic"
