"""Translate Claude Code's tool calls, usage and errors into the daemon's types."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from sequantd.agents.claude import CAPABILITIES
from sequantd.errors import UNDER_SYSTEMD, CrashError, StepError, TransientError
from sequantd.model.failures import Category
from sequantd.model.results import RateLimit, Usage, UsageWindow
from sequantd.text import excerpt, one_line

# For each tool, what it does and the argument that it does it to.
TOOL_ACTIONS = {
    "WebFetch": ("fetching", "url"),
    "Bash": ("running", "command"),
    "Read": ("reading", "file_path"),
    "Edit": ("editing", "file_path"),
    "Write": ("writing", "file_path"),
    "Grep": ("searching for", "pattern"),
    "Glob": ("listing", "pattern"),
}
TRANSIENT_PATTERN = r"rate limit|overloaded|\b(status|http|error):? (429|50[23])\b"
# The first that matches a crash's output gives its category.
CATEGORY_PATTERNS: dict[Category, str] = {
    "environment": r"(?m)^cannot start ",
    "context_overflow": r"context (window|length)|token limit|max context",
    "timeout": r"timed out|timeout|deadline exceeded",
    "api_error": rf"{TRANSIENT_PATTERN}|unauthorized|api error|auth\w* fail",
    "hook_failure": r"hook fail|pre-commit|HOOK_BLOCKED",
    "build_error": r"\bTS\d{4}\b|syntax ?error|cannot find module|(build|compil\w+) fail|eslint|npm ERR!",
}

# Claude Code's names for a sign-in that does not work.
SIGN_IN_ERRORS = ("authentication_failed", "cloud_credential_error")
# It has no name for some refusals of a whole account, and passes on only their words.
ACCOUNT_ERRORS = ("account_on_hold", "verification_required")
ACCOUNT_REFUSED = re.compile(
    r"disabled organization|(organization|account|workspace) (has been|is) (disabled|suspended|archived)"
    r"|need to accept them in claude\.ai",
    re.IGNORECASE,
)
SPEND_LIMIT = re.compile(
    r"reached your [\w ]*API usage limits|budget has been exceeded|exceeded ?budget|budget_exceeded", re.IGNORECASE
)


def progress_text(call: sdk.ToolUseBlock, worktree: Path) -> str:
    """Describe a tool call as progress, such as "reading src/app.py"."""
    verb, argument = TOOL_ACTIONS.get(call.name, (f"calling {call.name}", ""))
    return f"{verb} {call.input.get(argument, '')}".replace(f"{worktree}/", "")


def call_summary(tool: str, tool_input: dict[str, Any]) -> str:
    """Name a refused call by its command, or else by the tool and what it acts on."""
    _, argument = TOOL_ACTIONS.get(tool, ("", ""))
    target = str(tool_input.get(argument, ""))
    if tool == "Bash":
        return target
    return f"{tool} {target}".strip()


def arguments_text(call: sdk.ToolUseBlock) -> str:
    """Format a tool call's arguments for the transcript."""
    lines = []
    for name, value in call.input.items():
        text = value if isinstance(value, str) else json.dumps(value)
        if "\n" in text:
            lines.append(f"{name}:\n{text}")
        else:
            lines.append(f"{name}: {text}")
    return "\n".join(lines)


def result_text(result: sdk.ToolResultBlock) -> str:
    """Return a tool's output, with a placeholder for each part that is not text."""
    if isinstance(result.content, str):
        return result.content
    return "\n".join(block.get("text") or f"[{block.get('type')}]" for block in result.content or ())


def usage(result: sdk.ResultMessage) -> Usage:
    """Return the whole session's usage. That is in `model_usage`, whereas `usage` covers only this result."""
    models = result.model_usage or {}
    return Usage(
        model=max(models, key=lambda name: models[name].get("costUSD", 0), default=None),
        input_tokens=sum(model.get("inputTokens", 0) for model in models.values()),
        output_tokens=sum(model.get("outputTokens", 0) for model in models.values()),
        cache_read_tokens=sum(model.get("cacheReadInputTokens", 0) for model in models.values()),
        cache_write_tokens=sum(model.get("cacheCreationInputTokens", 0) for model in models.values()),
        cost_usd=result.total_cost_usd or 0.0,
    )


