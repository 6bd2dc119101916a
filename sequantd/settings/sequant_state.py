"""Reading `sequant`'s `state.json` for `sequantctl import`, and translating its statuses into ours."""

from pathlib import Path
from typing import Annotated, Literal, cast

import msgspec
from msgspec import Meta

from sequantd.errors import UserError
from sequantd.model.failures import Failure
from sequantd.model.phases import LOOP
from sequantd.model.results import PullRequest
from sequantd.model.statuses import Outcome, PhaseStatus
from sequantd.model.value import Value
from sequantd.settings.files import parse
from sequantd.text import one_line

STATE_FILE = ".sequant/state.json"
PASSED_STATUSES = ("ready_for_merge", "awaiting_verification")
Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]


class SequantPhase(Value):
    """One phase of an issue in sequant's state."""

    status: PhaseStatus
    error: str | None = None


class Criterion(Value):
    """One acceptance criterion."""

    id: str
    description: str


class Criteria(Value):
    """The acceptance criteria that sequant found in an issue."""

    items: tuple[Criterion, ...] = ()


class SequantIssue(Value, rename="camel"):
    """One issue in sequant's state."""

    number: Annotated[int, Meta(ge=1, le=10**12)]
    title: str
    status: Literal[
        "not_started", "in_progress", "waiting_for_qa_gate", "waiting_for_human_merge", "ready_for_merge",
        "awaiting_verification", "merged", "blocked", "abandoned",
    ]  # fmt: skip
    worktree: Text | None = None
    branch: Text | None = None
    phases: dict[str, SequantPhase] = msgspec.field(default_factory=dict)
    pr: PullRequest | None = None
    acceptance_criteria: Criteria | None = None

    @property
    def phase_statuses(self) -> dict[str, PhaseStatus]:
        """The status of each phase. One that was in progress has to be run again, so it is pending."""
        statuses = {name: phase.status for name, phase in self.phases.items()}
        for name, status in statuses.items():
            if status == "in_progress":
                statuses[name] = "pending"
        return statuses

    @property
    def outcome(self) -> tuple[Outcome, Failure | None]:
        """How the imported run ends, and why if it did not succeed.

        sequant has no status for a failure, and calls an issue ready before its pull request exists.
        """
        errors = {
            name: one_line(phase.error or "it gave no cause")
            for name, phase in self.phases.items()
            if phase.status == "failed" and name != LOOP
        }
        summary = "; ".join(f"{name} failed: {error}" for name, error in errors.items())
        if self.status in PASSED_STATUSES and self.pr is None:
            return "failed", Failure("pr_creation", "It passed in sequant, which opened no pull request.")
        if self.status in ("blocked", "waiting_for_qa_gate"):
            return "blocked", Failure("unknown", f"It was left waiting for a person in sequant. {summary}".strip())
        if self.status not in ("not_started", "in_progress"):
            return cast(Outcome, self.status), None
        if not errors:
            return "cancelled", None
        # sequant keeps the verdict only in the error's text.
        if any("AC_NOT_MET" in error for error in errors.values()):
            return "failed", Failure("ac_not_met", f"In sequant, {summary}")
        return "failed", Failure("unknown", f"In sequant, {summary}")


class StateFile(Value):
    """The whole of `state.json`."""

    version: Literal[1]
    issues: dict[str, SequantIssue]


def read_state(path: Path) -> list[SequantIssue]:
    """Return the issues of a state file by ascending number, each once."""
    try:
        issues = msgspec.convert(parse(path), StateFile).issues
    except msgspec.ValidationError as error:
        raise UserError(
            f"{path} is not a state file of sequant's: {error}",
            "Nothing was imported. Pass the path of its state.json.",
        ) from error
    by_number = {issue.number: issue for issue in issues.values()}
    return [by_number[number] for number in sorted(by_number)]
