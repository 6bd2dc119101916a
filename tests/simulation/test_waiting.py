"""Usage limits, failures, budgets, pauses and faults, a story each."""

import itertools
import time
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.engine.runtime import local_midnight
from sequantd.errors import StepError, TransientError, UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.scheduler.daemon_state import DAEMON
from tests.simulation.sim import HOUR, START, story
from tests.support.github import Fault

READY = "ready_for_merge"
OVERLOADED = TransientError("api_error", "Overloaded")


def hours(count):
    return timedelta(hours=count)


def started(sim, *numbers):
    records = (record for number in numbers for record in sim.log.records(f"acme/widgets#{number}"))
    return sorted((r for r in records if isinstance(r.event, ev.PhaseStarted)), key=lambda r: r.seq)


@story
async def test_a_usage_limit_parks_every_issue_until_the_reset_and_one_goes_first(sim):
    sim.settings = replace(sim.settings, concurrency=1)
    sim.agent.limited_until = START + hours(3)
    await sim.enqueue(1, 2, 3)
    await sim.advance(HOUR)
    sim.kill()
    sim.settings = replace(sim.settings, concurrency=3)
    await sim.enqueue(4)
    await sim.advance(HOUR)

    wake_at = START + hours(3) + timedelta(seconds=60)
    assert {(v.status, v.wait.reason, v.wait.until) for v in sim.log.views()} == {("waiting", "rate_limit", wake_at)}
    assert (len(sim.agent.jobs), sim.agent.working) == (1, set())

    await sim.settle()
    assert set(sim.statuses().values()) == {READY}
    _, probe, follower, *_ = started(sim, 1, 2, 3, 4)
    (lifted,) = (r for r in sim.log.records(DAEMON) if isinstance(r.event, ev.UsageLimitLifted))
    assert (probe.time, probe.event.resumed) == (wake_at, True)
    assert probe.seq < lifted.seq < follower.seq


@story
async def test_a_wait_ends_on_time_though_the_laptop_slept_through_it(sim):
    sim.agent.limited_until = START + hours(5)
    await sim.enqueue(1)
    await sim.advance(100)
    sim.slept += hours(8)
    await sim.advance(31)
    assert sim.statuses() == {1: "in_progress"}


@story
async def test_an_issue_between_phases_parks_without_trying_but_one_that_needs_no_agent_finishes(sim):
    await sim.enqueue(1, phases=("exec",))
    await sim.enqueue(2, phases=("exec", "qa"))
    await sim.advance(110)
    sim.agent.mishaps[3] = [hours(3)]
    await sim.enqueue(3)
    await sim.advance(HOUR)
    assert sim.statuses() == {1: "awaiting_verification", 2: "waiting", 3: "waiting"}
    assert len(started(sim, 2)) == 1


@story
async def test_a_limit_spends_no_attempt(sim):
    sim.agent.mishaps[1] = [OVERLOADED, hours(1), OVERLOADED, hours(1)]
    await sim.enqueue(1)
    await sim.settle()
    assert sim.statuses() == {1: READY}


@story
async def test_the_total_wait_is_bounded_and_resume_re_enters_only_after_the_reset(sim):
    sim.settings = replace(sim.settings, concurrency=1)
    sim.agent.mishaps[1] = [hours(2), None, None, hours(2)]
    await sim.enqueue(1, 2, auto_wait=180)
    await sim.advance(3 * HOUR)

    error = sim.view(1).error
    assert sim.statuses() == {1: "blocked", 2: "waiting"}  # the bound is for the issue that ran into the limit
    assert (error.category, error.resume_at) == ("rate_limit", sim.agent.limited_until)
    assert sim.view(1).next.endswith("sequantctl resume")
    early = await sim.ask(p.ResumeRequest)
    assert (early.changed, "stays blocked until" in early.notes[0]) == ((), True)

    await sim.advance(2 * HOUR)
    await sim.ask(p.ResumeRequest)
    await sim.settle()
    assert sim.statuses() == {1: READY, 2: READY}
    assert [(r.event.phase, r.event.resumed) for r in started(sim, 1)][2:] == [
        ("exec", False),
        ("exec", True),
        ("qa", False),
    ]


@story
async def test_no_waiting_and_no_retry_both_block_at_once(sim):
    for number, flags in ((1, {"auto_wait": 0}), (2, {"retry": False})):
        sim.agent.mishaps[number] = [hours(1)]
        await sim.enqueue(number, **flags)
        await sim.advance(100)
        assert (sim.view(number).status, sim.view(number).error.category) == ("blocked", "rate_limit")
        await sim.advance(2 * HOUR)


