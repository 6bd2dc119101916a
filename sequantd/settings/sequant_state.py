"""`sequant`'s `state.json`, and what its statuses come to here."""

from pathlib import Path
from typing import Annotated, Literal, cast

import msgspec
from msgspec import Meta

from sequantd.errors import UserError
from sequantd.model.events import Outcome, PhaseStatus
from sequantd.model.failures import Failure
from sequantd.model.phases import LOOP
from sequantd.model.results import PullRequest
from sequantd.model.value import Value
from sequantd.settings.files import parse
from sequantd.text import one_line

STATE_FILE = ".sequant/state.json"
DONE = ("ready_for_merge", "awaiting_verification")
Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]


class TrackedPhase(Value):
    status: PhaseStatus
    error: str | None = None


class Item(Value):
    id: str
    description: str


class Criteria(Value):
    items: tuple[Item, ...] = ()


class Tracked(Value, rename="camel"):
    number: Annotated[int, Meta(ge=1, le=10**12)]
    title: str
    status: Literal[
        "not_started", "in_progress", "waiting_for_qa_gate", "waiting_for_human_merge", "ready_for_merge",
        "awaiting_verification", "merged", "blocked", "abandoned",
    ]  # fmt: skip
    worktree: Text | None = None
    branch: Text | None = None
    phases: dict[str, TrackedPhase] = msgspec.field(default_factory=dict)
    pr: PullRequest | None = None
    acceptance_criteria: Criteria | None = None

    @property
    def phase_statuses(self) -> dict[str, PhaseStatus]:
        return {name: "pending" if each.status == "in_progress" else each.status for name, each in self.phases.items()}

    @property
    def outcome(self) -> tuple[Outcome, Failure | None]:
        """It has no status for a failure, and calls an issue ready before its pull request exists."""
        failed = {name: each for name, each in self.phases.items() if each.status == "failed" and name != LOOP}
        said = "; ".join(
            f"{name} failed: {one_line(each.error or 'it gave no cause')}" for name, each in failed.items()
        )
        if self.status in DONE and self.pr is None:
            return "failed", Failure("pr_creation", "It passed in sequant, which opened no pull request.")
        if self.status in ("blocked", "waiting_for_qa_gate"):
            return "blocked", Failure("unknown", f"It was left waiting for a person in sequant. {said}".strip())
        if self.status not in ("not_started", "in_progress"):
            return cast(Outcome, self.status), None
        if not failed:
            return "cancelled", None
        return "failed", Failure("ac_not_met" if "AC_NOT_MET" in said else "unknown", f"In sequant, {said}")


class StateFile(Value):
    version: Literal[1]
    issues: dict[str, Tracked]


def read_state(path: Path) -> list[Tracked]:
    try:
        issues = msgspec.convert(parse(path), StateFile).issues
    except msgspec.ValidationError as error:
        raise UserError(f"{path} is not a state file of sequant's: {error}", "Nothing was imported.") from error
    return sorted({each.number: each for each in issues.values()}.values(), key=lambda each: each.number)
