"""Limits, API failures, stalls and budgets, through the real Claude Code binary."""

import json
import threading
import time
from datetime import datetime

import pytest

from sequantctl.demo.model import ApiError, bash, report, write
from tests.support.machine import PATIENCE, alive, change, eventually

UNIFIED = "anthropic-ratelimit-unified-"
PLAN = [report(plan="The plan.")]


@pytest.fixture(autouse=True)
def quickly(machine):
    machine.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    machine.project.settings(github={"comments": False})
    machine.configure(concurrency=1, retryBaseSeconds=0.05, wakeBufferSeconds=0)
    machine.github.add_issue(2)


@pytest.fixture
def subscription(machine):
    del machine.env["ANTHROPIC_API_KEY"]
    machine.env["CLAUDE_CODE_OAUTH_TOKEN"] = "a-dummy-oauth-token"


def headers(**values):
    return {UNIFIED + name.replace("_", "-"): str(value) for name, value in values.items()}


def limit(reset):
    capped = headers(status="rejected", reset=reset, representative_claim="five_hour")
    no_credits = headers(overage_status="rejected", overage_disabled_reason="out_of_credits")
    return ApiError(429, "rate_limit_error", "Rate limited", capped | no_credits)


def waiting(machine, issue):
    return eventually(lambda: machine.status(issue)["wait"])


def failures(machine):
    return [(e["data"]["category"], e["data"]["will_retry"]) for e in machine.events("--type", "phase_failed")]


@pytest.mark.soak
def test_a_usage_limit_parks_every_issue_across_a_restart_and_status_says_until_when(machine, subscription):
    reset = int(time.time()) + 3 * 3600
    machine.scenes["exec"] = [bash(f"{machine.tell_pid('agent', '$PPID')}; touch half.txt"), limit(reset)]
    said = machine.ctl("enqueue", 1, 2).stderr
    assert "a Claude subscription (CLAUDE_CODE_OAUTH_TOKEN); costs are estimates" in said
    agent = machine.pid("agent")
    waiting(machine, 2)
    machine.ctl("service", "restart")

    for issue in (1, 2):
        wait = machine.status(issue)["wait"]
        assert (wait["reason"], datetime.fromisoformat(wait["until"]).timestamp()) == ("rate_limit", reset)
    table = machine.ctl("status").stdout
    assert table.count("usage limit, resumes") == 2
    assert "costs are estimates" in table
    assert not alive(agent)
    assert ({request.issue for request in machine.model.requests}, failures(machine)) == ({"#1"}, [])
    (own,) = machine.events("--type", "usage_limit_reached")
    assert (own["ref"], own["issue"], own["run"]) == (None, None, None)
    assert "the usage limit is reached, and resets at" in machine.ctl("tail", "--no-follow").stdout

    machine.scenes["exec"] = change()
    machine.ctl("resume", "--now")
    machine.ctl("wait", 1, 2)
    assert "half.txt" in machine.project.files("feature/1-add-a-feature")


@pytest.mark.soak
def test_the_work_goes_on_by_itself_when_the_window_resets(machine, subscription):
    resets = []

    def until_the_reset(request):
        resets.append(int(time.time()) + 6)
        return [limit(resets[0])] if time.time() < resets[0] else PLAN

    machine.scenes["spec"] = until_the_reset
    machine.ctl("run", 1, "--phases", "spec")

    limited, woken = machine.requests("spec")
    assert woken.session == limited.session
    assert "You are planning a change" in json.dumps(woken.body)
    assert len(machine.events("--type", "usage_limit_reached,usage_limit_lifted")) == 2


def test_with_no_waiting_allowed_the_issue_is_blocked_with_the_reset_time(machine, subscription):
    reset = int(time.time()) + 3600
    machine.scenes["spec"] = [limit(reset)]
    assert "sequantctl resume" in machine.ctl("run", 1, "--auto-wait", 0, code=1).stdout

    error = machine.status()["error"]
    assert (error["category"], datetime.fromisoformat(error["resume_at"]).timestamp()) == ("rate_limit", reset)
    assert "stays blocked until" in machine.ctl("resume").stderr


@pytest.mark.soak
def test_allowed_with_overage_rejected_is_no_limit_even_if_the_phase_then_fails(machine, subscription):
    machine.model.headers = limit(int(time.time()) + 3600).headers | headers(status="allowed")
    machine.scenes["exec"] = [bash("true"), ApiError(400, "invalid_request_error", "a strange request")]
    machine.ctl("run", 1, code=1)

    assert failures(machine) == [("api_error", False)]
    assert machine.events("--type", "usage_limit_reached,queue_held") == []


@pytest.mark.soak
def test_the_usage_ceiling_leaves_the_user_some_of_the_window(machine, subscription):
    reset = int(time.time()) + 3600
    machine.configure(usageCeiling=0.7, wakeBufferSeconds=0)
    machine.model.headers = headers(status="allowed", **{"5h_utilization": 0.75, "5h_reset": reset})
    machine.ctl("enqueue", 1)

    assert datetime.fromisoformat(waiting(machine, 1)["until"]).timestamp() == reset
    assert [request.phase for request in machine.model.requests] == ["spec"]
    assert "five hour window 75% full" in machine.ctl("status").stdout


