"""Why work stops, and whether a person is needed to go on."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from sequantd.model.value import Value

Category = Literal[
    "ac_not_met",
    "api_error",
    "approval",
    "artifact",
    "auth",
    "billing",
    "budget",
    "build_error",
    "checks",
    "conflict",
    "context_overflow",
    "duplicate",
    "environment",
    "hook_failure",
    "impossible",
    "internal",
    "max_iterations",
    "no_changes",
    "no_progress",
    "no_verdict",
    "not_needed",
    "pr_creation",
    "question",
    "rate_limit",
    "secret",
    "stalled",
    "timeout",
    "turn_cap",
    "unknown",
]

# A run that stops for one of these is `blocked`. After any other it has `failed`.
NEEDS_A_PERSON = frozenset(
    {"approval", "artifact", "auth", "billing", "budget", "conflict", "environment"}
    | {"max_iterations", "no_progress", "question", "rate_limit", "secret"}
    | {"duplicate", "impossible", "not_needed"}
)


class Failure(Value):
    """Why a run stopped, and what to do about it.

    Only `message` is ever posted on the issue, with secrets and this machine's paths replaced.
    It holds the cause, which may be a tool's error line. Longer output belongs in `output`.
    """

    category: Category
    message: str
    remedy: str = ""  # what to do before a retry
    output: str = ""
    resume_at: datetime | None = None  # when the usage limit that stopped it resets

    @property
    def resumable(self) -> bool:
        """Whether `sequantctl resume` starts the issue again. Every other failure needs `retry`."""
        return self.category in ("auth", "billing") or self.resume_at is not None

    def command(self, issue: str) -> str:
        """Return the command to run once the cause is dealt with."""
        if self.resumable:
            return "sequantctl resume"
        if self.category == "approval":
            return f"sequantctl approve {issue}"
        return f"sequantctl retry {issue}"


def bullet_list(heading: str, items: Sequence[str]) -> str:
    """Return a failure's message that lists several things."""
    if not items:
        return f"{heading}."
    return "\n- ".join([f"{heading}:", *items])
