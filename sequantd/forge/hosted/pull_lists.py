"""Choosing among the pull requests that a server lists: those that close an issue, and those merged last."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, TypeVar

from sequantd.forge.forge import Proposal
from sequantd.forge.hosted.records import LONG_AGO
from sequantd.forge.hosted.rest import MAX_PAGES


@dataclass(frozen=True)
class Closers:
    """The pull requests, in any state, that a server says would close an issue, and when the issue was reopened."""

    proposals: list[Proposal]
    reopenings: list[datetime]

    def that_count(self) -> list[Proposal]:
        """Return the open ones, and those merged since the issue was last reopened, oldest first.

        Times may be whole seconds. A merge in the second of a reopening is taken to have come before it.
        """
        reopened = max(self.reopenings, default=LONG_AGO)
        found = []
        for proposal in self.proposals:
            closed = proposal.pull.closed
            if closed is None or (closed.merged and closed.at > reopened):
                found.append(proposal)
        return sorted(found, key=lambda proposal: proposal.pull.number)


class Listed(Protocol):
    """A pull request in a server's reply."""

    @property
    def url(self) -> str: ...

    @property
    def updated_at(self) -> datetime: ...

    @property
    def merged_at(self) -> datetime | None: ...


T = TypeVar("T", bound=Listed)


async def latest_merged(
    read_page: Callable[[str | None], Awaitable[tuple[list[T], str | None]]], limit: int
) -> list[T]:
    """Return up to `limit` merged pull requests, the latest merged first, from pages with the latest updated first.

    A comment moves an old one to the top of those. But a merge is an update, so the reading can stop at one that was
    last updated before all those that are kept were merged.
    """
    if limit <= 0:
        return []
    merged: dict[str, T] = {}  # by address, since an update may move one to another page meanwhile
    latest: list[T] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page, cursor = await read_page(cursor)
        merged |= {pull.url: pull for pull in page if pull.merged_at}
        latest = sorted(merged.values(), key=_merge_time, reverse=True)[:limit]
        is_complete = len(latest) == limit and any(pull.updated_at <= _merge_time(latest[-1]) for pull in page)
        if is_complete or cursor is None:
            break
    return latest


def _merge_time(pull: Listed) -> datetime:
    return pull.merged_at or LONG_AGO
