"""The rule for what it means to an issue that its pull request is open, closed or merged on the forge."""

from datetime import datetime

from sequantd.model import events as ev
from sequantd.model.relations import StackParent
from sequantd.model.value import Value
from sequantd.workflow import stacks
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch


class StackFacts(Value):
    """What else must be known of a pull request that was closed while it targeted its parent's branch."""

    restacks: bool  # the run has that reaction turned on
    parent: State | None
    parent_branch_exists: bool  # taken to be True where it makes no difference


def status_event(
    watch: Watch, closed: ev.PrClosed | None, updated: datetime, stack: StackFacts | None = None
) -> ev.PrClosed | ev.PrOrphaned | ev.PrReopened | None:
    """Return the event to log for a pull request that the forge shows as `closed`, or as open if that is None.

    `updated` is when the pull request last changed. Give `stack` whenever `parent_to_check` returns a parent.
    """
    if closed is None:
        # A list may lag, and still show it as it was before it was closed.
        if watch.pull.closed and updated >= watch.pull.closed.at:
            return ev.PrReopened()
        return None
    if not _is_news(watch, closed):
        return None
    if stack is None or not stack.restacks:
        return closed
    if stacks.is_orphaned(closed, stack.parent, parent_branch_exists=stack.parent_branch_exists):
        return ev.PrOrphaned()
    return closed


def parent_to_check(watch: Watch, closed: ev.PrClosed | None) -> StackParent | None:
    """Return the parent, if the pull request was newly closed while it targeted that parent's branch."""
    parent = watch.pull.stacked_on
    if parent and closed and closed.base == parent.branch and _is_news(watch, closed):
        return parent
    return None


def is_ours(watch: Watch, closed: ev.PrClosed) -> bool:
    """Return whether a closed pull request from the issue's branch is the issue's own.

    If the daemon has opened none, one that a person opened counts, unless it was closed before the run began.
    """
    if watch.pull.number:
        return closed.number == watch.pull.number
    if closed.number == watch.pull.orphaned:
        return False
    return watch.run_opened_at is not None and closed.at > watch.run_opened_at


def _is_news(watch: Watch, closed: ev.PrClosed) -> bool:
    if not is_ours(watch, closed):
        return False
    known = watch.pull.closed
    if known is None:
        return True
    return closed.merged and not known.merged  # it was reopened and merged between two polls
