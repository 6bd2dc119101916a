"""Translates Codex's errors and usage windows into the daemon's types."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sequantd.agents.codex import CAPABILITIES
from sequantd.agents.json_rpc import Json
from sequantd.errors import StepError, TransientError
from sequantd.model.results import RateLimit, UsageWindow
from sequantd.text import excerpt, one_line

WINDOW_NAMES = {300: "five_hour", 10080: "seven_day"}  # by their minutes
UNKNOWN_RESET = timedelta(hours=1)  # how long to wait for a usage limit that came without its window
# Codex has one code for a usage limit, an empty balance and a plan without Codex. Only the words tell them apart.
USAGE_LIMIT = re.compile(r"hit your usage limit", re.I)
SPEND_LIMITS = ("apiKeySpendLimitExceeded", "projectSpendLimitExceeded", "organizationSpendLimitExceeded")
PASSING = ("serverOverloaded", "internalServerError", "flexUnavailable", "policyCapacityUnavailable")
NO_CONNECTION = re.compile(r"stream disconnected|error sending request|timed out|discovery failed", re.I)


def usage_windows(rate_limits: Json) -> tuple[UsageWindow, ...]:
    """Return the windows for which both the use and the reset time are reported."""
    windows = []
    for place in ("primary", "secondary"):
        window = rate_limits.get(place)
        if window and window.get("resetsAt"):
            resets_at = datetime.fromtimestamp(window["resetsAt"], UTC)
            name = _window_name(window.get("windowDurationMins"), place)
            windows.append(UsageWindow(name, window["usedPercent"] / 100, resets_at))
    return tuple(windows)


def usage_limit(error: Json, windows: Sequence[UsageWindow], now: datetime) -> RateLimit | None:
    """Return the usage limit that failed a turn, if one did. It lasts until every full window has reset."""
    code, _ = _code_and_status(error)
    if code != "usageLimitExceeded":
        return None
    full = [window for window in windows if window.utilization >= 1 and window.resets_at > now]
    if full:
        last = max(full, key=lambda window: window.resets_at)
        return RateLimit(last.name, last.resets_at)
    if USAGE_LIMIT.search(error["message"]):
        return RateLimit(resets_at=now + UNKNOWN_RESET)
    return None


def turn_error(error: Json, sign_in_remedy: str) -> StepError:
    """Return the error for a turn that failed for another reason than a usage limit."""
    code, status = _code_and_status(error)
    message = one_line(f"{error['message']} {error.get('additionalDetails') or ''}", 1000)
    if code == "contextWindowExceeded":
        return StepError("context_overflow", message, "Split the issue")
    if code in SPEND_LIMITS:
        return StepError("billing", message, f"Raise the spend limit of {CAPABILITIES.account}, or wait for its reset")
    if code == "usageLimitExceeded" or status == 402:
        return StepError("billing", message, f"Add credit to {CAPABILITIES.account}, or change its plan")
    if status == 403 and re.search(r"\bmodel\b", message, re.I):
        return StepError("auth", message, "Choose a model that the account may use, or get access to this one")
    if code == "unauthorized" or status in (401, 403):
        return StepError("auth", f"Codex is not signed in: {message}", sign_in_remedy)
    if code == "rateLimitExceeded" or status == 429:
        return TransientError("rate_limit", message, "Wait a few minutes")
    if code in PASSING or _is_passing(code, status, message):
        return TransientError("api_error", message)
    return StepError("api_error", message)


def crash_error(output: str) -> StepError:
    """Return the error for a Codex that ended by itself. An unexplained end is worth another attempt."""
    last_line = output.strip().rpartition("\n")[2]
    message = f"Codex stopped without a result: {one_line(last_line) or 'it printed nothing'}"
    if re.search(r"^cannot start |^bwrap: |: not found$|^error: unexpected argument|^Error: .*config", output, re.M):
        return StepError("environment", message, "Check run.codex with `sequantctl doctor`", excerpt(output))
    return TransientError("unknown", message, output=excerpt(output))


def _is_passing(code: str | None, status: int | None, message: str) -> bool:
    """Return whether the server failed, or was never reached."""
    if status is not None:
        return status >= 500 or status == 408
    return str(code).startswith(("httpConnection", "response")) or bool(NO_CONNECTION.search(message))


def _code_and_status(error: Json) -> tuple[str | None, int | None]:
    """Return Codex's name for an error, and its HTTP status. With a status, the name is an object's one key."""
    info = error.get("codexErrorInfo")
    if not isinstance(info, dict):
        return info, None
    ((code, details),) = info.items()
    return code, details.get("httpStatusCode")


def _window_name(minutes: int | None, place: str) -> str:
    if minutes is None:
        return place
    return WINDOW_NAMES.get(minutes, f"{minutes}_minute")
