"""From a commit, through the gate, to the pull request and the comments."""

from typing import Literal

from msgspec import field

from sequantd.model.artifacts import Artifact
from sequantd.model.events.base import CommentKind, Event
from sequantd.model.failures import Failure
from sequantd.model.options import Policy
from sequantd.model.refs import PullNumber
from sequantd.model.reports import Finding, Verdict
from sequantd.model.results import Tip
from sequantd.model.statuses import GateReason
from sequantd.model.value import Identifier


class CommitRequested(Event, tag="commit_requested"):
    """What a writing phase changed is about to be committed."""

    subject: str


class ChangesCommitted(Event, tag="changes_committed"):
    """The branch holds all that the phase changed."""

    tip: Tip
    needs_setup: bool = False


class ArtifactsFound(Event, tag="artifacts_found"):
    """Nothing was committed, since these do not belong in a commit. Each has `kind`, `path`, `files` and `size`."""

    artifacts: tuple[Artifact, ...]


class HookRejected(Event, tag="hook_rejected"):
    """A git hook refused to `commit` the tree `what`, or to `push` the commit `what`."""

    action: Literal["commit", "push"]
    sha: Identifier = field(name="what")
    output: str


class GateOpened(Event, tag="gate_opened"):
    """The ready gate begins, or continues with its iteration and token limits reset."""

    empty: Literal["NO_IMPLEMENTATION", "UNCOMMITTED_ONLY"] | None = None  # the branch has no commits


class GateClosed(Event, tag="gate_closed"):
    """The ready gate's report. `passes` counts its reviews, and `tokens` its input and output."""

    ready: bool
    reason: GateReason
    policy: Policy
    passes: int
    tokens: int
    verdict: Verdict | None
    fixed: tuple[Finding, ...]
    remaining: tuple[Finding, ...]


class UpdateRequested(Event, tag="update_requested"):
    """The branch is about to be brought up to date with its base and with the remote."""


class BranchUpdated(Event, tag="branch_updated"):
    """The branch is up to date. `took_commits`: it gained someone else's, which `qa` has not seen."""

    tip: Tip
    method: Literal["none", "rebase", "merge"]
    needs_setup: bool = False
    shared: bool = False
    took_commits: bool = False
    adopted_tip: Identifier | None = None  # the head of an adopted pull request, which the branch holds


class ConflictFound(Event, tag="conflict_found"):
    """The worktree is in the middle of merging the base's commit `base`, with conflicts in `paths` for `merger`."""

    tip: Tip
    base: Identifier
    paths: tuple[Identifier, ...]
    shared: bool = False
    unmarked: tuple[Identifier, ...] = ()  # those without markers: binary, or deleted on one side


class MergeUndone(Event, tag="merge_undone"):
    """The merge that `merger` did not resolve is gone from the worktree."""


class PushRequested(Event, tag="push_requested"):
    """A commit is about to be pushed."""

    commit: Identifier


class BranchPushed(Event, tag="branch_pushed"):
    """The remote branch is at this commit."""

    commit: Identifier


class PrRequested(Event, tag="pr_requested"):
    """The pull request is about to be opened or updated."""


class PrEvent(Event):
    """What `PrOpened` and `PrUpdated` share."""

    number: PullNumber
    url: Identifier
    labels: tuple[Identifier, ...] = ()  # those that it has been given now
    reviewers: tuple[Identifier, ...] = ()  # those who have been asked now
    refused: tuple[str, ...] = ()  # the labels and reviewers that the forge did not take, with why
    title: str = ""  # ours, which it has unless a person has chosen another


class PrOpened(PrEvent, tag="pr_opened"):
    """The issue has this pull request, newly opened or found by its branch."""


class PrUpdated(PrEvent, tag="pr_updated"):
    """The issue's pull request describes the new commits."""


class CommentRequested(Event, tag="comment_requested"):
    """A comment is about to be posted or edited."""

    kind: CommentKind


class CommentPosted(Event, tag="comment_posted"):
    """The comment is at `url`. `late`: a poll posted it, after an outage. `on_pull`: it is on the pull request."""

    kind: CommentKind
    url: Identifier
    late: bool = False
    on_pull: bool = False


class CommentFailed(Event, tag="comment_failed"):
    """The comment could not be posted. The run continues. `will_retry`: a poll posts it once the forge is back.
    `late`: this was such a try. `on_pull`: it was for the pull request."""

    kind: CommentKind
    error: str
    will_retry: bool = False
    late: bool = False
    on_pull: bool = False


class StepFailed(Event, tag="step_failed"):
    """A step other than an agent's failed."""

    step: Identifier
    error: Failure
