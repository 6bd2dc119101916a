"""An issue's status, phases, cost and next action, each as a short text."""

from typing import NamedTuple

from sequantctl.render.console import format_time
from sequantctl.render.cost import dollars
from sequantd.model.statuses import Status
from sequantd.protocol import IssueView, PhaseView

PHASE_SIGNS = {"pending": "·", "in_progress": "●", "completed": "✓", "failed": "✗", "skipped": "-"}
WAIT_SIGN = "‖"


class StatusGroup(NamedTuple):
    """Statuses that are listed and counted together."""

    name: str
    colour: str | None
    statuses: tuple[Status, ...]
    share: int = 1  # of the rows, where not all fit
    low_priority: bool = False  # it gets only the rows that the other groups leave


# What needs the user comes first.
STATUS_GROUPS = (
    StatusGroup("stopped", "red", ("blocked", "failed"), share=6),
    StatusGroup("to verify", "magenta", ("awaiting_verification",), share=2),
    StatusGroup("to review", "green", ("ready_for_merge", "waiting_for_human_merge", "planned")),
    StatusGroup("working", "cyan", ("in_progress",), share=2),
    StatusGroup("waiting", "yellow", ("waiting",)),
    StatusGroup("queued", None, ("not_started",), low_priority=True),
    StatusGroup("closed", "dim", ("cancelled", "merged", "abandoned"), low_priority=True),
)


def group_of(view: IssueView) -> StatusGroup:
    return next(group for group in STATUS_GROUPS if view.status in group.statuses)


def status_text(status: str) -> str:
    if status == "not_started":
        return "queued"
    return status.replace("_", " ")


def phases_text(view: IssueView) -> str:
    """Return each phase with its sign, as in `spec ✓ exec ● qa ·`."""
    return " ".join(f"{phase.name} {_sign(view, phase)}" for phase in view.phases)


def brief_phases_text(view: IssueView) -> str:
    """Return each phase's sign, and the name of only the current one, as in `✓ exec ● ·`."""
    current = _current_phase(view)
    text = ""
    for phase in view.phases:
        if phase is current:
            text += f" {phase.name[:16]} {_sign(view, phase)} "
        else:
            text += _sign(view, phase)
    return text.strip()


def _current_phase(view: IssueView) -> PhaseView | None:
    for status in ("in_progress", "failed", "pending"):
        for phase in view.phases:
            if phase.status == status:
                return phase
    return None


def _sign(view: IssueView, phase: PhaseView) -> str:
    if view.wait and phase.status == "in_progress":
        return WAIT_SIGN
    return PHASE_SIGNS[phase.status]


def next_action(view: IssueView) -> str:
    """Return what the issue is doing, or what the user should do about it."""
    if view.wait and view.wait.until:
        return f"{view.next}, resumes {format_time(view.wait.until)}"
    return view.next


def cost_text(view: IssueView) -> str:
    return dollars(view.cost_usd, view.unknown_cost_attempts)


def cost_if_started(view: IssueView) -> str:
    if view.started or view.cost_usd:
        return cost_text(view)
    return ""
