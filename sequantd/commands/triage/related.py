"""Reads the open and the recently closed issues that an agent is shown beside the one that it triages."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from sequantd.commands.triage.session import Triage, read_each
from sequantd.errors import UserError
from sequantd.forge.tracker import IssueSummary
from sequantd.markdown.sanitize import without_invisible
from sequantd.model.refs import IssueRef
from sequantd.model.triage import RelatedIssue
from sequantd.text import clip, one_line
from sequantd.triage.facts import IssueFacts
from sequantd.triage.similar import Titles

MAX_OPEN = 300
RECENTLY = timedelta(days=30)
BODY_CHARACTERS = 600


async def other_issues(triage: Triage) -> dict[IssueRef, IssueSummary]:
    """Return the newest open issues, and the closed ones among those that were last updated."""
    if triage.repo is None:
        return {}
    tracker = triage.runtime.hosts.tracker_of(triage.repo)
    since = triage.started - RECENTLY
    updated, _ = await tracker.list_issues(None, since)
    closed = [each for each in updated if each.state != "open" and each.updated >= since and not each.is_pull]
    return {each.ref: each for each in (*await tracker.open_issues(MAX_OPEN), *closed)}


async def read_related(
    triage: Triage, asked: Sequence[IssueFacts], triaged: Sequence[IssueFacts], others: dict[IssueRef, IssueSummary]
) -> dict[IssueRef, tuple[RelatedIssue, ...]]:
    """Return the related issues of each that an agent is asked about. `triaged` are all that the user has chosen."""
    known = {
        facts.ref: RelatedIssue(facts.ref, "open", facts.issue.title, clip(facts.issue.body, BODY_CHARACTERS))
        for facts in triaged
        if not facts.ref.is_task
    }
    titles = Titles(
        {ref: each.title for ref, each in others.items()} | {ref: each.title for ref, each in known.items()}
    )
    similar = {facts.ref: titles.similar_to(facts.ref, facts.issue) for facts in asked}

    async def read(ref: IssueRef) -> None:
        tracker = triage.tracker(ref)
        if await tracker.outsider_can_edit(ref):
            return  # a stranger's text reaches an agent only in an issue that the user has chosen
        summary = others[ref]
        body = ""
        if summary.state == "open":
            with suppress(UserError):  # it was closed just now
                body = clip((await tracker.read_issue(ref)).body, BODY_CHARACTERS)
        known[ref] = RelatedIssue(ref, summary.state, one_line(without_invisible(summary.title)), body)

    await read_each(sorted({ref for refs in similar.values() for ref in refs} - known.keys()), read)
    return {ref: tuple(known[other] for other in refs if other in known) for ref, refs in similar.items()}
