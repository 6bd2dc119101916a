"""What has happened on the forge, and the clean-up that follows."""

from datetime import datetime
from typing import Literal

from msgspec import field

from sequantd.model.events.base import Event
from sequantd.model.refs import IssueRef, PullNumber
from sequantd.model.relations import StackParent
from sequantd.model.results import CiJob, CiOutcome
from sequantd.model.review_comments import ReviewComment
from sequantd.model.status_labels import StatusLabel
from sequantd.model.value import Identifier


class DependencyClosed(Event, tag="dependency_closed"):
    """The issue `ref` was merged or closed. Unless it was `completed`, the run cannot start."""

    ref: IssueRef
    completed: bool


class ParentMerged(Event, tag="predecessor_merged"):
    """The chain's parent `ref` was merged. The branch belongs on `link` from now on, or else on the base."""

    ref: IssueRef
    parent: StackParent | None = field(default=None, name="link")


class IssueWithdrawn(Event, tag="issue_withdrawn"):
    """The issue was closed, or lost its label or its predecessor. Its run stops, and no reaction opens another."""

    why: str


class PrSeen(Event, tag="pr_seen"):
    """The pull request's reviews have been read, as they were when it was last `updated`.
    `reviewed`: a trusted person has submitted one.  It is false in older events."""

    updated: datetime
    reviewed: bool | None = None


class ThreadsResolved(Event, tag="threads_resolved"):
    """These threads were resolved before a run was opened for their comments, which are dropped."""

    threads: tuple[Identifier, ...]


class ReviewReceived(Event, tag="review_received"):
    """Reviewers have made these comments, each with `author`, `body`, `path`, `line` and `thread`."""

    comments: tuple[ReviewComment, ...] = field(name="remarks")


class CiReported(Event, tag="ci_reported"):
    """How CI stands on the published commit. `jobs` are those that have finished and not passed.
    `partial`: the token may not read other apps' checks."""

    commit: Identifier
    outcome: CiOutcome
    jobs: tuple[CiJob, ...] = ()
    digest: Identifier = ""  # of all jobs and how each had ended
    partial: bool = False


class PushNoticed(Event, tag="push_noticed"):
    """Someone else has pushed this commit to the branch."""

    commit: Identifier


class BaseMoved(Event, tag="base_moved"):
    """What the branch is built on is now at `commit`, and either has `conflicts` with it or is its predecessor."""

    commit: Identifier
    conflicts: tuple[str, ...] = ()


class BaseRenamed(Event, tag="base_renamed"):
    """The base branch `old` is gone from the remote, and `new` has taken its place."""

    old: Identifier
    new: Identifier


class PrClosed(Event, tag="pr_closed"):
    """The pull request was closed, or `merged` into `base`, with `head` as its last commit."""

    number: PullNumber
    url: Identifier
    merged: bool
    head: Identifier
    base: Identifier
    at: datetime

    @property
    def outcome(self) -> Literal["merged", "abandoned"]:
        """The status that it gives the issue."""
        if self.merged:
            return "merged"
        return "abandoned"


class PrReopened(Event, tag="pr_reopened"):
    """The pull request that was closed is open again."""


class PrOrphaned(Event, tag="pr_orphaned"):
    """Its predecessor was merged, and then the forge closed it or it went into that dead branch. It needs a new one."""


class StatusLabelSet(Event, tag="status_label_set"):
    """The issue has this status label, or none, unless `error` says why the forge did not take that."""

    label: StatusLabel | None
    error: str = ""


class CleanupStarted(Event, tag="tidying_started"):
    """The closed pull request holds all of the work, so the worktree and the branch are about to be removed."""


class WorktreeKept(Event, tag="worktree_kept"):
    """The pull request is closed, but the worktree and the branch stay."""

    why: str
