"""Claude Code's tool calls, usage and errors in our own terms."""

from pathlib import Path

import claude_agent_sdk as sdk

from sequantd.errors import StepError
from sequantd.text import one_line
from sequantd.workflow.results import Usage

ACTIONS = {
    "Bash": ("running", "command"),
    "Read": ("reading", "file_path"),
    "Edit": ("editing", "file_path"),
    "Write": ("writing", "file_path"),
    "Grep": ("searching for", "pattern"),
    "Glob": ("listing", "pattern"),
}


def describe(call: sdk.ToolUseBlock, worktree: Path) -> str:
    verb, field = ACTIONS.get(call.name, (f"calling {call.name}", ""))
    return f"{verb} {call.input.get(field, '')}".replace(f"{worktree}/", "")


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


def failure(error: str | None, result: sdk.ResultMessage | None) -> StepError:
    """An API failure comes as a result whose subtype is `success`; the last assistant message names its kind."""
    said = one_line(result.result or "; ".join(result.errors or [result.subtype]), 1000) if result else "HTTP 401"
    if error == "authentication_failed":
        remedy = "Sign in with `claude`, or restart the daemon with ANTHROPIC_API_KEY set"
        return StepError("auth", f"Claude is not signed in: {said}", remedy)
    if error == "billing_error":
        return StepError("billing", said, "Add credit to the Claude account")
    if error == "rate_limit":
        return StepError("rate_limit", said, "Wait for the limit to reset")
    if result and result.terminal_reason == "prompt_too_long":
        return StepError("context_overflow", said)
    if result and result.subtype == "error_max_turns":
        return StepError("turn_cap", said)
    return StepError("api_error" if error else "unknown", said)
