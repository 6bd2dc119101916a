"""News of issues: one of ours that was closed or lost its label, and one that others wait for."""

from collections.abc import Sequence
from functools import cache, partial

from sequantd.admission.refresh import pull_of
from sequantd.forge.tracker import IssueSummary
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.polling.list_cache import ListCache
from sequantd.polling.poll import Poll
from sequantd.workflow.stacks import has_landed
from sequantd.workflow.watch import Watch, is_ours


async def withdraw(poll: Poll, watch: Watch, issues: ListCache[IssueRef, IssueSummary]) -> None:
    number = watch.ref
    if watch.withdrawn or watch.closed or not _why_withdrawn(watch, issues.items.get(number)):
        return
    if (now := poll.now_of(watch)) is None or now.closed:
        return
    # Asked again, since a list may lag. And the issue may have been closed by a merge that is not in its list yet.
    if why := _why_withdrawn(watch, await issues.reread(number)):
        pull = await pull_of(poll.forge, now)
        merge = pull.closed if pull and pull.closed and pull.closed.merged and is_ours(now, pull.closed) else None
        poll.append(watch, merge or ev.IssueWithdrawn(why))


def _why_withdrawn(watch: Watch, issue: IssueSummary | None) -> str | None:
    if issue and issue.state != "open":
        return "the issue was closed"
    return (
        f"the label {watch.label} was removed" if issue and watch.label and not issue.has_label(watch.label) else None
    )


async def release_dependents(
    poll: Poll, ref: IssueRef, dependents: Sequence[Watch], issues: ListCache[IssueRef, IssueSummary]
) -> None:
    number = ref
    if (known := issues.items.get(number)) is None:
        poll.fault(f"{dependents[0].ref} waits for {ref}, which GitHub does not show")
    if known and known.state != "open" and (issue := await issues.reread(number)) and issue.state != "open":
        for watch in dependents:
            poll.append(watch, ev.DependencyClosed(ref, issue.state == "completed"))


def follow_merges(log: Log) -> None:
    """Tells those that wait for an issue of ours that it was merged, and those built on it once they stand still."""
    watches = log.watches()
    wanted = {ref for watch in watches for ref in (*watch.depends_on, *([watch.parent.ref] if watch.parent else []))}
    statuses, landed = log.statuses(wanted), cache(partial(has_landed, log.state))
    news: dict[IssueRef, list[ev.Event]] = {}
    for watch in watches:
        done = (ref for ref in watch.depends_on if statuses.get(ref) == "merged" and landed(ref, watch.base))
        news[watch.ref] = [ev.DependencyClosed(ref, completed=True) for ref in done]
        link = None if watch.busy or watch.closed else watch.parent
        if link and statuses.get(link.ref) == "abandoned" and watch.bases and watch.ended and not watch.withdrawn:
            news[watch.ref].append(
                ev.IssueWithdrawn(f"it holds the commits of {link.ref.short_name}, which was abandoned")
            )
        while link and log.statuses([link.ref]).get(link.ref) == "merged" and (state := log.state(link.ref)):
            news[watch.ref].append(ev.PredecessorMerged(link.ref, link := state.merged_into))
    log.append_all(news)
