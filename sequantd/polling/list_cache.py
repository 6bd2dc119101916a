"""A repository's issues or pull requests as they were last seen, kept current with one request."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, TypeVar

from sequantd.forge.forge import Pull
from sequantd.forge.tracker import IssueSummary
from sequantd.model.refs import IssueRef, PullNumber

Key = TypeVar("Key", bound=IssueRef | PullNumber)
Item = TypeVar("Item", bound=IssueSummary | Pull)


@dataclass
class ListCache(Generic[Key, Item]):
    """A copy, in memory, of a list that can be read from the latest updated item back to some time.

    Every poll compares it with the log, so nothing is missed by losing it.
    """

    read_page: Callable[[str | None, datetime | None], Awaitable[tuple[list[Item], str | None]]]
    read_item: Callable[[Key], Awaitable[Item | None]]
    key_of: Callable[[Item], Key]
    complete_until: Callable[[], datetime | None] = lambda: None  # see `Tracker.lists_are_complete_until`
    items: dict[Key, Item] = field(default_factory=dict)
    _first_page: list[Item] = field(default_factory=list)
    _read_up_to: datetime | None = None  # by the forge's clock
    _not_shown: set[Key] = field(default_factory=set)

    async def refresh(self, wanted: Collection[Key]) -> list[Key]:
        """Read what has changed since the last refresh. Return the `wanted` items that are still to be asked for.

        For those that are not known it reads further pages, as long as that may take fewer requests than asking.
        """
        complete_until = self.complete_until()
        first_page, next_page = await self.read_page(None, self._read_up_to)
        unchanged = first_page == self._first_page
        missing = set(wanted) - self._not_shown
        page = first_page
        pages_read = 1
        while True:
            self.add(page)
            missing -= self.items.keys()
            caught_up = unchanged or self._reaches_last_refresh(page)
            if next_page is None or (caught_up and len(missing) <= pages_read):
                break
            page, next_page = await self.read_page(next_page, self._read_up_to)
            pages_read += 1
        self._first_page = first_page
        times = [complete_until, *(item.updated for item in first_page)]
        self._read_up_to = max(filter(None, times), default=self._read_up_to)
        return sorted(missing)

    def knows(self, key: Key) -> bool:
        """Return whether the item has been read, or is known not to be shown."""
        return key in self.items or key in self._not_shown

    async def reread(self, key: Key) -> Item | None:
        """Ask for one item, which is more up to date than a list may be."""
        item = await self.read_item(key)
        if item is None:
            self._not_shown.add(key)
            self.items.pop(key, None)
        else:
            self._not_shown.discard(key)
            self.items[key] = item
        return item

    def add(self, items: Collection[Item]) -> None:
        """Keep the items, except where a newer version is known."""
        for item in items:
            key = self.key_of(item)
            if key not in self.items or item.updated >= self.items[key].updated:
                self.items[key] = item

    def _reaches_last_refresh(self, page: list[Item]) -> bool:
        if self._read_up_to is None or not page:
            return True
        return page[-1].updated < self._read_up_to


IssueCache = ListCache[IssueRef, IssueSummary]
PullCache = ListCache[PullNumber, Pull]
