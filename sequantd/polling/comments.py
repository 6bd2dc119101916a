"""Posting the comments that met an outage, now that the forge answers again."""

from sequantd.engine.context import Context
from sequantd.engine.steps.comments import post_comment
from sequantd.model.delay import Delay
from sequantd.model.refs import IssueRef
from sequantd.polling.poll import Poll
from sequantd.workflow.delayed_comments import delayed_comments
from sequantd.workflow.watch import Watch


class CommentPoster:
    """Posts the delayed comments of one repository's issues, and backs off from those that still fail."""

    def __init__(self) -> None:
        self._backoffs: dict[IssueRef, Delay] = {}

    async def post(self, poll: Poll, watch: Watch) -> None:
        runtime = poll.runtime
        backoff = self._backoffs.get(watch.ref)
        if backoff and not backoff.is_over(poll.began):
            return
        lock = runtime.lock(watch.ref)
        if lock.locked():
            return

        # With the lock, no actor of a new run can post the same comment meanwhile.
        async with lock:
            state = runtime.log.known(watch.ref)
            for comment in delayed_comments(state):
                await post_comment(Context(runtime, state), comment, late=True)

        self._backoffs.pop(watch.ref, None)
        comments = runtime.log.known(watch.ref).comments
        if comments.delayed:
            timing = runtime.timing()
            self._backoffs[watch.ref] = Delay(poll.began, timing.backoff(comments.late_failures))
