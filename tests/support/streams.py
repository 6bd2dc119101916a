"""Streams of events, made up for the pure workflow."""

from datetime import UTC, datetime

from sequantd.model import events as ev
from sequantd.model.issue import Criterion, Issue, Target
from sequantd.model.options import Flags, Options
from sequantd.model.refs import IssueRef, Repo
from sequantd.workflow.fold import apply

NOW = datetime(2026, 1, 5, 9, 30, tzinfo=UTC)
REF = IssueRef("acme/widgets#1")
ISSUE = Issue("Add a feature", "Please.", (Criterion("AC-1", "It works"), Criterion("AC-2", "It is fast")))
TARGET = Target(
    "/widgets", "/widgets/.git", "feature/1", "origin", "origin", Repo("github.com", "acme", "widgets"), "acme"
)


def enqueued(cause="enqueue", issue=ISSUE, **options):
    return ev.RunEnqueued(cause, issue, TARGET, Flags(), Options(**options))


def after(*events, state=None):
    for event in events:
        state = apply(state, ev.Record(1, NOW, REF, event))
    return state