@story
async def test_two_wakes_that_hit_the_limit_again_block_until_retry(sim):
    sim.agent.mishaps[1] = [hours(1)] * 3
    await sim.enqueue(1)
    await sim.settle()
    await sim.advance(2 * HOUR)

    assert (sim.view(1).status, len(sim.events(1, ev.LimitHit))) == ("blocked", 3)
    assert (await sim.ask(p.ResumeRequest)).notes == ("#1 needs `sequantctl retry 1`, not `resume`",)
    sim.agent.mishaps[1] = [hours(1)] * 2
    await sim.ask(p.RetryRequest, 1)
    await sim.settle()
    assert sim.statuses() == {1: READY}


@story
async def test_re_entries_by_resume_count_as_wakes(sim):
    sim.agent.mishaps[1] = [hours(1)] * 9
    await sim.enqueue(1, auto_wait=0)
    for _ in range(5):
        await sim.advance(2 * HOUR)
        await sim.ask(p.ResumeRequest)
    assert (sim.view(1).run, sim.view(1).error.resumable) == (3, False)


@story
async def test_a_completed_phase_or_another_failure_clears_the_count_of_wakes(sim):
    twice = [hours(1)] * 2
    sim.agent.mishaps[1] = [*twice, None, None, *twice, OVERLOADED, *twice]
    await sim.enqueue(1)
    await sim.settle()
    assert (sim.statuses(), len(sim.events(1, ev.LimitHit))) == ({1: READY}, 6)


@story
async def test_resume_now_tries_before_the_reset_as_after_a_change_of_account(sim):
    sim.agent.mishaps[1] = [hours(100)]
    await sim.enqueue(1)
    await sim.advance(HOUR)
    sim.agent.limited_until = None
    await sim.ask(p.ResumeRequest, now=True)
    await sim.settle(within=HOUR)
    assert sim.statuses() == {1: READY}


@story
async def test_no_phase_starts_while_a_window_is_fuller_than_the_ceiling(sim):
    sim.settings = replace(sim.settings, usage_ceiling=0.7, wake_buffer_seconds=0)
    sim.agent.window = (0.7, START + hours(2))
    await sim.enqueue(1)
    await sim.advance(170)
    sim.agent.window = (0.71, START + hours(2))
    await sim.advance(HOUR)

    assert [(phase.name, phase.status) for phase in sim.view(1).phases][1:] == [
        ("exec", "completed"),
        ("qa", "pending"),
    ]
    assert (sim.view(1).wait.reason, sim.view(1).wait.until) == ("rate_limit", START + hours(2))
    await sim.settle()
    assert sim.statuses() == {1: READY}


@story
async def test_a_paused_queue_lets_a_phase_finish_and_outlasts_a_reset_and_a_restart(sim):
    sim.agent.mishaps[2] = [hours(1)]
    await sim.enqueue(1)
    await sim.advance(70)
    await sim.enqueue(2)
    await sim.advance(30)
    await sim.ask(p.PauseRequest)
    await sim.advance(3 * HOUR)
    sim.kill()
    await sim.advance(HOUR)

    assert [len(sim.events(1, kind)) for kind in (ev.PhaseStarted, ev.PhaseCompleted)] == [1, 1]
    assert {(view.status, view.wait.reason) for view in sim.log.views()} == {("waiting", "paused")}
    assert (await sim.ask(p.StatusRequest)).daemon.paused
    await sim.ask(p.ResumeRequest)
    await sim.settle()
    assert sim.statuses() == {1: READY, 2: READY}


@story
async def test_one_expired_login_blocks_one_issue_and_holds_the_rest_until_resume(sim):
    sim.settings = replace(sim.settings, concurrency=1)
    sim.turn_on("signed out", HOUR)
    await sim.enqueue(*range(1, 11))
    await sim.advance(5 * HOUR)

    assert sim.statuses() == {1: "blocked"} | dict.fromkeys(range(2, 11), "waiting")
    assert (len(sim.agent.jobs), sim.view(1).next) == (1, "Sign in, then: sequantctl resume")
    await sim.ask(p.ResumeRequest)
    await sim.settle()
    assert set(sim.statuses().values()) == {READY}


@story
async def test_an_issue_that_cannot_be_re_entered_keeps_no_other_from_it(sim):
    sim.agent.mishaps[None] = [None, None, StepError("billing", "No credit"), StepError("billing", "No credit")]
    await sim.enqueue(1, 2)
    await sim.settle()
    sim.forge.issues[1]["state"] = "closed"

    reply = await sim.ask(p.ResumeRequest)
    assert (reply.changed, reply.notes[0]) == (("acme/widgets#2",), "#1 stays blocked: acme/widgets#1 is closed")


