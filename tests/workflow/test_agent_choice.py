"""Which agent gets a phase when there are several, and what is remembered of who did what."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import Assignment, Flags, Options
from sequantd.model.phases import named
from sequantd.model.reports import ChangeReport
from sequantd.model.results import Usage, Wait
from sequantd.scheduler.quota import Contender, Stage
from sequantd.scheduler.schedule import Choice, Entry, choose_agent, schedule
from sequantd.workflow.agent_choice import next_agents, sessions_to_open
from sequantd.workflow.run_policy import flags_kept
from tests.support.streams import NOW, after, ended, enqueued, opening
from tests.workflow.test_quota import FULL, LATER, SIGNED_OUT, conditions, limit

SOONER = NOW + timedelta(minutes=10)
TAKES_OVER = Choice("other", limited_until=LATER)
WAITS = Choice("claude", Wait("rate_limit", LATER, "usage limit"))
# Claude Code has every phase but qa, and Codex stands in for it.
CATALOGUE = tuple(
    replace(config, agent="opencode") if config.name == "qa" else replace(config, fallback=Assignment("codex"))
    for config in Options().catalogue
)
OPENED = opening(catalogue=CATALOGUE)


def start(phase, agent):
    return ev.PhaseStarted(phase, 1, 1, f"{phase}-session", driver=agent, writes=named(phase).writes)


def done(phase, agent):
    change = ChangeReport("Done.") if named(phase).writes else None
    return [start(phase, agent), ev.PhaseCompleted(phase, 1, 1, 1, None, change=change)]


def cut_short(phase, agent, cause="limit", answered=True, resumed=False):
    started = replace(start(phase, agent), resumed=resumed)
    return [started, ev.PhaseInterrupted(phase, 1, 1, 1, None, answered=answered, cause=cause)]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], Choice("claude")),
        ([limit()], TAKES_OVER),
        ([ev.UsageReported(FULL)], TAKES_OVER),
        ([limit(), ev.UsageLimitLifted()], Choice("claude")),
        ([limit(), ev.UsageLimitWaived()], Choice("claude")),
        ([limit(wake_at=NOW)], Choice("claude")),
        ([limit("other")], Choice("claude")),
        ([limit(), limit("other", LATER + timedelta(hours=1))], WAITS),
        ([limit(), limit("other", SOONER)], Choice("claude", Wait("rate_limit", SOONER, "usage limit"))),
        ([limit(), ev.QueueHeld(SIGNED_OUT, "other")], WAITS),
    ],
)
def test_the_fallback_takes_over_only_while_the_first_agent_is_limited_and_it_is_not(events, expected):
    assert choose_agent(conditions(*events), ("claude", "other"), Stage.QUEUED, []) == expected


@pytest.mark.parametrize("event", [ev.QueueHeld(SIGNED_OUT), ev.QueuePaused()])
def test_a_hold_or_a_pause_is_no_reason_to_switch(event):
    choice = choose_agent(conditions(limit(), event), ("claude", "other"), Stage.QUEUED, [])
    assert (choice.agent, choice.wait.reason) == ("claude", "paused")


def test_a_fallback_of_the_same_provider_shares_its_limit():
    assert choose_agent(conditions(limit()), ("claude", "also claude"), Stage.QUEUED, []) == WAITS


def test_while_another_issue_tries_after_the_reset_nothing_goes_to_the_fallback():
    trying = [Contender("anthropic", Stage.AGENT_RUNNING)]
    choice = choose_agent(conditions(limit(wake_at=NOW)), ("claude", "other"), Stage.HAS_SLOT, trying)
    assert (choice.agent, choice.wait.until) == ("claude", None)


def test_during_a_limit_only_the_issues_with_a_fallback_get_a_slot():
    entries = [
        Entry("interrupted", 1, active=False, started=True, wait=WAITS.wait, agents=("claude",)),
        Entry("new", 2, active=False, started=False, agents=("claude", "other")),
    ]
    decided = schedule(entries, conditions(limit()))
    assert (decided.events, decided.wake_at) == ({"new": ev.RunStarted(1)}, LATER)


@pytest.mark.parametrize(
    ("events", "agents"),
    [
        ([], ("claude-code", "codex")),
        ([start("spec", "codex")], ("codex",)),
        (cut_short("spec", "claude-code"), ("claude-code",)),
        (cut_short("spec", "codex"), ("codex",)),
        ([start("spec", "codex"), ev.RunInterrupted("crash")], ("codex",)),
        (cut_short("spec", "claude-code", answered=False), ("claude-code", "codex")),
        (cut_short("spec", "codex", answered=False), ("claude-code", "codex")),
        (cut_short("spec", "codex") + cut_short("spec", "codex", answered=False, resumed=True), ("codex",)),
        (cut_short("spec", "codex", "session_lost"), ("claude-code", "codex")),
        (done("spec", "codex"), ("claude-code", "codex")),
        (done("spec", "codex") + done("exec", "codex"), ("opencode",)),
        ([ev.WaitStarted("paused", None, "", phase="qa"), ev.WaitStarted("budget", LATER, "")], ("opencode",)),
        ([ev.WaitStarted("paused", None, "", phase="qa"), *done("qa", "opencode")], ("claude-code", "codex")),
    ],
)
def test_the_agents_of_the_next_phase(events, agents):
    assert next_agents(after(*OPENED, *events)) == agents


def test_a_session_of_an_agent_that_the_run_no_longer_has_is_not_waited_for():
    state = after(*OPENED, *cut_short("spec", "codex"), *ended("blocked", "auth"), enqueued("resume", agent="aider"))
    assert next_agents(state) == ("aider",)


@pytest.mark.parametrize(
    ("events", "sessions"),
    [
        ([], []),
        (done("exec", "codex") + done("qa", "opencode"), [("codex", "exec-session")]),
        (done("exec", "codex") + cut_short("qa", "acp"), [("acp", "qa-session"), ("codex", "exec-session")]),
        (done("exec", ""), [("claude-code", "exec-session")]),
    ],
)
def test_a_person_gets_a_session_with_the_agent_that_had_it(events, sessions):
    assert sessions_to_open(after(*OPENED, *events)) == sessions


@pytest.mark.parametrize(
    ("events", "authors", "reviewer"),
    [
        (done("spec", "codex") + done("exec", "claude-code") + done("qa", "opencode"), ("claude-code",), "opencode"),
        (done("exec", "claude-code") + done("loop", "codex") + done("merger", "codex"), ("claude-code", "codex"), None),
        (cut_short("exec", "codex", answered=False) + done("exec", "aider"), ("aider",), None),
        (cut_short("exec", "codex"), ("codex",), None),
        (done("qa", "codex") + cut_short("qa", "opencode"), (), "codex"),
        ([*done("exec", "codex"), *ended(), enqueued("retry")], ("codex",), None),
    ],
)
def test_who_wrote_and_who_reviewed(events, authors, reviewer):
    agents = after(*OPENED, *events).attempts.agents
    assert (agents.authors, agents.reviewer) == (authors, reviewer)


@pytest.mark.parametrize(
    ("given", "agent", "phase_agents"),
    [
        (Flags(), "aider", {"qa": "codex"}),
        (Flags(agent="claude-code"), "claude-code", None),
        (Flags(phase_agents={"exec": "gemini"}), "aider", {"qa": "codex", "exec": "gemini"}),
        (Flags(agent="codex", phase_agents={"exec": "gemini"}), "codex", {"exec": "gemini"}),
    ],
)
def test_a_retry_keeps_the_agents_that_it_does_not_name(given, agent, phase_agents):
    state = after(replace(enqueued(), flags=Flags(agent="aider", phase_agents={"qa": "codex"})))
    kept = flags_kept(state, "retry", given)
    assert (kept.agent, kept.phase_agents) == (agent, phase_agents)


@pytest.mark.parametrize(
    ("earlier", "total", "share"),
    [
        ((10, None), (30, None), (20, None)),
        ((30, None), (10, None), (10, None)),
        ((10, 1.0), (30, None), (20, None)),
        ((10, None), (30, 2.0), (20, None)),
        ((10, 1.0), (30, 3.0), (20, 2.0)),
    ],
)
def test_an_attempts_share_of_a_total_whose_cost_may_be_unknown(earlier, total, share):
    earlier, total, share = (Usage(output_tokens=tokens, cost_usd=cost) for tokens, cost in (earlier, total, share))
    assert total.since(earlier) == share


def test_an_unknown_cost_is_counted_as_unknown_and_its_tokens_only_once():
    usage = Usage(output_tokens=10, cost_usd=None)
    attempts = after(*OPENED, start("exec", "codex"), ev.PhaseInterrupted("exec", 1, 1, 1, usage, usage)).attempts
    assert (attempts.cost_usd, attempts.unknown_costs, attempts.unfinished.spent) == (0, 1, usage)
