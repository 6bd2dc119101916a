"""The review reaction's news: what reviewers have written on a pull request."""

from sequantd.forge.forge import Pull
from sequantd.model import events as ev
from sequantd.polling.poll import Poll
from sequantd.workflow.watch import Watch

MAX_COMMENTS = 50  # for one run. The rest are left for the next


async def read_reviews(poll: Poll, watch: Watch, pull: Pull) -> None:
    """Log the new review comments, if the pull request has changed since they were last read."""
    is_wanted = "reviews" in watch.enabled_reactions or watch.pull.awaits_first_review
    if not is_wanted or pull.updated == watch.pull.reviews_read_at:
        return
    state = poll.runtime.log.known(watch.ref)
    known = {id for comment in state.feedback.review_comments for id in comment.ids_covered}
    reviews = await poll.runtime.hosts.forge(poll.repo, state.run.options.trust).reviews(pull.number, known)
    comments = reviews.comments
    events: list[ev.Event] = []
    if comments:
        events.append(ev.ReviewReceived(tuple(comments[:MAX_COMMENTS])))
    if poll.is_final(pull.updated) and len(comments) <= MAX_COMMENTS:
        events.append(ev.PrSeen(pull.updated, reviews.reviewed))
    poll.append(watch, *events)


async def drop_resolved_threads(poll: Poll, watch: Watch) -> None:
    """Drop the comments whose threads were resolved while they waited for a run, as a bot's may for days."""
    new = poll.runtime.log.known(watch.ref).feedback.new_comments
    waiting = {comment.thread.id for comment in new if comment.thread}
    if not waiting or watch.pull.number is None:
        return
    resolved = waiting & await poll.forge.resolved_threads(watch.pull.number)
    if resolved:
        poll.append(watch, ev.ThreadsResolved(tuple(sorted(resolved))))