@story
async def test_a_transient_failure_gets_three_attempts_with_backoff(sim):
    sim.agent.mishaps[1] = [OVERLOADED, "stall", OVERLOADED, None]
    await sim.enqueue(1)
    await sim.settle()

    assert [(e.category, e.will_retry) for e in sim.events(1, ev.PhaseFailed)] == [
        ("api_error", True),
        ("stalled", True),
        ("api_error", False),
    ]
    first, second, third = (record.time for record in started(sim, 1))
    assert [(second - first).total_seconds(), (third - second).total_seconds()] == [5, 600 + 10]
    assert (sim.view(1).status, sim.view(1).error.category) == ("failed", "api_error")


@story
async def test_each_phase_has_its_own_attempts(sim):
    sim.agent.mishaps[1] = [OVERLOADED, OVERLOADED, None, None] * 3
    await sim.enqueue(1)
    await sim.settle()
    assert sim.statuses() == {1: READY}


@story
async def test_what_is_not_transient_is_not_retried_nor_is_anything_with_no_retry(sim):
    sim.agent.mishaps |= {1: [StepError("api_error", "No such model")], 2: [OVERLOADED], 3: ["stall"]}
    sim.failing_passes[4] = 1
    await sim.enqueue(1)
    await sim.enqueue(2, retry=False)
    await sim.enqueue(3, timeout=100)
    await sim.enqueue(4, quality_loop=False, phases=("exec", "qa"))
    await sim.settle()

    assert [view.error.category for view in sim.log.views()] == ["api_error", "api_error", "timeout", "ac_not_met"]
    assert [len(started(sim, number)) for number in (1, 2, 3, 4)] == [1, 1, 1, 2]


@story
async def test_a_turn_cap_keeps_the_partial_work_for_a_retry(sim):
    sim.agent.mishaps[1] = [None, None, None, StepError("turn_cap", "Too many turns")]
    await sim.enqueue(1)
    await sim.settle()
    assert (sim.view(1).error.category, sim.repo.files(1), len(started(sim, 1))) == ("turn_cap", {"file-1-0"}, 2)


@story
async def test_an_issues_budget_is_passed_on_and_blocks_until_it_is_raised(sim):
    await sim.enqueue(1, max_cost=0.75)
    await sim.settle()

    assert [job.max_cost for job in sim.agent.jobs] == [0.75, 0.25]
    assert (sim.view(1).status, sim.view(1).error.category, sim.view(1).cost_usd) == ("blocked", "budget", 0.75)
    await sim.ask(p.RetryRequest, 1)
    await sim.settle()
    assert (sim.view(1).status, len(sim.agent.jobs)) == ("blocked", 2)
    await sim.ask(p.RetryRequest, 1, flags=Flags(max_cost=5))
    await sim.settle()
    assert sim.statuses() == {1: READY}


async def kill_after_the_first_reply(sim):
    while not sim.agent.billed[1]:
        await sim.advance(1)
    sim.kill()


@story
async def test_what_a_killed_attempt_has_cost_is_taken_off_the_budget(sim):
    await sim.enqueue(1, max_cost=0.5)
    await kill_after_the_first_reply(sim)
    await sim.settle()

    assert [job.max_cost for job in sim.agent.jobs] == [0.5, 0.25]
    assert (sim.view(1).error.category, sim.view(1).cost_usd, sim.agent.billed[1]) == ("budget", 0.5, 0.5)


@story
async def test_no_agent_starts_if_a_killed_attempt_has_spent_the_budget(sim):
    await sim.enqueue(1, max_cost=0.5)
    await kill_after_the_first_reply(sim)
    sim.agent.sessions[sim.agent.jobs[0].session] = sim.agent.billed[1] = 0.5  # a second reply came at the last moment
    await sim.settle()

    assert (len(sim.agent.jobs), sim.view(1).error.category, sim.view(1).cost_usd) == (1, "budget", 0.5)


@story
async def test_the_daily_budget_is_over_all_issues_and_waits_for_the_next_day(sim):
    sim.settings = replace(sim.settings, concurrency=1, daily_budget_usd=2.25)
    await sim.enqueue(1, 2, 3)
    await sim.advance(1200)
    sim.kill()
    await sim.advance(60)

    assert [job.max_cost for job in sim.agent.jobs] == [2.25, 1.75, 1.25, 0.75, 0.25]
    assert sim.statuses() == {1: READY, 2: "waiting", 3: "waiting"}
    assert (sim.view(3).wait.reason, sim.view(3).wait.until) == ("budget", local_midnight(START, days=1))
    await sim.settle(within=72 * HOUR)
    assert set(sim.statuses().values()) == {READY}
    assert sim.agent.jobs[5].resume


