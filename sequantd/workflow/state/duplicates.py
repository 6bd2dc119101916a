"""What a run has found out about other people's pull requests. `workflow/duplicates.py` has the rules."""

from typing import Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.duplicates import Duplicate, DuplicatePolicy
from sequantd.model.value import Value


class Duplicates(Value):
    """The run's policy, and its latest search."""

    policy: DuplicatePolicy = DuplicatePolicy()
    found: tuple[Duplicate, ...] = ()
    error: str = ""  # why the forge would not say
    searched: bool = False  # since the run got a slot
    searched_before_pushing: str | None = None  # the commit

    def after(self, search: ev.DuplicatesSearched) -> Self:
        after = replace(self, error=search.error, searched=True, searched_before_pushing=search.before_pushing)
        if search.error:
            return after
        return replace(after, found=search.found)
