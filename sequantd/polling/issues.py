"""News of issues: one of ours was closed, deleted or lost its label, or one that others wait for was closed."""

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


class IssueRotation:
    """Chooses the issues to ask for one by one, since no list shows that an issue was deleted or transferred."""

    def __init__(self) -> None:
        self._last_in_turn = ""  # a ref

    def due(self, poll: Poll) -> list[IssueRef]:
        """Return the issues that are being worked on, and one other. The others take turns."""
        watches = [watch for watch in poll.watches if not (watch.withdrawn or watch.issue_deleted or watch.dormant)]
        at_work = {watch.ref for watch in watches if watch.busy and not watch.ended}
        others = sorted(({watch.ref for watch in watches} | poll.dependents.keys()) - at_work)
        if not others:
            return sorted(at_work)
        next_in_turn = next((ref for ref in others if ref > self._last_in_turn), others[0])
        self._last_in_turn = next_in_turn
        return [*sorted(at_work), next_in_turn]


async def check_issue(poll: Poll, ref: IssueRef, issues: IssueCache) -> None:
    """Ask for the issue itself, and withdraw it if it is ours and is gone. A transferred issue is followed."""
    issue = await issues.reread(ref)
    watch = next((watch for watch in poll.watches if watch.ref == ref), None)
    if watch is None or watch.withdrawn or watch.issue_deleted or (issue and not issue.deleted):
        return
    why = "the issue was deleted"
    if issue is None:
        await poll.tracker.list_issues(None)  # raises if all issues are hidden from the token
        if await issues.reread(ref):
            return
        why += ", or transferred to where the daemon's token cannot see it"
    _withdraw_deleted(poll, watch, why)


def _withdraw_deleted(poll: Poll, watch: Watch, why: str) -> None:
    now = poll.current(watch)
    if now is None or now.withdrawn or now.pull.closed:
        return
    if now.ended and now.pull.number:
        why += f", so reviews and CI get no reaction until `sequantctl retry {watch.ref.shell_argument}`"
    poll.append(watch, ev.IssueWithdrawn(why))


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
    pull = await find_pull(poll.runtime, now)
    if pull and pull.closed and pull.closed.merged and is_ours(now, pull.closed):
        await record_pull(poll.runtime, now, pull)
    else:
        poll.append(watch, ev.IssueWithdrawn(why))


def _why_withdrawn(watch: Watch, issue: IssueSummary | None) -> str | None:
    if issue is None or issue.deleted:  # those are for `check_issue`
        return None
    if issue.state != "open":
        return "the issue was closed"
    if watch.label and not issue.has_label(watch.label) and not issue.transferred:
        return f"the label {watch.label} was removed"
    return None


async def release_dependents(poll: Poll, ref: IssueRef, dependents: Sequence[Watch], issues: IssueCache) -> None:
    """If the issue is closed, log that for each issue that waits for it."""
    listed = issues.items.get(ref)
    if listed is None:
        poll.report(f"{dependents[0].ref} waits for {ref}, which {poll.words.name} does not show")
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
