"""The statuses of issues and phases, and the reasons for them, which events and replies share."""

from typing import Literal, get_args

Success = Literal["ready_for_merge", "awaiting_verification", "waiting_for_human_merge", "planned", "merged"]
Outcome = Success | Literal["blocked", "failed", "cancelled", "abandoned"]
Status = Literal["not_started", "in_progress", "waiting"] | Outcome
Cause = Literal[
    "enqueue", "retry", "resume", "approve", "release", "ready", "import", "reaction", "prompt", "adopt", "triage",
]  # fmt: skip
PhaseStatus = Literal["pending", "in_progress", "completed", "failed", "skipped"]
PhaseListSource = Literal["flag", "default", "labels", "spec", "posted"]
GateReason = Literal[
    "READY_FOR_MERGE", "AC_MET", "NO_VERDICT", "NO_IMPLEMENTATION", "UNCOMMITTED_ONLY", "MAX_ITERATIONS",
    "TOKEN_BUDGET", "LOOP_FAILED", "LOOP_NO_DIFF", "NEEDS_HUMAN", "STOPPED",
]  # fmt: skip

LIVE: tuple[Status, ...] = ("not_started", "in_progress", "waiting")
SUCCESSFUL: tuple[Status, ...] = get_args(Success)
