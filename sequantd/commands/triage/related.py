"""Reads the open and the recently closed issues that an agent is shown beside the one that it triages."""

from collections.abc import Sequence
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
    found = (*await tracker.open_issues(MAX_OPEN), *closed)
    return {each.ref: each for each in found if not each.is_confidential}


async def read_related(
    triage: Triage, asked: Sequence[IssueFacts], triaged: Sequence[IssueFacts], others: dict[IssueRef, IssueSummary]
) -> dict[IssueRef, tuple[RelatedIssue, ...]]:
    """Return the related issues of each that an agent is asked about. `triaged` are all that the user has chosen.

    A stranger's issue that the user has not named is shown only beside another such issue, whose agent has no secrets.
    """
    known = {
        facts.ref: RelatedIssue(facts.ref, "open", facts.issue.title, clip(facts.issue.body, BODY_CHARACTERS))
        for facts in triaged
        if not (facts.ref.is_task or facts.is_confidential)
    }
    unvetted = {facts.ref for facts in triaged if facts.is_unvetted}
    titles = Titles({each.ref: each.title for each in others.values()} | {ref: known[ref].title for ref in known})
    similar = {facts.ref: titles.similar_to(facts.ref, facts.issue) for facts in asked}

    async def read(ref: IssueRef) -> None:
        tracker = triage.tracker(ref)
        if await tracker.outsider_can_edit(ref):
            return
        summary = others[ref]
        body = ""
        if summary.state == "open":
            try:
                body = clip((await tracker.read_issue(ref)).body, BODY_CHARACTERS)
            except UserError:
                return  # it was closed or moved just now
        known[ref] = RelatedIssue(ref, summary.state, one_line(without_invisible(summary.title)), body)

    await read_each(sorted({ref for refs in similar.values() for ref in refs} - known.keys()), read)
    return {
        ref: tuple(known[other] for other in refs if other in known and (ref in unvetted or other not in unvetted))
        for ref, refs in similar.items()
    }
