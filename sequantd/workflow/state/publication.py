"""The remote branch and the pull request, from the first push to the clean-up after the merge."""

from typing import TYPE_CHECKING, Literal, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.refs import PullNumber
from sequantd.model.relations import StackParent
from sequantd.model.results import PullRequest
from sequantd.model.value import Identifier, Value

if TYPE_CHECKING:
    from sequantd.workflow.state import State


class Publication(Value):
    """What has been pushed and proposed, and what has become of it."""

    our_pushes: tuple[str, ...] = ()  # the last push, and any since whose result is unknown
    shared: bool = False  # the remote branch holds commits that we did not push
    last_pushed: str | None = None  # for this pull request, by any run, or by the author of an adopted one
    pushed_this_run: str | None = None
    described_this_run: str | None = None  # the commit that the pull request's text was written for

    pr: PullRequest | None = None
    target: Identifier | None = None  # the branch that we last pointed it at
    stacked_on: StackParent | None = None  # the parent, if `target` is the parent's branch
    orphaned: PullNumber | None = None  # an earlier pull request, which is no longer the issue's
    closed: ev.PrClosed | None = None
    edited_by_person: bool = False  # the branch has commits that are neither an agent's nor the daemon's

    cleanup: Literal["due", "begun"] | None = None  # of the worktree and the branch, once it is closed
    kept_because: str = ""  # why clean-up left the worktree
    closed_while_taken: bool = False  # a person had the worktree, so there was no clean-up

    def in_new_run(self, event: ev.RunEnqueued) -> "Publication":
        after = replace(self, pushed_this_run=None, described_this_run=None)
        if self.closed:
            after = Publication(our_pushes=self.our_pushes, shared=self.shared)
        if event.target.adopted:
            after = replace(after, pr=event.target.adopted.pr, shared=True)
        return after

    def apply(self, event: ev.Event, before: "State") -> Self:
        after = self._apply_publishing(event, before)._apply_closing(event, before)
        return after._apply_edits(event, before)

    def _apply_edits(self, event: ev.Event, before: "State") -> Self:
        pending = before.implementation.pending
        match event:
            case ev.WorktreeReady() if event.by_hand or event.shared:
                return replace(self, edited_by_person=True)
            case ev.ChangesCommitted() if pending and pending.by_hand and event.tip.head != pending.since:
                return replace(self, edited_by_person=True)
            case ev.PushNoticed() | ev.BranchUpdated(took_commits=True):
                return replace(self, edited_by_person=True)
            case ev.PrClosed() if event.head not in self.our_pushes:
                return replace(self, edited_by_person=True)
            case ev.WorktreeRemoved(with_branch=True) if not self.closed:
                return replace(self, edited_by_person=False)  # the work starts over
        return self

    def _apply_publishing(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.WorkImported():
                return replace(self, pr=event.pr)
            case ev.WorktreeReady() | ev.BranchUpdated() if event.adopted_tip:
                # If its author rewrites the branch, only the commits after this one are ours to carry over.
                return replace(self, last_pushed=event.adopted_tip)
            case ev.WorktreeReady() | ev.ConflictFound() | ev.BranchUpdated():
                return replace(self, shared=event.shared)
            case ev.ChangesCommitted() if before.implementation.has_new_description:
                return replace(self, described_this_run=None)
            case ev.PushRequested():
                return replace(self, our_pushes=(*self.our_pushes, event.commit))
            case ev.BranchPushed():
                return replace(self, our_pushes=(event.commit,), pushed_this_run=event.commit, last_pushed=event.commit)
            case ev.PrEvent():
                after = replace(self, pr=PullRequest(event.number, event.url), described_this_run=before.tip.head)
                parent = before.base.parent
                if parent and parent.stacked:
                    return replace(after, stacked_on=parent, target=parent.branch)
                return replace(after, stacked_on=None, target=before.base.branch)
            case ev.BaseRenamed() if self.target == event.old:
                return replace(self, target=event.new)  # the forge has pointed the pull request there
            case ev.ParentMerged():
                return replace(self, described_this_run=None)
            case ev.IssueReleased() if before.live:
                return replace(self, pushed_this_run=None)
        return self

    def _apply_closing(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.PrClosed():
                after = replace(self, pr=PullRequest(event.number, event.url), closed=event)
                if before.scheduling.taken:
                    return replace(after, closed_while_taken=True, kept_because="")
                return replace(after, cleanup=self.cleanup or "due")
            case ev.PrOrphaned():
                orphaned = self.orphaned
                if self.pr:
                    orphaned = self.pr.number
                return replace(self, pr=None, described_this_run=None, stacked_on=None, orphaned=orphaned)
            case ev.PrReopened():
                return replace(self, closed=None, cleanup=None, kept_because="", closed_while_taken=False)
            case ev.CleanupStarted():
                return replace(self, cleanup="begun")
            case ev.WorktreeKept():
                return replace(self, cleanup=None, kept_because=event.why, closed_while_taken=False)
            case ev.WorktreeRemoved(with_branch=True):
                return replace(self, cleanup=None, kept_because="", closed_while_taken=False)
        return self
