"""Bringing an issue's state up to date with its pull request before a person's request is acted on."""

from contextlib import suppress

from sequantd.engine.pull_status import current_watch, leave_merged_parents, refresh_pull
from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State


async def catch_up(runtime: Runtime, ref: IssueRef) -> State | None:
    """Log whether a stopped issue's pull request was merged, closed or reopened, and return the issue's state."""
    before = current_watch(runtime, ref)
    if before and before.ended:
        with suppress(HttpError):  # what is wrong with the token is reported by whatever needs it
            await refresh_pull(runtime, ref)
        after = current_watch(runtime, ref)
        if after and after.pull.orphaned != before.pull.orphaned and not after.busy:
            leave_merged_parents(runtime, ref)
    return runtime.log.state(ref)
