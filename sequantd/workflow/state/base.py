"""What the issue's branch is built on."""

from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.relations import StackParent
from sequantd.model.value import Identifier, Value

if TYPE_CHECKING:
    from sequantd.workflow.state import State


class Base(Value):
    """The base branch and, in a chain, the parent whose branch takes its place."""

    branch: Identifier | None = None
    is_default: bool = False  # nobody chose it: it was the remote's default branch
    old_names: tuple[Identifier, ...] = ()  # which flags and settings may still have
    parent: StackParent | None = None
    left_parent: bool = False  # but is still built on that parent's commits
    dependency_merged: bool = False  # since the branch was cut
    up_to_date: bool = False  # this run has rebased or merged since the last commit
    has_conflicts: bool = False  # a poll has found some, and the base has not been merged since

    @property
    def built_on(self) -> str | None:
        """The name of the parent's branch, or else of the base branch."""
        if self.parent:
            return self.parent.branch
        return self.branch

    def in_new_run(self, event: ev.RunEnqueued) -> Self:
        parent = event.relations.parent
        had_parent = self.left_parent or self.parent is not None
        return replace(self, parent=parent, left_parent=had_parent and parent is None, up_to_date=False)

    def apply(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.WorktreeReady() if event.base_branch == self.branch:
                return replace(self, dependency_merged=False)
            case ev.WorktreeReady():
                is_default = before.run.options.base is None
                return replace(self, branch=event.base_branch, is_default=is_default, dependency_merged=False)
            case ev.BaseRenamed():
                old_names = tuple(name for name in (*self.old_names, event.old) if name != event.new)
                if self.branch == event.old:
                    return replace(self, branch=event.new, old_names=old_names)
                return replace(self, old_names=old_names)
            case ev.DependencyClosed():
                return replace(self, dependency_merged=True)
            case ev.ParentMerged():
                return replace(self, parent=event.parent, left_parent=bool(before.tip.head), up_to_date=False)
            case ev.BaseMoved() if event.conflicts:
                return replace(self, has_conflicts=True)
            case ev.ChangesCommitted() if before.workspace.conflict:
                return replace(self, up_to_date=False, has_conflicts=False)
            case ev.ChangesCommitted():
                return replace(self, up_to_date=False)
            case ev.IssueReleased() if before.live:
                return replace(self, up_to_date=False)
            case ev.BranchUpdated():
                return replace(self, up_to_date=True, left_parent=False, has_conflicts=False)
        return self
