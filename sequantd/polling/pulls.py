"""News of pull requests: merged, closed, reopened or reviewed."""

from sequantd.forge.tracker import Pull
from sequantd.polling.mirror import Mirror
from sequantd.polling.poll import Poll
from sequantd.workflow import events as ev
from sequantd.workflow.watch import Watch, is_ours


async def reconcile(poll: Poll, pulls: Mirror[Pull]) -> None:
    by_source = {pull.source: pull for _, pull in sorted(pulls.items.items())}
    found = []
    for watch in poll.watches:
        source = f"{(watch.target.head_owner or '').lower()}:{watch.target.branch}"
        if pull := pulls.items.get(watch.pr) if watch.pr else by_source.get(source):
            found.append((watch, pull))
    # Merges first, since one may be why another was closed.
    for watch, pull in sorted(found, key=lambda pair: not (pair[1].closed and pair[1].closed.merged)):
        with poll.apart(f"the pull request of {watch.ref} could not be followed"):
            await _reconcile(poll, watch, pull)


async def _reconcile(poll: Poll, watch: Watch, pull: Pull) -> None:
    closed, known = pull.closed, watch.closed
    if closed is None:
        if known and pull.updated >= known.at:
            poll.tell(watch, ev.PrReopened())
    elif is_ours(watch, closed) and (known is None or closed.merged > known.merged):
        event = ev.PrOrphaned() if await _is_orphaned(poll, watch, closed) else closed
        if (now := poll.now_of(watch)) and (now.pr, now.closed) == (watch.pr, known):
            poll.tell(watch, event)


async def _is_orphaned(poll: Poll, watch: Watch, closed: ev.PrClosed) -> bool:
    """GitHub closes a pull request whose base branch is deleted, as by `gh pr merge --delete-branch`."""
    below = watch.below
    if closed.merged or below is None or closed.base != below.branch:
        return False
    own, theirs = poll.services.log.state(watch.ref), poll.services.log.state(below.ref)
    merge = theirs.work.care.closed if theirs and theirs.status == "merged" else None
    follows = bool(own and "restacks" in own.run.options.reactions)
    return follows and bool(merge and merge.at <= closed.at) and not await poll.activity.has_branch(below.branch)


async def read_reviews(poll: Poll, watch: Watch, pull: Pull) -> None:
    if "reviews" in watch.heeds and pull.updated != watch.seen and (state := poll.services.log.state(watch.ref)):
        remarks = await poll.activity.remarks(pull.number, {each.id for each in state.work.care.remarks})
        seen = [ev.PrSeen(pull.updated)] if poll.is_final(pull.updated) else []
        poll.tell(watch, *([ev.ReviewReceived(tuple(remarks))] if remarks else []), *seen)
