"""Says when the clean-up of a closed pull request may begin."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import trio

AT_ONCE = 4  # a clean-up needs no slot, and hundreds may be due together


class CleanupTurns:
    """Lets a few clean-ups run at a time, and none begin while a command may be about to reopen an issue."""

    def __init__(self) -> None:
        self._limiter = trio.CapacityLimiter(AT_ONCE)
        self._postponements = 0
        self._waiting = trio.lowlevel.ParkingLot()

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """Let no clean-up begin during the block.

        A command such as `retry` may be what finds a pull request closed. The work that it is about to go on with
        must not be removed while it reads the issue.
        """
        self._postponements += 1
        try:
            yield
        finally:
            self._postponements -= 1
            self._waiting.unpark_all()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait until a clean-up may begin, and count the block as one."""
        async with self._limiter:
            while self._postponements:
                await self._waiting.park()
            yield