def rate_limit(info: dict[str, Any]) -> RateLimit | None:
    """Return the limit for which a request was refused, or None if it was allowed.

    `overageStatus: rejected` on an allowed request only means that there is nothing to fall back on.
    """
    credits_required = info.get("errorCode") == "credits_required"
    refused = info.get("status") == "rejected" and not info.get("isUsingOverage")
    if not (refused or credits_required):
        return None
    return RateLimit(
        window=info.get("rateLimitType"),
        resets_at=_time(info.get("resetsAt")),
        out_of_credits=info.get("overageDisabledReason") == "out_of_credits",
        credits_required=credits_required,
    )


def usage_windows(info: dict[str, Any]) -> tuple[UsageWindow, ...]:
    """Return the usage windows for which both the utilization and the reset time are reported."""
    reported = info.get("unifiedWindows")
    if not reported:
        reported = {info.get("rateLimitType") or "usage": info}
    windows = []
    for name, window in reported.items():
        if window.get("utilization") is None:
            continue
        resets_at = _time(window.get("resetsAt"))
        if resets_at:
            windows.append(UsageWindow(name, float(window["utilization"]), resets_at))
    return tuple(windows)


def api_error(kind: str | None, status: int | None, message: str, sign_in_remedy: str) -> StepError:
    """Return the error for a failed API request, by Claude Code's name for it, its HTTP status and its words.

    A refusal of the whole account is `auth` or `billing`, both of which hold the queue.
    """
    if SPEND_LIMIT.search(message):
        return StepError("billing", message, f"Raise the spend limit of {CAPABILITIES.account}, or wait for its reset")
    if kind == "billing_error" or status == 402:
        return StepError("billing", message, f"Add credit to {CAPABILITIES.account}")
    if kind == "oauth_org_not_allowed":
        return StepError(
            "billing", message, f"Renew the plan, or restart the daemon with ANTHROPIC_API_KEY set {UNDER_SYSTEMD}"
        )
    if kind in ACCOUNT_ERRORS or ACCOUNT_REFUSED.search(message):
        return StepError("auth", message, f"Restore {CAPABILITIES.account}, or sign in to another")
    if status == 403 and re.search(r"\bmodel\b", message, re.IGNORECASE):
        return StepError("auth", message, "Choose a model that the account may use, or get access to this one")
    if kind in SIGN_IN_ERRORS or status in (401, 403):
        return StepError("auth", f"Claude is not signed in: {message}", sign_in_remedy)
    if kind == "rate_limit":
        return TransientError("rate_limit", message, "Wait a few minutes")
    status = status or 0
    garbled = kind == "unknown" and status < 400  # a captive portal's page, say
    if kind in ("server_error", "overloaded") or status >= 500 or status == 408 or garbled:
        return TransientError("api_error", message)
    return StepError("api_error", message)


def result_error(kind: str | None, result: sdk.ResultMessage, sign_in_remedy: str) -> StepError:
    """Return the error for a failed result.

    `kind` is from the last assistant message, because an API failure comes as a result whose subtype is `success`.
    """
    message = one_line(result.result or "; ".join(result.errors or [result.subtype]), 1000)
    if result.terminal_reason == "prompt_too_long":
        return StepError("context_overflow", message, "Split the issue")
    if result.subtype == "error_max_turns":
        return StepError("turn_cap", message, "Raise run.maxTurns in the settings")
    if result.subtype == "error_max_budget_usd":
        return StepError("budget", message, "Choose a higher limit")
    if kind or result.api_error_status:
        return api_error(kind, result.api_error_status, message, sign_in_remedy)
    return crash_error(message, message)


def crash_error(message: str, output: str) -> StepError:
    """Return the error for a failure that only its output explains. An unexplained one is worth another attempt."""
    category = _category(output)
    transient_api_error = category == "api_error" and re.search(TRANSIENT_PATTERN, output, re.IGNORECASE)
    if category == "unknown" or transient_api_error:
        return TransientError(category, message, output=excerpt(output))
    return CrashError(category, message, output=excerpt(output))


def _category(output: str) -> Category:
    for category, pattern in CATEGORY_PATTERNS.items():
        if re.search(pattern, output, re.IGNORECASE):
            return category
    return "unknown"


def _time(epoch: float | None) -> datetime | None:
    """Convert a timestamp, which may be in seconds or in milliseconds."""
    if not epoch:
        return None
    if epoch >= 1e12:
        epoch /= 1000
    return datetime.fromtimestamp(epoch, UTC)
