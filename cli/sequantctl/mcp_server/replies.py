"""Replies in the shapes that `sequant`'s MCP server has."""

from collections.abc import Sequence
from typing import Any

from sequantctl.render import daemon
from sequantctl.render.issue_status import next_action
from sequantctl.render.timeline import seconds
from sequantd import protocol as p
from sequantd.model import codec
from sequantd.model.events import LIVE, SUCCESSFUL
from sequantd.text import clip, one_line

MAX_BYTES = 64 << 10
STEPS = 40
OUTCOMES = {"passed": "success", "failed": "failure"}
Json = dict[str, Any]


def run_result(logs: p.LogsReply, journal: Sequence[str], took: float, error: str | None) -> Json:
    """`partial` is an issue that has not settled."""
    latest = {run.ref: run for run in logs.runs}
    issues = [_outcome(view, latest.get(view.ref)) for view in logs.issues]
    passed, failed, partial = (sum(each["status"] == s for each in issues) for s in ("success", "failure", "partial"))
    result: Json = {
        "status": "success" if passed == len(issues) else "failure",
        "exitCode": 124 if error else int(passed < len(issues)),
        "issues": issues,
        "summary": {"total": len(issues), "passed": passed, "failed": failed, "partial": partial}
        | {"durationSeconds": round(took, 1)},
        "phases": ",".join(dict.fromkeys(phase.name for view in logs.issues for phase in view.phases)),
        "rawOutput": "\n".join(journal),
    } | ({"error": error} if error else {})
    while size(result) > MAX_BYTES and result["rawOutput"]:
        result["rawOutput"] = result["rawOutput"][len(result["rawOutput"]) // 4 + 1 :]
    while size(result) > MAX_BYTES:  # the summary still counts them all
        result |= {"issues": result["issues"][: len(result["issues"]) * 3 // 4], "truncated": True}
    return result


def _outcome(view: p.IssueView, run: p.RunView | None) -> Json:
    return {
        "issueNumber": view.issue,
        "status": "success" if view.status in SUCCESSFUL else "partial" if view.status in LIVE else "failure",
        "phases": _phases(run) if run else [],
        **({"verdict": view.verdict} if view.verdict else {}),
        "durationSeconds": round(seconds(run), 1) if run else 0,
        "state": view.status,
        "pr": view.pr,
        **({"error": one_line(view.error.message)} if view.error else {}),
        "nextAction": next_action(view),
    }


def _phases(run: p.RunView) -> list[Json]:
    return [
        {
            "phase": step.name,
            "status": OUTCOMES.get(step.outcome, step.outcome),
            "durationSeconds": round(seconds(step), 1),
        }
        for step in run.steps
        if step.kind == "phase"
    ]


def issue_status(view: p.IssueView, about: p.DaemonView, last_activity: str | None) -> Json:
    limit, error = view.wait if view.wait and view.wait.reason == "rate_limit" else None, view.error
    return {
        "issue": view.issue,
        "title": view.title,
        "status": view.status,
        "isRunning": view.status == "in_progress",
        "currentPhase": view.phase,
        "phases": {phase.name: {"status": phase.status} for phase in view.phases},
        "worktree": view.worktree,
        "pr": view.pr,
        "autoWait": {"wakeAt": limit.until} if limit else None,
        "windowHalt": {"resumeAt": error.resume_at} if error and error.resume_at else None,
        "lastActivity": last_activity,
        "nextAction": next_action(view),
        "lastSynced": about.last_poll,
        "githubReachable": not (about.poll_faults or (view.wait and view.wait.reason == "forge")),
        "warnings": _briefly([*view.reservations, *daemon.notes(about)]),
        "verdict": view.verdict,
        "criteria": [
            {"id": each.id, "status": each.status, "evidence": clip(each.evidence, 300)} for each in view.criteria[:50]
        ],
        "error": error
        and {"category": error.category, "message": clip(error.message, 4000), "output": error.output[-4000:]},
        "costUsd": view.cost_usd,
    }


def run_logs(logs: p.LogsReply) -> Json:
    """Newest first, and as many as fit."""
    views = {view.ref: view for view in logs.issues}
    entries = [_log(run, views[run.ref]) for run in reversed(logs.runs)]
    while len(entries) > 1 and size({"count": len(entries), "logs": entries}) > MAX_BYTES:
        entries.pop()
    return {"count": len(entries), "logs": entries}


def _log(run: p.RunView, view: p.IssueView) -> Json:
    steps = [
        {
            "name": step.name,
            "outcome": step.outcome,
            "summary": clip(step.summary, 300),
            "details": _briefly(step.details),
        }
        | ({"output": step.output[-1000:]} if step.output else {})
        for step in run.steps[-STEPS:]
    ]
    return {
        "runId": run.id,
        "issueNumber": view.issue,
        "title": view.title,
        "startTime": run.opened,
        "endTime": run.ended,
        "status": run.status or view.status,
        "error": run.error and {"category": run.error.category, "message": clip(run.error.message, 2000)},
        "costUsd": run.cost_usd,
        "phases": _phases(run),
        "steps": steps,
    }


def _briefly(texts: Sequence[str]) -> list[str]:
    return [clip(text, 200) for text in texts[:5]]


def size(data: Json) -> int:
    return len(codec.encode(data))
