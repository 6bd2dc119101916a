"""Claude Code's tool calls, usage and errors in our own terms."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from sequantd.agents.claude.sign_in import SIGN_IN
from sequantd.errors import StepError, TransientError
from sequantd.model.failures import Category
from sequantd.model.results import RateLimit, Usage, UsageWindow
from sequantd.text import excerpt, one_line

ACTIONS = {
    "Bash": ("running", "command"),
    "Read": ("reading", "file_path"),
    "Edit": ("editing", "file_path"),
    "Write": ("writing", "file_path"),
    "Grep": ("searching for", "pattern"),
    "Glob": ("listing", "pattern"),
}
PASSING = r"rate limit|overloaded|\b(status|http|error):? (429|50[23])\b"
CUES: dict[Category, str] = {
    "environment": r"(?m)^cannot start ",
    "context_overflow": r"context (window|length)|token limit|max context",
    "timeout": r"timed out|timeout|deadline exceeded",
    "api_error": rf"{PASSING}|unauthorized|api error|auth\w* fail",
    "hook_failure": r"hook fail|pre-commit|HOOK_BLOCKED",
    "build_error": r"\bTS\d{4}\b|syntax ?error|cannot find module|(build|compil\w+) fail|eslint|npm ERR!",
}


def describe(call: sdk.ToolUseBlock, worktree: Path) -> str:
    verb, field = ACTIONS.get(call.name, (f"calling {call.name}", ""))
    return f"{verb} {call.input.get(field, '')}".replace(f"{worktree}/", "")


def subject(tool: str, given: dict[str, Any]) -> str:
    """A call as a refusal names it: the command, or else the tool and what it acts on."""
    _, field = ACTIONS.get(tool, ("", ""))
    target = str(given.get(field, ""))
    if tool == "Bash":
        return target
    return f"{tool} {target}".strip()


def arguments(call: sdk.ToolUseBlock) -> str:
    shown = ((name, value if isinstance(value, str) else json.dumps(value)) for name, value in call.input.items())
    return "\n".join(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in shown)


def output(result: sdk.ToolResultBlock) -> str:
    if isinstance(result.content, str):
        return result.content
    return "\n".join(block.get("text") or f"[{block.get('type')}]" for block in result.content or ())


def usage(result: sdk.ResultMessage) -> Usage:
    """From `model_usage`, which like the cost covers the whole session; `usage` covers only this result."""
    models = result.model_usage or {}
    return Usage(
        model=max(models, key=lambda name: models[name].get("costUSD", 0), default=None),
        input_tokens=sum(model.get("inputTokens", 0) for model in models.values()),
        output_tokens=sum(model.get("outputTokens", 0) for model in models.values()),
        cache_read_tokens=sum(model.get("cacheReadInputTokens", 0) for model in models.values()),
        cache_write_tokens=sum(model.get("cacheCreationInputTokens", 0) for model in models.values()),
        cost_usd=result.total_cost_usd or 0.0,
    )


def rejection(raw: dict[str, Any]) -> RateLimit | None:
    """`overageStatus: rejected` on an allowed request only says that there is nothing to fall back on."""
    credits_required = raw.get("errorCode") == "credits_required"
    if not credits_required and (raw.get("status") != "rejected" or raw.get("isUsingOverage")):
        return None
    out_of_credits = raw.get("overageDisabledReason") == "out_of_credits"
    return RateLimit(raw.get("rateLimitType"), _time(raw.get("resetsAt")), out_of_credits, credits_required)


def windows(raw: dict[str, Any]) -> tuple[UsageWindow, ...]:
    reported = raw.get("unifiedWindows") or {raw.get("rateLimitType") or "usage": raw}
    return tuple(
        UsageWindow(name, float(window["utilization"]), resets_at)
        for name, window in reported.items()
        if window.get("utilization") is not None and (resets_at := _time(window.get("resetsAt")))
    )


def api_failure(kind: str | None, status: int | None, said: str) -> StepError:
    if kind == "authentication_failed":
        return StepError("auth", f"Claude is not signed in: {said}", SIGN_IN)
    if kind == "billing_error":
        return StepError("billing", said, "Add credit to the Claude account")
    if kind == "rate_limit":
        return TransientError("rate_limit", said, "Wait a little")
    garbled = kind == "unknown" and (status or 0) < 400  # a captive portal's page, say
    if kind in ("server_error", "overloaded") or (status or 0) >= 500 or status == 408 or garbled:
        return TransientError("api_error", said)
    return StepError("api_error", said)


def failure(kind: str | None, result: sdk.ResultMessage) -> StepError:
    """An API failure comes as a result whose subtype is `success`; the last assistant message names its kind."""
    said = one_line(result.result or "; ".join(result.errors or [result.subtype]), 1000)
    if result.terminal_reason == "prompt_too_long":
        return StepError("context_overflow", said, "Split the issue")
    if result.subtype == "error_max_turns":
        return StepError("turn_cap", said, "Raise run.maxTurns")
    if result.subtype == "error_max_budget_usd":
        return StepError("budget", said, "Raise --max-cost")
    if kind or result.api_error_status:
        return api_failure(kind, result.api_error_status, said)
    return crash(said, said)


def crash(message: str, output: str) -> StepError:
    """With no typed error, the last lines of output have to tell. If they tell nothing, it is worth another try."""
    matching = [name for name, cue in CUES.items() if re.search(cue, output, re.I)]
    category: Category = matching[0] if matching else "unknown"
    transient = category == "unknown" or (category == "api_error" and re.search(PASSING, output, re.I))
    return (TransientError if transient else StepError)(category, message, output=excerpt(output))


def _time(epoch: float | None) -> datetime | None:
    return datetime.fromtimestamp(epoch if epoch < 1e12 else epoch / 1000, UTC) if epoch else None
