"""Asking the forge for other people's pull requests that close an issue."""

from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError, Outage, StepError
from sequantd.model import events as ev
from sequantd.model.duplicates import Duplicate
from sequantd.model.issue import Target
from sequantd.model.refs import IssueRef, PullNumber
from sequantd.text import one_line
from sequantd.workflow.state import State


async def search(
    runtime: Runtime, ref: IssueRef, target: Target, before_pushing: str | None = None
) -> ev.DuplicatesSearched:
    """Return what the forge has, or why it refused. An outage or a missing token is raised, as by any request."""
    assert target.repo
    try:
        proposals = await runtime.hosts.forge(target.repo).closing_pulls(ref)
    except HttpError as error:
        return ev.DuplicatesSearched(before_pushing=before_pushing, error=one_line(str(error)))
    own = _own_pulls(runtime.log.state(ref))
    found = [
        Duplicate(each.pull.number, each.url, one_line(each.author), each.is_merged)
        for each in proposals
        if each.pull.number not in own and not each.pull.is_from(target)
    ]
    return ev.DuplicatesSearched(tuple(found), before_pushing)


async def search_for_a_note(
    runtime: Runtime, ref: IssueRef, target: Target, before_pushing: str | None = None
) -> ev.DuplicatesSearched:
    """Do as `search` does, but return any failure as the error. A note is not worth holding up the work for."""
    try:
        return await search(runtime, ref, target, before_pushing)
    except (Outage, StepError) as error:
        return ev.DuplicatesSearched(before_pushing=before_pushing, error=one_line(str(error)))


def _own_pulls(state: State | None) -> list[PullNumber]:
    """Return the issue's pull requests that the log names. Their branch may have had another name or owner."""
    if state is None:
        return []
    numbers = []
    if state.publication.pr:
        numbers.append(state.publication.pr.number)
    if state.publication.orphaned:
        numbers.append(state.publication.orphaned)
    return numbers
