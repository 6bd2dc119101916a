"""Translates the ways in which an agent fails into the daemon's errors."""

import json
import re

from sequantd.agents.json_rpc import RpcError
from sequantd.errors import LimitError, StepError, TransientError
from sequantd.process.environment import Environment
from sequantd.process.sandbox.watch import Watch
from sequantd.text import excerpt, one_line

AUTH_REQUIRED = -32000
CANNOT_START = re.compile(r"^(cannot start |bwrap: )|: (not found|Permission denied|No such file or directory)$", re.M)

# The protocol has no codes for a model's errors, so their words often have to tell.
BILLING = re.compile(
    r"credit balance|insufficient[_ ](quota|credits?|balance|funds)|payment required|spend(ing)? (limit|cap)"
    r"|billing (is |must be |to be )?(not |en|dis)|API usage limits|no payment method",
    re.I,
)
AUTH = re.compile(
    r"(invalid|incorrect|missing|expired|no) (x-)?(api[-_ ]?key|token|credentials)|unauthori[sz]ed|unauthenticated"
    r"|api[-_ ]?key (is )?(not valid|invalid|missing|expired)|authentication|invalid_grant",
    re.I,
)
CONTEXT_OVERFLOW = re.compile(r"context ?(window|length|overflow)|prompt is too long|input token count", re.I)
RATE_LIMIT = re.compile(r"rate[-_ ]?limit|too many requests|slow down|resource[_ ]exhausted|quota", re.I)
PASSING = re.compile(
    r"overloaded|unavailable|server error|bad gateway|timed? ?out|fetch failed|(cannot|unable to) connect"
    r"|connection (error|refused|reset)|ECONN|ENOTFOUND|EAI_AGAIN",
    re.I,
)
STATUS = re.compile(r"\b(?:status|status code|http|error|code)\W{1,3}([45]\d\d)\b", re.I)


def error_text(error: RpcError) -> str:
    """Return an error's message, with the details that some agents put beside it."""
    text = error.message.removeprefix("Internal error: ")
    details = error.data
    if isinstance(details, dict):
        details = details.get("details") or details.get("message") or details.get("error")
    if details and not isinstance(details, str):
        details = json.dumps(details)
    if details:
        text = f"{text}: {details}"
    return one_line(text, 1000)


def model_error(title: str, error: RpcError, status: int | None, *, was_retried: bool, remedy: str) -> StepError:
    """Return the error for a failed prompt. `status` is the API's, if that is known, and `remedy` is for a sign-in."""
    text = error_text(error)
    status = status or _status_in(error, text)
    message = f"{title}'s request to its model failed: {text}"
    if status == 402 or BILLING.search(text):
        return StepError("billing", message, "Add credit to the provider's account, or raise its limit")
    if status == 429:
        return TransientError("rate_limit", message, "Wait a few minutes")
    if status >= 500 or status == 408:
        return TransientError("api_error", message)
    if status in (401, 403) or error.code == AUTH_REQUIRED or AUTH.search(text):
        return StepError("auth", f"{title} is not signed in: {text}", remedy)
    if CONTEXT_OVERFLOW.search(text):
        return StepError("context_overflow", message, "Split the issue")
    if not status and RATE_LIMIT.search(text):
        return TransientError("rate_limit", message, "Wait a few minutes")
    if not status and (was_retried or PASSING.search(text)):
        return TransientError("api_error", message)
    return StepError("api_error", message)


def _status_in(error: RpcError, text: str) -> int:
    """Return the HTTP status that an error names, or 0."""
    # Gemini CLI's code is the status, but it is also 500 where there is none.
    if error.code in range(400, 600) and error.code != 500:
        return error.code
    named = STATUS.search(text)
    if named:
        return int(named[1])
    return 0


def start_error(title: str, error: RpcError, remedy: str) -> StepError:
    """Return the error for a session that could not be opened. `remedy` is for a sign-in."""
    text = error_text(error)
    if PASSING.search(text):
        return TransientError("api_error", f"{title} could not open a session: {text}")
    if error.code == AUTH_REQUIRED or AUTH.search(text):
        return StepError("auth", f"{title} is not signed in: {text}", remedy)
    return StepError("environment", f"{title} could not open a session: {text}", "Correct its settings")


def stop_error(title: str, stop_reason: str) -> StepError:
    """Return the error for a turn that ended before the model had finished."""
    if stop_reason == "max_tokens":
        return StepError("context_overflow", f"{title} stopped at its model's token limit.", "Split the issue")
    if stop_reason == "max_turn_requests":
        return StepError("turn_cap", f"{title} stopped at its limit on turns, or found itself in a loop.")
    if stop_reason == "refusal":
        return StepError("api_error", f"{title}'s model refused to go on.", "Reword the issue, or use another model")
    return TransientError("unknown", f"{title} ended its turn early: {one_line(stop_reason, 100)}.")


def crash_error(title: str, output: str, environment: Environment, watch: Watch) -> StepError:
    """Return the error for an agent that ended by itself. An unexplained end is worth another attempt."""
    reached = watch.limit_reached(output)
    if reached:
        return LimitError(title, reached, excerpt(output))
    last_line = output.rpartition("\n")[2] or "it printed nothing"
    message = f"{title} stopped without a result: {one_line(last_line)}"
    details = excerpt(environment.with_sandbox_hint(output) + watch.notes(output))
    if CANNOT_START.search(last_line):
        return StepError("environment", message, "Check that it is installed where the sandbox shows it", details)
    return TransientError("unknown", message, output=details)