@pytest.mark.parametrize(
    ("error", "category", "remedy"),
    [
        (ApiError(400, "invalid_request_error", "Your credit balance is too low"), "billing", "Add credit"),
        (ApiError(401, "authentication_error", "invalid x-api-key"), "auth", "a valid ANTHROPIC_API_KEY"),
    ],
)
@pytest.mark.sweep
def test_billing_and_sign_in_block_one_issue_and_hold_the_queue_until_resume(machine, error, category, remedy):
    del machine.env["CLAUDE_CODE_MAX_RETRIES"]  # Claude Code's own would go on for minutes
    machine.scenes["spec"] = [error]
    assert "an API key (ANTHROPIC_API_KEY)." in machine.ctl("enqueue", 1, 2, "--phases", "spec").stderr
    machine.ctl("wait", 1, code=1)

    assert (machine.status()["status"], failures(machine)) == ("blocked", [(category, False)])
    assert waiting(machine, 2)["reason"] == "paused"
    assert json.loads(machine.ctl("--json").stdout)["paused"] is True
    assert remedy in machine.ctl("status").stderr

    machine.scenes["spec"] = PLAN
    assert "#1 queued" in machine.ctl("resume").stdout
    machine.ctl("wait", 1, 2)


@pytest.mark.parametrize(
    ("error", "category"),
    [
        (ApiError(529, "overloaded_error", "Overloaded"), "api_error"),
        (ApiError(429, "rate_limit_error", "Slow"), "rate_limit"),
        (ApiError(200, "portal", "Accept the hotel's terms"), "api_error"),
    ],
)
@pytest.mark.soak
def test_a_transient_api_error_is_tried_three_times_and_a_later_retry_gets_through(machine, error, category):
    machine.scenes["spec"] = [error]
    machine.ctl("run", 1, "--phases", "spec", code=1)

    assert failures(machine) == [(category, True), (category, True), (category, False)]
    assert [event["data"]["reason"] for event in machine.events("--type", "wait_started")] == ["retry", "retry"]
    machine.scenes["spec"] = PLAN
    machine.ctl("retry", 1, "--wait")


@pytest.mark.soak
def test_an_api_that_cannot_be_reached_is_transient(machine):
    machine.model.shutdown()
    machine.model.server_close()
    machine.ctl("run", 1, code=1)
    assert [will_retry for _, will_retry in failures(machine)] == [True, True, False]


@pytest.mark.soak
def test_a_silent_stream_is_ended_recorded_as_stalled_and_retried(machine):
    machine.project.settings(github={"comments": False}, run={"stallTimeout": 5})
    retried = threading.Event()

    def silent_at_first(request):
        retried.wait(PATIENCE) if len(machine.model.requests) == 1 else retried.set()
        return PLAN

    machine.scenes["spec"] = silent_at_first
    machine.ctl("run", 1, "--phases", "spec")
    assert failures(machine) == [("stalled", True)]


@pytest.mark.parametrize(("signal", "category"), [("KILL", "unknown"), ("STOP", "stalled")])
@pytest.mark.sweep
def test_an_agent_that_crashes_or_freezes_is_gone_and_its_work_goes_on(
    machine, with_and_without_sandbox, signal, category
):
    machine.project.settings(github={"comments": False}, run={"stallTimeout": 5})
    struck = machine.shared / "struck"
    lock = "touch $(git rev-parse --git-dir)/index.lock"  # without the sandbox, the daemon's git meets it too
    tell = machine.tell_pid("agent", "$PPID")
    once = bash(f"test -f {struck} || {{ touch {struck}; {lock}; {tell}; kill -{signal} $PPID; }}")
    machine.scenes["exec"] = [write("half.txt", "x"), once, *change()]
    machine.ctl("enqueue", 1, "--phases", "exec")
    agent = machine.pid("agent")
    machine.ctl("wait", 1)

    assert (failures(machine), alive(agent)) == ([(category, True)], False)
    assert machine.status()["unknown_cost_attempts"] == 1
    assert "+\n" in machine.ctl("status", 1).stdout


def test_the_budget_stops_an_agent_in_mid_phase_and_keeps_its_work(machine):
    machine.scenes["exec"] = [write("half.txt", "x"), *[bash("true")] * 50]
    machine.ctl("run", 1, "--phases", "exec", "--max-cost", "0.02", code=1)

    issue = machine.status()
    assert (issue["status"], issue["error"]["category"]) == ("blocked", "budget")
    assert 0.02 <= issue["cost_usd"] < 0.04
    assert list(machine.paths.worktrees.glob("*/half.txt"))


@pytest.mark.soak
def test_a_report_that_is_written_with_the_last_of_the_daily_budget_is_kept(machine):
    machine.configure(dailyBudgetUsd=0.001)
    machine.ctl("enqueue", 1)

    assert waiting(machine, 1)["reason"] == "budget"
    assert [phase["status"] for phase in machine.status()["phases"]] == ["completed", "pending", "pending"]


@pytest.mark.soak
def test_a_turn_cap_is_not_retried_and_keeps_the_partial_work(machine):
    machine.project.settings(github={"comments": False}, run={"maxTurns": 2})
    machine.scenes["exec"] = [write("half.txt", "x"), *[bash("true")] * 9]
    machine.ctl("run", 1, code=1)

    assert failures(machine) == [("turn_cap", False)]
    assert list(machine.paths.worktrees.glob("*/half.txt"))


@pytest.mark.soak
def test_pause_outlasts_a_restart(machine):
    machine.start()
    machine.ctl("pause")
    assert "the queue is paused" in machine.ctl("enqueue", 1, "--phases", "spec").stderr
    machine.ctl("service", "restart")

    assert (waiting(machine, 1)["reason"], machine.model.requests) == ("paused", [])
    machine.ctl("resume")
    machine.ctl("wait", 1)
