"""What waits for a person's approval, and whether that is what they were shown."""

import hashlib

from sequantd.model import codec
from sequantd.model.approvals import Approval
from sequantd.model.reports import SpecReport
from sequantd.workflow.command_rules import Refusal
from sequantd.workflow.state import State

PLAN_ID_LENGTH = 12
SHORTEST_COMMIT = 7


def plan_id(spec: SpecReport) -> str:
    """Return a digest that changes with the plan's text, its proposed criteria and its phases."""
    # These fields and no others, so that the id of a plan that waits is the same after an upgrade.
    approved = {"plan": spec.plan, "criteria": spec.criteria, "questions": spec.questions, "phases": spec.phases}
    return hashlib.sha256(codec.encode(approved)).hexdigest()[:PLAN_ID_LENGTH]


def awaited(state: State) -> Approval | None:
    """Return what the issue is blocked on, or None if it does not wait for approval."""
    if state.error is None or state.error.category != "approval":
        return None
    spec = state.implementation.spec
    if spec and state.next_approval == "plan":
        return Approval("plan", plan_id(spec))
    return Approval("publish", state.tip.head)


def check_shown(state: State, shown: Approval | None, posted: SpecReport | None = None) -> Refusal | None:
    """Refuse a decision about anything other than what waits now. One that names nothing is about whatever waits.

    `posted` is the plan on the issue, if a person has edited it there. An approval would carry that one out.
    """
    if shown is None:
        return None
    name = state.ref.short_name
    argument = state.ref.shell_argument
    waiting = awaited(state)
    if waiting is None:
        return Refusal(f"{name} is no longer waiting for approval", f"See `sequantctl status {argument}`.", "failed")
    if not _is_same(waiting, shown):
        what_waits = f"{waiting.subject} {waiting.id[:PLAN_ID_LENGTH]}"
        message = f"{name} is waiting for approval of {what_waits}, not of {shown.subject} {shown.id[:PLAN_ID_LENGTH]}"
        return Refusal(message, f"Read that {waiting.subject}, and decide again.", "failed")
    if posted and waiting.point == "plan" and plan_id(posted) != waiting.id:
        message = f"the plan posted on {name} differs from the one that you were shown"
        return Refusal(message, f"Read it on the issue. To approve it, run `sequantctl approve {argument}`.", "failed")
    return None


def _is_same(waiting: Approval, shown: Approval) -> bool:
    """A commit may be abbreviated, as in git."""
    if waiting.point != shown.point:
        return False
    if waiting.point == "publish" and len(shown.id) >= SHORTEST_COMMIT:
        return waiting.id.startswith(shown.id)
    return waiting.id == shown.id
