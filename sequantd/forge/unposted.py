"""Which of our comments an issue cannot have yet, so that posting one needs no look first.

It is known from reading the issue, and holds until we try to post that kind. A restart forgets it.
"""

from cachetools import LRUCache

MOST_ISSUES = 200
Key = tuple[str, int]
Kinds = set[str | None]


class Unposted:
    def __init__(self) -> None:
        self._may_exist: LRUCache[Key, Kinds | None] = LRUCache(MOST_ISSUES)  # None: any kind

    def note(self, issue: Key, seen: Kinds) -> None:
        """A reading may be older than a post, so it only ever adds."""
        if (kinds := self._may_exist.setdefault(issue, set())) is not None:
            kinds |= seen

    def take(self, issue: Key, kind: str) -> bool:
        """True at most once."""
        if (kinds := self._may_exist.setdefault(issue, None)) is None or kind in kinds:
            return False
        kinds.add(kind)
        return True
