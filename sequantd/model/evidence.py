"""The shapes in which evidence is logged and shown: short lists, and the lines that sum it up."""

from collections.abc import Sequence
from typing import Literal

from sequantd.model.value import Value

MAX_LISTED = 30


class Item(Value, omit_defaults=True):
    """A test, a command or a hunk."""

    name: str
    detail: str = ""  # what the test or the command printed, or the hunk's patch
    note: str = ""  # a sentence about it


class Listed(Value):
    """The start of a list that may be too long for the log."""

    count: int = 0
    items: tuple[Item, ...] = ()

    @staticmethod
    def of(items: Sequence[Item]) -> "Listed":
        return Listed(len(items), tuple(items[:MAX_LISTED]))

    def first(self, limit: int) -> "Listed":
        """Return the list with at most `limit` items, and the same count."""
        return Listed(self.count, self.items[:limit])


EvidenceKind = Literal["checks", "flaky", "commands", "base_tests", "new_tests", "hunks"]
# `passed` is a tick, and stands for something that ran. A `warning` is what a reviewer should read first.
EvidenceOutcome = Literal["passed", "failed", "warning", "note"]


class EvidenceLine(Value):
    """One thing that the daemon found out by running code, or could not find out."""

    kind: EvidenceKind
    outcome: EvidenceOutcome
    text: str  # holds only the daemon's own words, and numbers
    about: Listed = Listed()
