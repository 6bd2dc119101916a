"""What a poll needs to know of an issue, so that it folds no stream unless there is news."""

from datetime import datetime

from msgspec import field

from sequantd.model.events import PrClosed
from sequantd.model.issue import Target
from sequantd.model.options import Reaction
from sequantd.model.relations import StackParent
from sequantd.model.results import CiOutcome
from sequantd.model.value import Value
from sequantd.workflow import reactions
from sequantd.workflow.state import State


class Watch(Value, omit_defaults=True):
    ref: str
    run: int
    opened: datetime | None
    ended: datetime | None
    target: Target
    busy: bool  # an actor or a person is at work on it
    enabled_reactions: tuple[Reaction, ...] = field(name="heeds")
    pending_reactions: tuple[Reaction, ...] = field(name="due")

    withdrawn: bool
    label: str | None
    depends_on: tuple[str, ...]
    parent: StackParent | None = field(name="link")
    below: StackParent | None

    pr: int | None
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
    run, work, care = state.run, state.work, state.work.care
    nothing_there = not (state.live or work.pr or work.worktree or reactions.enabled_reactions(state))
    resolved = state.status == "merged" or (state.status == "abandoned" and work.imported)
    if not (run.target.repo or work.parent) or ((resolved or nothing_there) and not care.tidying):
        return None
    ci = care.current_ci
    waiting = state.live and not state.called_off
    return Watch(
        ref=state.ref,
        run=run.number,
        opened=run.opened,
        ended=run.ended,
        target=run.target,
        busy=state.needs_actor or work.taken,
        enabled_reactions=reactions.enabled_reactions(state),
        pending_reactions=reactions.pending_reactions(state),
        withdrawn=bool(care.withdrawn),
        label=run.relations.label,
        depends_on=tuple(edge.ref for edge in run.relations.dependencies if edge.until == "merged" and waiting),
        parent=work.parent,
        below=care.below,
        pr=work.pr.number if work.pr else None,
        orphaned=care.orphaned,
        closed=care.closed,
        base=run.options.base,
        untidy=care.tidying is not None,
        seen=care.seen,
        published=care.published,
        ci=ci.outcome if ci else None,
        ci_digest=ci.digest if ci else "",
        theirs=care.theirs,
        base_branch=work.base_branch,
        bases=tuple(filter(None, (work.tip.base, care.base))),
    )
