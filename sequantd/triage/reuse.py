"""Whether an issue's last run of triage still counts, so that nothing is paid for twice."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Literal

from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State

FRESH_FOR = timedelta(days=1)  # a report holds for this long after the base has moved on


def what_to_do(
    last: State | None, new: ev.RunEnqueued, started: datetime, open_issues: Collection[IssueRef], *, refresh: bool
) -> Literal["keep", "resume", "open"]:
    """Say whether to keep the last run, to go on with its session, or to open `new`. The command began at `started`."""
    if last is None:
        return "open"
    run = last.run
    assert run.opened
    is_this_commands = run.opened >= started  # the daemon was restarted, and the client has asked again
    if last.live or (is_this_commands and (run.triage_report or last.error)):
        return "keep"
    if (refresh and not is_this_commands) or not _asks_the_same(last, new, started):
        return "open"
    if run.triage_report:
        target = run.triage_report.merge_target
        if run.triage_report.action == "MERGE" and all(other.issue_number != target for other in open_issues):
            return "open"  # the issue that covered it has been closed
        return "keep"
    if last.attempts.unfinished:
        return "resume"
    return "open"


def _asks_the_same(last: State, new: ev.RunEnqueued, now: datetime) -> bool:
    """The model does not count. Its flag may be meant for the runs that are queued, or may just be left out."""
    run = last.run
    assert run.triage
    assert run.opened
    assert new.triage
    if run.triage.commit != new.triage.commit and now - run.opened > FRESH_FOR:
        return False
    return (
        new.issue.asks_the_same_as(run.issue)
        and new.triage.limits == run.triage.limits
        and new.target.worktree == run.target.worktree
    )
