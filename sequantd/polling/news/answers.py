"""The answer reaction's news: a comment on an issue whose run has stopped with a question."""

from collections import Counter
from datetime import datetime

from sequantd.forge.tracker import IssueSummary
from sequantd.model.refs import IssueRef
from sequantd.polling.poll import Poll
from sequantd.workflow.watch import Watch


class AnswerReader:
    """Looks for answers. It reads an issue again only once that has changed."""

    def __init__(self) -> None:
        self._unanswered: dict[IssueRef, tuple[int, datetime]] = {}  # the run, and when the issue was last updated

    async def is_answered(self, poll: Poll, watch: Watch, issue: IssueSummary) -> bool:
        """Return whether the issue has a comment that counts, that is no command, and that the run has not seen.

        It may be older than the question, since a comment made while the run worked can already hold the answer.
        """
        version = (watch.run, issue.updated)
        if "answers" not in watch.enabled_reactions or self._unanswered.get(watch.ref) == version:
            return False
        log = poll.runtime.log
        run = log.known(watch.ref).run
        now = await poll.runtime.hosts.tracker(watch.ref, run.options.trust).read_again(watch.ref, run.issue)
        answers = [comment for comment in now.comments if not comment.is_command]
        present = Counter(log.secrets.mask(comment.body, watch.ref) for comment in answers)
        seen = Counter(comment.body for comment in run.issue.comments)
        if present - seen:
            return True
        if poll.is_final(issue.updated):
            self._unanswered[watch.ref] = version
        return False
