"""Keeping an outsider's edit of their issue out of a run that nobody has asked to have it."""

from msgspec.structs import replace

from sequantd.engine.runtime import Runtime
from sequantd.markdown.sanitize import visible
from sequantd.model.events import Cause
from sequantd.model.issue import Issue
from sequantd.workflow.state import State


async def trusted_text(runtime: Runtime, state: State, now: Issue, cause: Cause, notes: list[str]) -> Issue:
    """Whoever enqueues an issue by hand, or retries one that they did, asks for its text as it is."""
    before, repo = state.run.issue, state.run.target.repo
    by_hand = (
        cause == "enqueue" or state.implementation.imported or (cause == "retry" and not state.feedback.from_intake)
    )
    text = [runtime.log.secrets.mask(each, state.ref) for each in (now.title, now.body)]
    if by_hand or repo is None or text in ([before.title, before.body], [before.title, visible(before.body)]):
        return now
    if not await runtime.tracker(repo).activity.outsider_can_edit(state.ref.number or 0):
        return now
    name = state.ref.short_name
    notes.append(f"{name} was edited, and its author has no write access; `enqueue --force` takes the new text")
    return replace(before, labels=now.labels, comments=now.comments, blocked_by=now.blocked_by)
