"""An event as one line."""

from datetime import datetime
from typing import Any, TextIO

from sequantctl.render.console import count, duration, moment, paint, shorten
from sequantd.protocol import EventView
from sequantd.text import one_line
from sequantd.workflow.names import short_name

# Logged for recovery's sake, and followed at once by something more telling.
BOOKKEEPING = {
    *("worktree_requested", "setup_started", "commit_requested", "checks_started", "update_requested"),
    *("push_requested", "pr_requested", "comment_requested", "issue_status_changed"),
    *("service_started", "services_stop_requested", "tests_trial_started", "pr_seen", "tidying_started"),
}


def print_event(event: EventView, stream: TextIO) -> None:
    time = datetime.fromisoformat(event.time).astimezone().strftime("%H:%M:%S")
    name = one_line(short_name(event.ref), 24) if event.ref else "daemon"
    kind = paint(f"{event.type:20}", _colour(event), stream)
    print(f"{time}  {name:6} {kind} {one_line(_summary(event.type, event.data))}".rstrip(), file=stream, flush=True)


def _colour(event: EventView) -> str | None:
    data = event.data
    red = any(result["exit_code"] != 0 for result in data.get("results", ())) and event.type != "tests_tried"
    if (
        event.type.endswith(("_failed", "_rejected", "_lost"))
        or red
        or data.get("outcome") == "failed"
        or data.get("verdict") == "AC_NOT_MET"
        or False in (data.get("success"), data.get("ready"))
    ):
        return "red"
    if event.type.endswith("_completed") or event.type in ("qa_verdict", "pr_opened", "pr_updated"):
        return "green"
    if event.type.endswith("_interrupted") or event.type in (
        "wait_started",
        "cancel_requested",
        "limit_hit",
        "guard_refused",
    ):
        return "yellow"
    return "bright_black" if event.type in BOOKKEEPING else None


def _summary(kind: str, data: dict[str, Any]) -> str:
    match kind:
        case "run_enqueued":
            cause = f"for {', '.join(data['reactions'])}" if data.get("reactions") else data["cause"]
            return f"{data['issue']['title']}" + ("" if cause == "enqueue" else f" ({cause})")
        case "guard_refused":
            return f"{data['phase']}: {data['text']} ({data['rule']})"
        case "ci_reported":
            names = ", ".join(job["name"] for job in data["jobs"] if job["outcome"] == data["outcome"])
            return f"{data['commit'][:7]}: {data['outcome'].replace('_', ' ')}{f' ({names})' if names else ''}"
        case "review_received":
            authors = dict.fromkeys(remark["author"] for remark in data["remarks"])
            return f"{count(len(data['remarks']), 'remark')} by {', '.join(authors)}"
        case "base_moved":
            return f"to {data['commit'][:7]}" + "".join(f", conflict in {path}" for path in data["conflicts"])
        case "pr_closed":
            return f"{data['url']}, " + (f"merged into {data['base']}" if data["merged"] else "unmerged")
        case "dependency_closed":
            return f"{data['ref']}, {'done' if data['completed'] else 'without being done'}"
        case "intake_added" | "intake_removed":
            return f"{data['repo']['owner']}/{data['repo']['name']}, the label {data['label']}"
        case "phase_started" | "phase_completed" | "phase_failed" | "phase_interrupted":
            return _phase(data)
        case "qa_verdict":
            met = sum(criterion["status"] == "met" for criterion in data["criteria"])
            return f"{data['verdict']}, {met} of {len(data['criteria'])} criteria met: {data['summary']}"
        case "plan_fixed":
            added = (
                {} if data["source"] == "flag" else {name: why for name, why in data["why"].items() if why != "default"}
            )
            return ", ".join(f"{name} ({added[name]})" if name in added else name for name in data["phases"])
        case "tests_tried":
            red = "; ".join(result["command"] for result in data["results"] if result["exit_code"] != 0)
            passed = "the checks pass without the change" if data["results"] else "setup failed on the old source"
            return f"red without the change: {red}" if red else passed
        case "gate_closed":
            return f"{data['reason']}, {count(data['passes'], 'review')}, {data['tokens']:,} tokens"
        case "conflict_found":
            return ", ".join(data["paths"])
        case "worktree_ready":
            return f"{shorten(data['path'])}, from {data['base_branch']} at {data['tip']['base'][:7]}"
        case "changes_committed":
            return f"{data['tip']['head'][:7]}, {count(data['tip']['files'], 'file')} changed on the branch"
        case "checks_started":
            return f"on {'the base, ' if data['on_base'] else ''}{data['commit'][:7]}"
        case "checks_completed":
            return _checks(data)
        case "branch_updated":
            moved = "nothing to rebase" if data["method"] == "none" else f"by {data['method']}"
            return f"{moved}{', with commits from the remote' if data['took_commits'] else ''}"
        case "push_requested" | "branch_pushed" | "push_noticed":
            return str(data["commit"][:7])
        case "setup_started":
            return "; ".join(data["commands"]) or "nothing to run"
        case "run_started" | "run_resumed" | "issue_taken":
            return f"slot {data['slot']}"
        case "service_ready":
            return f"service {data['name']}, {duration(data['duration'])}"
        case "services_stopped":
            return "; ".join(f"failed: {result['command']}" for result in data["failed"])
        case "hook_rejected":
            return f"the {data['action']}: {data['output']}"
        case "dependencies_dropped":
            return ", ".join(map(shorten, data["paths"]))
        case "setup_completed":
            return duration(data["duration"])
        case "wait_started":
            return f"{data['detail']}, until {_moment(data['until'])}" if data["until"] else str(data["detail"])
        case "limit_hit" | "usage_limit_reached":
            return f"resets at {_moment(data['resets_at'])}"
        case "usage_reported":
            return ", ".join(f"{window['name']} {window['utilization']:.0%}" for window in data["windows"])
        case "step_failed" | "queue_held":
            return f"{data['error']['category']}: {data['error']['message']}"
        case "run_completed":
            why = f": {data['error']['message']}" if data["error"] else ""
            return f"{data['status'].replace('_', ' ')} after {duration(data['duration'])}{why}"
        case "issue_status_changed":
            return f"{data['from'] or 'new'} → {data['to']}"
        case "progress":
            return f"{data['phase']}: {data['text']}" if data["phase"] else str(data["text"])
    return " ".join(shorten(value) for value in data.values() if isinstance(value, str))


def _phase(data: dict[str, Any]) -> str:
    parts = [data["phase"]]
    if data["iteration"] > 1:
        parts.append(f"pass {data['iteration']}")
    if data.get("resumed"):
        parts.append("resumed")
    if data["attempt"] > 1:
        parts.append(f"attempt {data['attempt']}")
    parts += filter(None, (data.get("model"), data.get("effort") and f"{data['effort']} effort"))
    if "cause" in data:
        parts.append(data["cause"].replace("_", " "))
    if "duration" in data:
        parts.append(duration(data["duration"]))
    if "usage" in data:
        parts.append(f"${data['usage']['cost_usd']:.2f}" if data["usage"] else "cost unknown")
    return ", ".join(parts) + (f": {data['category']}: {data['error']}" if "error" in data else "")


def _checks(data: dict[str, Any]) -> str:
    red = [result["command"] for result in data["results"] if result["exit_code"] != 0]
    where = " on the base" if data["on_base"] else ""
    if not data["results"]:
        return f"setup failed{where}"
    return f"failed{where}: {'; '.join(red)}" if red else f"{count(len(data['results']), 'check')} passed{where}"


def _moment(text: str) -> str:
    return moment(datetime.fromisoformat(text))
