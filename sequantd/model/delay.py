"""A short wait that survives a change of the clock."""

from datetime import datetime, timedelta
from typing import Self

from sequantd.model.value import Value


class Delay(Value):
    """A wait from one time of the wall clock to another. That clock runs on while a laptop sleeps, but can be set."""

    since: datetime
    until: datetime

    @classmethod
    def of(cls, length: timedelta, since: datetime) -> Self:
        return cls(since, since + length)

    def is_over(self, now: datetime) -> bool:
        """Return whether the wait has ended. It has if the clock was set back to before it began."""
        return now < self.since or now >= self.until
