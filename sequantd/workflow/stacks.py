"""The rules for stacks: branches that are built on the branch of another issue, their parent."""

from collections.abc import Callable

from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.model.relations import StackParent
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch

# Looks up another issue. These rules read only merged and abandoned issues, so it may return None for any other.
StateOf = Callable[[IssueRef], State | None]


def has_landed(state_of: StateOf, ref: IssueRef, base: str | None) -> bool:
    """Return whether the issue's work has reached `base`, where None stands for the default branch.

    It has if it was merged there, or into its parent's branch before that in turn landed.
    """
    child_merge = None
    state = state_of(ref)
    while state and state.status == "merged":
        merge = state.publication.closed
        if merge is None:  # imported as merged, so where to is unknown
            return True
        if child_merge and merge.at < child_merge.at:
            return False
        if state.merged_into is None:
            both_default = base is None and state.run.flags.base is None
            return both_default or base == merge.base
        child_merge = merge
        state = state_of(state.merged_into.ref)
    return False


def is_orphaned(closed: ev.PrClosed, parent: State | None, *, parent_branch_exists: bool) -> bool:
    """Return whether a pull request against the parent's branch was lost because the parent was merged.

    That happens in two ways. The forge closes a pull request whose base branch is deleted, as by
    `gh pr merge --delete-branch`. And one that is merged into a branch that was merged earlier never reaches the base.
    """
    if may_be_closed_by_forge(closed, parent):
        return not parent_branch_exists
    parent_merge = _merge_of(parent)
    return closed.merged and parent_merge is not None and parent_merge.at < closed.at


def may_be_closed_by_forge(closed: ev.PrClosed, parent: State | None) -> bool:
    """Return whether a pull request was closed unmerged once its parent was merged.

    Only then does `is_orphaned` depend on whether the parent's branch exists.
    """
    parent_merge = _merge_of(parent)
    return not closed.merged and parent_merge is not None and parent_merge.at <= closed.at


def parent_merges(state_of: StateOf, parent: StackParent | None) -> list[ev.ParentMerged]:
    """Return the events that move a branch off its merged parent, and off each merged issue below that."""
    events = []
    while parent:
        state = state_of(parent.ref)
        if state is None or state.status != "merged":
            break
        events.append(ev.ParentMerged(parent.ref, state.merged_into))
        parent = state.merged_into
    return events


def follow_merges(state_of: StateOf, watch: Watch, *, pull_followed: bool = True) -> list[ev.Event]:
    """Return what an issue has still to learn of the merges of its dependencies, and of its parent's fate.

    The parent's fate must wait unless `pull_followed`, since the issue may have been merged into that parent.
    """
    events: list[ev.Event] = []
    for ref in watch.depends_on:
        if has_landed(state_of, ref, watch.branch.requested_base):
            events.append(ev.DependencyClosed(ref, completed=True))

    if not pull_followed:
        return events

    parent = watch.branch.parent
    # The parent must not change under an actor or a person who is working on the branch.
    if parent is None or watch.busy or watch.pull.closed:
        return events
    parent_state = state_of(parent.ref)
    holds_its_commits = bool(watch.branch.known_base_commits)
    if parent_state and parent_state.status == "abandoned" and holds_its_commits:
        if watch.ended and not watch.withdrawn:
            events.append(ev.IssueWithdrawn(f"it holds the commits of {parent.ref.short_name}, which was abandoned"))
        return events
    return [*events, *parent_merges(state_of, parent)]


def _merge_of(state: State | None) -> ev.PrClosed | None:
    if state is None or state.status != "merged":
        return None
    return state.publication.closed