def test_the_day_is_the_local_one_even_when_the_clocks_change(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        bounds = [local_midnight(datetime(2026, 3, 28, 23, 30, tzinfo=UTC), days) for days in (0, 1)]
    time.tzset()
    assert bounds == [datetime(2026, 3, 28, 23, tzinfo=UTC), datetime(2026, 3, 29, 22, tzinfo=UTC)]


@story
async def test_outages_are_waited_out_and_a_write_that_timed_out_is_not_made_twice(sim):
    await sim.enqueue(1)
    sim.turn_on("git outage", HOUR)
    await sim.advance(HOUR / 2)
    assert (sim.view(1).status, sim.view(1).wait.reason, sim.agent.jobs) == ("waiting", "forge", [])

    sim.turn_on("lost replies", 10 * HOUR)
    await sim.settle()
    assert (sim.statuses(), len(sim.forge.pulls), len(sim.forge.comments)) == ({1: READY}, 1, 2)


@story
async def test_writes_are_spaced_and_nothing_is_sent_before_a_rate_limits_reset(sim):
    times, respond = [], sim.forge.respond
    sim.forge.respond = lambda *request: times.append((request[:2], sim.now())) or respond(*request)
    reset = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int((START + hours(1)).timestamp()))}
    sim.forge.faults.append(Fault("POST", "/pulls$", 403, "API rate limit exceeded", reset))
    await sim.enqueue(1, 2, 3)
    await sim.settle()

    writes = [at for (method, path), at in times if method != "GET" and path != "/graphql"]
    assert min(later - earlier for earlier, later in itertools.pairwise(writes)) >= timedelta(seconds=1)
    assert not [at for _, at in times if START + timedelta(minutes=10) < at < START + hours(1)]
    assert set(sim.statuses().values()) == {READY}


@story
async def test_a_refused_github_token_is_auth_and_resume_needs_neither_an_agent_nor_an_allowance(sim):
    sim.forge.faults.append(Fault("POST", "/pulls$", 401, "Bad credentials"))
    await sim.enqueue(1)
    await sim.settle()
    assert (sim.view(1).status, sim.view(1).error.category) == ("blocked", "auth")

    sim.agent.mishaps[2] = [hours(5)]
    await sim.enqueue(2)
    await sim.advance(60)
    await sim.ask(p.ResumeRequest)
    await sim.advance(60)
    assert (sim.statuses(), len(started(sim, 1))) == ({1: READY, 2: "waiting"}, 3)


@story
async def test_an_issue_that_keeps_crashing_the_daemon_is_blocked_and_no_other_with_it(sim):
    sim.dies_at = lambda name: name == "a tool call" and 2 in sim.agent.working
    await sim.enqueue(1, 2, 3)
    await sim.settle()

    assert sim.statuses() == {1: READY, 2: "blocked", 3: READY}
    assert (sim.view(2).error.category, sim.view(2).unknown_cost_attempts) == ("internal", 4)


@story
async def test_crashes_between_which_steps_complete_block_nothing(sim):
    sim.dies_at = lambda name: name in ("phase_completed", "changes_committed", "checks_completed", "branch_pushed")
    await sim.enqueue(1)
    await sim.settle()
    assert (sim.statuses(), len(sim.events(1, ev.RunInterrupted))) == ({1: READY}, 6)


@story
async def test_on_a_full_disk_nothing_is_acknowledged_or_begun_and_no_answer_is_lost(sim):
    await sim.enqueue(1)
    await sim.advance(60)
    sim.turn_on("full disk", HOUR)
    await sim.advance(HOUR / 2)
    refusal = await sim.enqueue(2)

    assert (type(refusal), refusal.code) == (UserError, "failed")
    assert (len(sim.agent.jobs), sim.forge.comments, sim.statuses()) == (1, [], {1: "in_progress"})
    await sim.settle()
    assert (sim.statuses(), len(sim.agent.jobs)) == ({1: READY}, 3)


@story
async def test_resume_does_not_release_a_pause_that_came_while_it_was_reading(sim):
    sim.agent.mishaps[1] = [StepError("billing", "No credit")]
    await sim.enqueue(1)
    await sim.settle()
    sim.nursery.start_soon(sim.ask, p.ResumeRequest)
    await sim.advance(0.1)
    await sim.ask(p.PauseRequest)
    await sim.advance(HOUR)
    assert (sim.view(1).status, sim.log.daemon_state.paused) == ("waiting", True)
