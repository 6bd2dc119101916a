"""Where an issue stands, in words and signs."""

from typing import NamedTuple

from sequantctl.render.console import moment
from sequantd.model.events import LIVE, Status
from sequantd.model.options import CLAUDE
from sequantd.protocol import IssueView, PromptedReply

PHASE_SIGNS = {"pending": "·", "in_progress": "●", "completed": "✓", "failed": "✗", "skipped": "-"}


class Group(NamedTuple):
    name: str
    colour: str | None
    statuses: tuple[Status, ...]
    share: int = 1  # of the rows, where not all fit


# What needs the user comes first.
GROUPS = (
    Group("stopped", "red", ("blocked", "failed"), share=6),
    Group("to verify", "magenta", ("awaiting_verification",), share=2),
    Group("to review", "green", ("ready_for_merge", "waiting_for_human_merge", "planned")),
    Group("working", "cyan", ("in_progress",), share=2),
    Group("waiting", "yellow", ("waiting",)),
    Group("queued", None, ("not_started",)),
    Group("closed", "dim", ("cancelled", "merged", "abandoned")),
)


def group_of(view: IssueView) -> Group:
    return next(group for group in GROUPS if view.status in group.statuses)


def status_words(status: str) -> str:
    return "queued" if status == "not_started" else status.replace("_", " ")


def words(view: IssueView) -> str:
    return status_words(view.status)


def roadmap(view: IssueView, *, brief: bool = False) -> str:
    """A brief one names only the phase that matters most."""
    signs = PHASE_SIGNS | ({"in_progress": "‖"} if view.wait else {})
    if not brief:
        return " ".join(f"{phase.name} {signs[phase.status]}" for phase in view.phases)
    order = ("in_progress", "failed", "pending")
    named = next((phase for status in order for phase in view.phases if phase.status == status), None)
    return "".join(
        f" {phase.name[:16]} {signs[phase.status]} " if phase is named else signs[phase.status] for phase in view.phases
    ).strip()


def next_action(view: IssueView) -> str:
    return f"{view.next}, resumes {moment(view.wait.until)}" if view.wait and view.wait.until else view.next


def cost(view: IssueView) -> str:
    """A `+` says that an attempt ended before it reported its cost."""
    return f"${view.cost_usd:.2f}{'+' if view.unknown_cost_attempts else ''}"


def fate_of_message(reply: PromptedReply) -> str:
    (view,) = reply.prompted.issues
    name = view.ref.short_name
    if reply.prompted.changed:
        return f"{name} goes on with your message."
    if view.status not in LIVE:
        return f"{name} is {words(view)}, so your message is kept for its next run: {view.next}"
    if view.status == "in_progress" and view.phase and view.agent == CLAUDE:
        return f"{name}: sent to {view.phase}, which reads it once its present step is done."
    return f"{name}: kept for the next phase."
