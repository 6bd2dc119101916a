"""Telling whether an issue's text is older than the label or the comment that asks for it to be worked on.

The tracker does not say when a text was edited, only when anything at all last changed. So this remembers when each
text was first seen. If that is lost, a text only seems newer than it is.
"""

from datetime import datetime, timedelta

from sequantd.forge.tracker import IssueSummary
from sequantd.model.refs import IssueRef

SAME_CHANGE = timedelta(seconds=1)  # a label or a comment and the update that it causes may be stamped this far apart


class TextHistory:
    """The issues of one repository, each as it was when first seen with its present text."""

    def __init__(self) -> None:
        self._first_seen: dict[IssueRef, IssueSummary] = {}

    def note(self, issue: IssueSummary) -> None:
        known = self._first_seen.get(issue.ref)
        if known is None or known.digest != issue.digest:
            self._first_seen[issue.ref] = issue

    def is_older_than(self, issue: IssueSummary, time: datetime) -> bool:
        """Return whether the issue is sure to have had its present text at that time."""
        self.note(issue)
        return self._first_seen[issue.ref].updated <= time + SAME_CHANGE
