"""Why work stops, and whether a person is needed to go on."""

from typing import Literal

from sequantd.workflow.value import Value

Category = Literal[
    "ac_not_met",
    "api_error",
    "auth",
    "billing",
    "checks",
    "conflict",
    "context_overflow",
    "environment",
    "hook_failure",
    "internal",
    "max_iterations",
    "no_changes",
    "no_progress",
    "no_verdict",
    "pr_creation",
    "question",
    "rate_limit",
    "timeout",
    "turn_cap",
    "unknown",
]

NEEDS_A_PERSON: frozenset[Category] = frozenset(
    {"auth", "billing", "conflict", "environment", "max_iterations", "no_progress", "question", "rate_limit"}
)


class Failure(Value):
    """Only `message` is ever posted on the issue: local paths and output belong in the other fields."""

    category: Category
    message: str
    remedy: str = ""  # what to do before a retry
    output: str = ""
