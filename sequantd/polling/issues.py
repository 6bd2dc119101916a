"""News of issues: one of ours was closed or lost its label, or one that others wait for was closed or merged."""

from collections.abc import Container, Sequence
from functools import cache

from sequantd.engine.pull_status import find_pull, record_pull
from sequantd.forge.tracker import IssueSummary
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.polling.list_cache import IssueCache
from sequantd.polling.poll import Poll
from sequantd.workflow import stacks
from sequantd.workflow.pull_status import is_ours
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch


async def withdraw_if_unwanted(poll: Poll, watch: Watch, issues: IssueCache) -> None:
    """Withdraw an issue that was closed, or that has lost the label that queued it."""
    if watch.withdrawn or watch.pull.closed or not _why_withdrawn(watch, issues.items.get(watch.ref)):
        return
    now = poll.current(watch)
    if now is None or now.pull.closed:
        return
    why = _why_withdrawn(watch, await issues.reread(watch.ref))  # a list may lag
    if why is None:
        return
    # The issue may have been closed by a merge that the list of pull requests does not show yet.
    pull = await find_pull(poll.forge, now)
    if pull and pull.closed and pull.closed.merged and is_ours(now, pull.closed):
        await record_pull(poll.runtime, now, pull)
    else:
        poll.append(watch, ev.IssueWithdrawn(why))


def _why_withdrawn(watch: Watch, issue: IssueSummary | None) -> str | None:
    if issue is None:
        return None
    if issue.state != "open":
        return "the issue was closed"
    if watch.label and not issue.has_label(watch.label):
        return f"the label {watch.label} was removed"
    return None


async def release_dependents(poll: Poll, ref: IssueRef, dependents: Sequence[Watch], issues: IssueCache) -> None:
    """If the issue is closed, log that for each issue that waits for it."""
    listed = issues.items.get(ref)
    if listed is None:
        poll.report(f"{dependents[0].ref} waits for {ref}, which GitHub does not show")
        return
    if listed.state == "open":
        return
    issue = await issues.reread(ref)  # a list may lag
    if issue is None or issue.state == "open":
        return
    for watch in dependents:
        poll.append(watch, ev.DependencyClosed(ref, completed=issue.state == "completed"))


def follow_merges(log: Log, unfollowed: Container[IssueRef]) -> None:
    """Pass on each merge in the log to the issues that wait for it or are built on it.

    The `unfollowed` issues keep their parents until a poll has read their own pull requests.
    """

    @cache
    def state_if_closed(ref: IssueRef) -> State | None:
        # The status comes from a projection, so a poll without news folds no stream.
        if log.statuses([ref]).get(ref) in ("merged", "abandoned"):
            return log.state(ref)
        return None

    events = {}
    for watch in log.watches():
        events[watch.ref] = stacks.follow_merges(state_if_closed, watch, pull_followed=watch.ref not in unfollowed)
    log.append_all(events)
