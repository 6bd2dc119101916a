"""What a poll needs to know of an issue. It is stored as a projection, so a poll folds no stream without news."""

from datetime import datetime

from msgspec import field

from sequantd.model.events import PrClosed
from sequantd.model.issue import Target
from sequantd.model.options import Reaction
from sequantd.model.refs import IssueRef, PullNumber
from sequantd.model.relations import StackParent
from sequantd.model.results import CiOutcome
from sequantd.model.value import Value
from sequantd.workflow import reactions, visibility
from sequantd.workflow.delayed_comments import delayed_comments
from sequantd.workflow.state import State


class WatchedPull(Value):
    """What the log says of the issue's pull request."""

    number: PullNumber | None
    orphaned: PullNumber | None  # an earlier pull request, which is no longer the issue's
    stacked_on: StackParent | None  # the parent, if we pointed the pull request at its branch
    closed: PrClosed | None
    reviews_read_at: datetime | None
    ci: CiOutcome | None  # of the published commit
    ci_digest: str
    ignored_checks: tuple[str, ...] = ()
    awaits_first_review: bool = False


class WatchedBranch(Value):
    """What the log says of the issue's branch, and of what that is built on."""

    published: str | None  # the commit that we last pushed
    last_outside_push: str | None
    parent: StackParent | None
    base: str | None
    requested_base: str | None  # None for the default branch
    known_base_commits: tuple[str, ...]  # the commits of the base or the parent that are not news


class Watch(Value):
    """An issue that the forge may have news of."""

    ref: IssueRef
    run: int
    run_opened_at: datetime | None = field(name="opened")
    ended: datetime | None
    target: Target
    busy: bool  # an actor or a person is at work on it
    withdrawn: bool
    label: str | None  # by which an intake queued it
    depends_on: tuple[IssueRef, ...]  # the issues that must be merged before the run can go on
    enabled_reactions: tuple[Reaction, ...]
    pending_reactions: tuple[Reaction, ...]
    has_delayed_comments: bool
    pull: WatchedPull
    branch: WatchedBranch
    issue_deleted: bool = False  # and a person has had the run go on all the same

    @property
    def dormant(self) -> bool:
        """Whether it is not worth a request of its own. It still gets the news that a poll finds anyway."""
        if self.pull.closed:
            return True
        return self.withdrawn and self.pull.number is None


def watch_of(state: State) -> Watch | None:
    """Return the issue's watch, or None if no news can matter to it."""
    if not _expects_news(state):
        return None
    return Watch(
        ref=state.ref,
        run=state.run.number,
        run_opened_at=state.run.opened,
        ended=state.scheduling.ended,
        target=state.run.target,
        busy=state.needs_actor or state.scheduling.taken,
        withdrawn=bool(state.feedback.withdrawn),
        issue_deleted=state.run.issue.deleted,
        label=state.run.relations.label,
        depends_on=_awaited_merges(state),
        enabled_reactions=reactions.enabled_reactions(state),
        pending_reactions=reactions.pending_reactions(state),
        has_delayed_comments=bool(delayed_comments(state)),
        pull=_watched_pull(state),
        branch=_watched_branch(state),
    )


def _expects_news(state: State) -> bool:
    if state.ref.purpose:
        return False
    if state.run.target.repo is None and state.base.parent is None:
        return False
    if state.status == "merged" or (state.status == "abandoned" and state.implementation.imported):
        return False
    if delayed_comments(state):
        return True
    return bool(state.live or state.publication.pr or state.workspace.path or reactions.enabled_reactions(state))


def _awaited_merges(state: State) -> tuple[IssueRef, ...]:
    if not state.live or state.must_stop:
        return ()
    return tuple(each.ref for each in state.run.relations.dependencies if each.until == "merged")


def _watched_pull(state: State) -> WatchedPull:
    publication = state.publication
    number = None
    if publication.pr:
        number = publication.pr.number
    ci_outcome = None
    ci_digest = ""
    if state.current_ci:
        ci_outcome = state.current_ci.outcome
        ci_digest = state.current_ci.digest
    return WatchedPull(
        number=number,
        orphaned=publication.orphaned,
        stacked_on=publication.stacked_on,
        closed=publication.closed,
        reviews_read_at=state.feedback.reviews_read_at,
        ci=ci_outcome,
        ci_digest=ci_digest,
        ignored_checks=state.run.options.pull_request.ignore_checks,
        awaits_first_review=visibility.awaits_first_review(state),
    )


def _watched_branch(state: State) -> WatchedBranch:
    return WatchedBranch(
        published=state.publication.last_pushed,
        last_outside_push=state.feedback.last_outside_push,
        parent=state.base.parent,
        base=state.base.branch,
        requested_base=state.run.options.base,
        known_base_commits=tuple(commit for commit in (state.tip.base, state.feedback.last_base_move) if commit),
    )
