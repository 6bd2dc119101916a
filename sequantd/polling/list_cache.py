"""A repository's issues or pull requests as they were last seen, kept current with one conditional request."""

from collections.abc import Awaitable, Callable, Collection
from datetime import datetime
from typing import Generic, TypeVar

from sequantd.forge.forge import Pull
from sequantd.forge.tracker import IssueSummary
from sequantd.model.refs import IssueRef, PullNumber

K = TypeVar("K", IssueRef, PullNumber)
T = TypeVar("T", IssueSummary, Pull)


class ListCache(Generic[K, T]):
    """Not stored. What matters of it is compared with the log at every poll, so nothing is missed by losing it."""

    def __init__(
        self,
        page: Callable[[str | None], Awaitable[tuple[list[T], str | None]]],
        one: Callable[[K], Awaitable[T | None]],
        key: Callable[[T], K],
    ) -> None:
        self._key: Callable[[T], K] = key
        self._page: Callable[[str | None], Awaitable[tuple[list[T], str | None]]] = page
        self._one: Callable[[K], Awaitable[T | None]] = one
        self._first: list[T] = []
        self._up_to: datetime | None = None  # by GitHub's clock
        self._unshown: set[K] = set()
        self.items: dict[K, T] = {}

    async def refresh(self, wanted: Collection[K]) -> None:
        """Reads the list back to where it was last read, and further while that is cheaper than asking one by one."""
        first, more = await self._page(None)
        page, pages, unchanged = first, 1, first == self._first
        missing = set(wanted) - self._unshown - self.items.keys()
        while True:
            self.learn(page)
            missing -= self.items.keys()
            caught_up = unchanged or self._up_to is None or not page or page[-1].updated < self._up_to
            if more is None or (caught_up and len(missing) <= pages):
                break
            (page, more), pages = await self._page(more), pages + 1
        self._first, self._up_to = first, first[0].updated if first else self._up_to
        for number in sorted(missing):
            await self.reread(number)

    async def reread(self, number: K) -> T | None:
        if (item := await self._one(number)) is None:
            self._unshown.add(number)
        else:
            self.items[number] = item
        return item

    def learn(self, items: Collection[T]) -> None:
        for item in items:
            if self._key(item) not in self.items or item.updated >= self.items[self._key(item)].updated:
                self.items[self._key(item)] = item
