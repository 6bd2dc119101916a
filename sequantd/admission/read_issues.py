"""Reading the issues of a request, several at once, since each takes a few trips to GitHub."""

from collections.abc import Mapping
from pathlib import Path

import trio

from sequantd.admission.pending_runs import PendingRuns
from sequantd.engine.runtime import Runtime
from sequantd.errors import IssueClosedError, Outage, StepError, UserError
from sequantd.forge.taskfile import read_task
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef, Repo

AT_ONCE = 10


async def read(runtime: Runtime, batch: PendingRuns, ref: IssueRef, repo: Repo | None) -> Issue:
    if isinstance(ahead := batch.read_ahead.pop(ref, None), Exception):
        raise ahead
    if repo and (number := ref.number):
        return ahead or await runtime.tracker(repo).read_issue(number, batch.digest)
    return read_task(Path(ref.path or ""))


async def read_ahead(runtime: Runtime, batch: PendingRuns, repos: Mapping[IssueRef, Repo | None]) -> None:
    """A fault is kept for `read` to raise, so the first that is reported is the first in the user's order."""
    left = iter(repos.items())

    async def reader() -> None:
        for ref, repo in left:
            try:
                batch.read_ahead[ref] = await read(runtime, batch, ref, repo)
            except (UserError, StepError, Outage) as fault:
                batch.read_ahead[ref] = fault
                if not isinstance(fault, IssueClosedError):
                    return

    async with trio.open_nursery() as nursery:
        for _ in range(min(AT_ONCE, len(repos))):
            nursery.start_soon(reader)
