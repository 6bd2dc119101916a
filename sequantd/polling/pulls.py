"""News of pull requests: merged, closed, reopened or reviewed."""

from sequantd.forge.forge import Pull
from sequantd.model import events as ev
from sequantd.model.refs import PullNumber
from sequantd.polling.list_cache import ListCache
from sequantd.polling.poll import Poll
from sequantd.workflow.watch import Watch, is_news

REMARKS = 50  # in one run. The rest are for the next


async def reconcile(poll: Poll, pulls: ListCache[PullNumber, Pull]) -> None:
    by_source = {f"{pull.head_owner.lower()}:{pull.branch}": pull for _, pull in sorted(pulls.items.items())}
    found = []
    for watch in poll.watches:
        source = f"{(watch.target.head_owner or '').lower()}:{watch.target.branch}"
        if pull := pulls.items.get(watch.pr) if watch.pr else by_source.get(source):
            found.append((watch, pull))
    # In the order that it happened, since one merge decides what the next closing means.
    for watch, pull in sorted(found, key=lambda pair: _when_closed(pair[1])):
        with poll.isolate_errors(f"the pull request of {watch.ref} could not be followed"):
            await _reconcile(poll, watch, pull)


def _when_closed(pull: Pull) -> tuple[float, bool]:
    return (pull.closed.at.timestamp(), not pull.closed.merged) if pull.closed else (0, False)


async def _reconcile(poll: Poll, watch: Watch, pull: Pull) -> None:
    closed, known = pull.closed, watch.closed
    if closed is None:
        if known and pull.updated >= known.at:
            poll.append(watch, ev.PrReopened())
    elif is_news(watch, closed):
        event = ev.PrOrphaned() if await _is_orphaned(poll, watch, closed) else closed
        if (now := poll.now_of(watch)) and (now.pr, now.closed) == (watch.pr, known):
            poll.append(watch, event)


async def _is_orphaned(poll: Poll, watch: Watch, closed: ev.PrClosed) -> bool:
    """GitHub closes a pull request whose base branch is deleted, as by `gh pr merge --delete-branch`.

    And one that is merged into a branch that was itself merged earlier never reaches the base.
    """
    below = watch.below
    if below is None or closed.base != below.branch:
        return False
    own, theirs = poll.runtime.log.state(watch.ref), poll.runtime.log.state(below.ref)
    merge = theirs.publication.closed if theirs and theirs.status == "merged" else None
    follows = bool(own and "restacks" in own.run.options.reactions)
    if not (follows and merge and merge.at <= closed.at):
        return False
    return merge.at < closed.at if closed.merged else not await poll.forge.has_branch(below.branch)


async def read_reviews(poll: Poll, watch: Watch, pull: Pull) -> None:
    if (
        "reviews" in watch.enabled_reactions
        and pull.updated != watch.seen
        and (state := poll.runtime.log.state(watch.ref))
    ):
        remarks = await poll.forge.review_comments(pull.number, {each.id for each in state.feedback.review_comments})
        seen = [ev.PrSeen(pull.updated)] if poll.is_final(pull.updated) and len(remarks) <= REMARKS else []
        poll.append(watch, *([ev.ReviewReceived(tuple(remarks[:REMARKS]))] if remarks else []), *seen)
