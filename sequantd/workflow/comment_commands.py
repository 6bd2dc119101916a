"""The rules for commands in comments, beyond those of `command_rules.py`, which hold for them too."""

from sequantd.workflow.command_rules import Refusal
from sequantd.workflow.state import State

NEWER_PLAN = Refusal("the plan that waits for approval is newer than your comment", "Read it, and approve again.")


def check_approval(when_written: State | None, now: State) -> Refusal | None:
    """Refuse an approval unless what waits for it is what was there when the comment was written."""
    point = now.next_approval
    if when_written is None or when_written.next_approval != point:
        is_current = False
    elif point == "plan":
        is_current = when_written.implementation.spec == now.implementation.spec
    else:
        is_current = when_written.tip.head == now.tip.head and not when_written.live
    if is_current:
        return None
    if point == "plan":
        return NEWER_PLAN
    return Refusal("the commit that waits for approval is newer than your comment", "Look at it, and approve again.")


def note_on_request(state: State) -> str:
    """Return what to tell the author of a request that no run will read by itself, or "" if one will."""
    kept = "the work has stopped, so your message is kept for the next run."
    if state.status == "planned":
        return f"{kept} Comment `/sequant run` to continue."
    if state.status in ("failed", "cancelled"):
        return f"{kept} Comment `/sequant retry` to continue."
    return ""
