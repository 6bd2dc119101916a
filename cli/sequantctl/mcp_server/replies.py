"""Replies in the shapes that `sequant`'s MCP server has."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sequantctl.render import daemon
from sequantctl.render.issue_status import next_action
from sequantctl.render.timeline import elapsed_seconds
from sequantd import protocol as p
from sequantd.model import codec
from sequantd.model.statuses import LIVE, SUCCESSFUL
from sequantd.text import clip, one_line

MAX_BYTES = 64 << 10
MAX_STEPS = 40
OUTCOMES = {"passed": "success", "failed": "failure"}
Json = dict[str, Any]


def run_result(logs: p.LogsReply, lines: Sequence[str], seconds: float, timeout_message: str | None) -> Json:
    """Return the reply of `sequant_run`, cut to `MAX_BYTES`."""
    latest_runs = {run.ref: run for run in logs.runs}
    issues = [_issue_result(view, latest_runs.get(view.ref)) for view in logs.issues]
    counts = Counter(_outcome(view) for view in logs.issues)
    result: Json = {
        "status": "success",
        "exitCode": 0,
        "issues": issues,
        "summary": {
            "total": len(issues),
            "passed": counts["success"],
            "failed": counts["failure"],
            "partial": counts["partial"],
            "durationSeconds": round(seconds, 1),
        },
        "phases": ",".join(dict.fromkeys(phase.name for view in logs.issues for phase in view.phases)),
        "rawOutput": "\n".join(lines),
    }
    if counts["success"] < len(issues):
        result["status"] = "failure"
        result["exitCode"] = 1
    if timeout_message:
        result["error"] = timeout_message
        result["exitCode"] = 124
    _shrink(result)
    return result


def _shrink(result: Json) -> None:
    """Drop the start of the output, and then the last issues, until the result fits. The summary still counts all."""
    while _size(result) > MAX_BYTES and result["rawOutput"]:
        output = result["rawOutput"]
        result["rawOutput"] = output[len(output) // 4 + 1 :]
    while _size(result) > MAX_BYTES:
        issues = result["issues"]
        result["issues"] = issues[: len(issues) * 3 // 4]
        result["truncated"] = True


def _outcome(view: p.IssueView) -> str:
    if view.status in SUCCESSFUL:
        return "success"
    if view.status in LIVE:
        return "partial"
    return "failure"


def _issue_result(view: p.IssueView, run: p.RunView | None) -> Json:
    result: Json = {
        "issueNumber": view.issue,
        "status": _outcome(view),
        "phases": [],
        "durationSeconds": 0,
        "state": view.status,
        "pr": view.pr,
        "nextAction": next_action(view),
    }
    if run:
        result["phases"] = _phases(run)
        result["durationSeconds"] = round(elapsed_seconds(run.opened, run.ended), 1)
    if view.verdict:
        result["verdict"] = view.verdict
    if view.error:
        result["error"] = one_line(view.error.message)
    return result


def _phases(run: p.RunView) -> list[Json]:
    return [
        {
            "phase": step.name,
            "status": OUTCOMES.get(step.outcome, step.outcome),
            "durationSeconds": round(elapsed_seconds(step.started, step.ended), 1),
        }
        for step in run.steps
        if step.kind == "phase"
    ]


def issue_status(view: p.IssueView, daemon_view: p.DaemonView, last_activity: str | None) -> Json:
    """Return the reply of `sequant_status`."""
    auto_wait = None
    if view.wait and view.wait.reason == "rate_limit":
        auto_wait = {"wakeAt": view.wait.until}
    window_halt = None
    if view.error and view.error.resume_at:
        window_halt = {"resumeAt": view.error.resume_at}
    error = None
    if view.error:
        error = {
            "category": view.error.category,
            "message": clip(view.error.message, 4000),
            "output": view.error.output[-4000:],
        }
    waits_for_forge = view.wait is not None and view.wait.reason == "forge"
    return {
        "issue": view.issue,
        "title": view.title,
        "status": view.status,
        "isRunning": view.status == "in_progress",
        "currentPhase": view.phase,
        "phases": {phase.name: {"status": phase.status} for phase in view.phases},
        "worktree": view.worktree,
        "pr": view.pr,
        "autoWait": auto_wait,
        "windowHalt": window_halt,
        "lastActivity": last_activity,
        "nextAction": next_action(view),
        "lastSynced": daemon_view.last_poll,
        "githubReachable": not daemon_view.poll_faults and not waits_for_forge,
        "warnings": _first_few([*view.reservations, *daemon.notes(daemon_view)]),
        "verdict": view.verdict,
        "criteria": [
            {"id": each.id, "status": each.status, "evidence": clip(each.evidence, 300)} for each in view.criteria[:50]
        ],
        "error": error,
        "costUsd": view.cost_usd,
        "unknownCostAttempts": view.unknown_cost_attempts,
    }


def run_logs(logs: p.LogsReply) -> Json:
    """Return the reply of `sequant_logs`: as many runs as fit, newest first."""
    views = {view.ref: view for view in logs.issues}
    entries = [_log(run, views[run.ref]) for run in reversed(logs.runs)]
    while len(entries) > 1 and _size({"count": len(entries), "logs": entries}) > MAX_BYTES:
        entries.pop()
    return {"count": len(entries), "logs": entries}


def _log(run: p.RunView, view: p.IssueView) -> Json:
    error = None
    if run.error:
        error = {"category": run.error.category, "message": clip(run.error.message, 2000)}
    return {
        "runId": run.id,
        "issueNumber": view.issue,
        "ref": view.ref,
        "title": view.title,
        "startTime": run.opened,
        "endTime": run.ended,
        "status": run.status or view.status,
        "error": error,
        "costUsd": run.cost_usd,
        "unknownCostAttempts": run.unknown_cost_attempts,
        "phases": _phases(run),
        "steps": [_step(step) for step in run.steps[-MAX_STEPS:]],
    }


def _step(step: p.StepView) -> Json:
    result: Json = {
        "name": step.name,
        "outcome": step.outcome,
        "summary": clip(step.summary, 300),
        "details": _first_few(step.details),
    }
    if step.output:
        result["output"] = step.output[-1000:]
    return result


def _first_few(texts: Sequence[str]) -> list[str]:
    return [clip(text, 200) for text in texts[:5]]


def _size(data: Json) -> int:
    return len(codec.encode(data))
