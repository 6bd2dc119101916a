"""The rules for stacks: branches that are built on the branch of another issue, their parent."""

from collections.abc import Callable

from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State

StateOf = Callable[[IssueRef], State | None]  # None for an issue that is not in the log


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
