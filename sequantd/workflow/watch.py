"""What a poll needs to know of an issue, so that it folds no stream unless there is news."""

from datetime import datetime

from msgspec import field

from sequantd.model.events import PrClosed
from sequantd.model.issue import Target
from sequantd.model.options import Reaction
from sequantd.model.refs import IssueRef, PullNumber
from sequantd.model.relations import StackParent
from sequantd.model.results import CiOutcome
from sequantd.model.value import Value
from sequantd.workflow import reactions
from sequantd.workflow.state import State


class Watch(Value, omit_defaults=True):
    ref: IssueRef
    run: int
    opened: datetime | None
    ended: datetime | None
    target: Target
    busy: bool  # an actor or a person is at work on it
    enabled_reactions: tuple[Reaction, ...] = field(name="heeds")
    pending_reactions: tuple[Reaction, ...] = field(name="due")

    withdrawn: bool
    label: str | None
    depends_on: tuple[IssueRef, ...]
    parent: StackParent | None = field(name="link")
    below: StackParent | None

    pr: PullNumber | None
    orphaned: int | None
    closed: PrClosed | None
    untidy: bool
    seen: datetime | None
    published: str | None
    ci: CiOutcome | None  # on that commit
    ci_digest: str
    theirs: str | None
    base: str | None  # as it was asked for
    base_branch: str | None
    bases: tuple[str, ...]  # the commits of its base or predecessor that are no news

    @property
    def dormant(self) -> bool:
        """Not worth a request of its own. It hears only of what others' polls bring in."""
        return bool(self.closed or (self.withdrawn and not self.pr))


def is_ours(watch: Watch, closed: PrClosed) -> bool:
    """Of a pull request from the issue's branch. One that a person opened counts, unless it is from before the run."""
    if watch.pr:
        return closed.number == watch.pr
    return closed.number != watch.orphaned and bool(watch.opened and closed.at > watch.opened)


def is_news(watch: Watch, closed: PrClosed) -> bool:
    return is_ours(watch, closed) and (watch.closed is None or closed.merged > watch.closed.merged)


def watch_of(state: State) -> Watch | None:
    run = state.run
    nothing_there = not (
        state.live or state.publication.pr or state.workspace.path or reactions.enabled_reactions(state)
    )
    resolved = state.status == "merged" or (state.status == "abandoned" and state.implementation.imported)
    if not (run.target.repo or state.base.parent) or ((resolved or nothing_there) and not state.publication.cleanup):
        return None
    ci = state.current_ci
    waiting = state.live and not state.must_stop
    return Watch(
        ref=state.ref,
        run=run.number,
        opened=run.opened,
        ended=state.scheduling.ended,
        target=run.target,
        busy=state.needs_actor or state.scheduling.taken,
        enabled_reactions=reactions.enabled_reactions(state),
        pending_reactions=reactions.pending_reactions(state),
        withdrawn=bool(state.feedback.withdrawn),
        label=run.relations.label,
        depends_on=tuple(edge.ref for edge in run.relations.dependencies if edge.until == "merged" and waiting),
        parent=state.base.parent,
        below=state.publication.stacked_on,
        pr=state.publication.pr.number if state.publication.pr else None,
        orphaned=state.publication.orphaned,
        closed=state.publication.closed,
        base=run.options.base,
        untidy=state.publication.cleanup is not None,
        seen=state.feedback.reviews_read_at,
        published=state.publication.published,
        ci=ci.outcome if ci else None,
        ci_digest=ci.digest if ci else "",
        theirs=state.feedback.last_outside_push,
        base_branch=state.base.branch,
        bases=tuple(filter(None, (state.tip.base, state.feedback.last_base_move))),
    )
