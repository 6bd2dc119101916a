"""The review reaction's news: what trusted people have written in reviews of a pull request."""

from sequantd.forge.forge import Pull
from sequantd.model import events as ev
from sequantd.polling.poll import Poll
from sequantd.workflow.watch import Watch

MAX_COMMENTS = 50  # for one run. The rest are left for the next


async def read_reviews(poll: Poll, watch: Watch, pull: Pull) -> None:
    """Log the new review comments, if the pull request has changed since they were last read."""
    if "reviews" not in watch.enabled_reactions or pull.updated == watch.pull.reviews_read_at:
        return
    known = {comment.id for comment in poll.runtime.log.known(watch.ref).feedback.review_comments}
    comments = await poll.forge.review_comments(pull.number, known)
    events: list[ev.Event] = []
    if comments:
        events.append(ev.ReviewReceived(tuple(comments[:MAX_COMMENTS])))
    if poll.is_final(pull.updated) and len(comments) <= MAX_COMMENTS:
        events.append(ev.PrSeen(pull.updated))
    poll.append(watch, *events)
