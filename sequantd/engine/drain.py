"""Letting the steps that are under way finish, and starting no others, before a restart."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio


class Drain:
    """Holds back new steps, and waits for those under way.

    Unlike a pause it is not logged: it ends with the daemon, or when whoever asked for it goes away.
    """

    def __init__(self) -> None:
        self._requests = 0
        self._steps = 0
        self._changed = trio.lowlevel.ParkingLot()

    @asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        """Wait until no drain is asked for, and count the block as a step that is under way."""
        await self._until(lambda: not self._requests)
        self._steps += 1
        try:
            yield
        finally:
            self._steps -= 1
            self._changed.unpark_all()

    @asynccontextmanager
    async def drained(self) -> AsyncIterator[None]:
        """Wait until no step is under way, and let none start during the block."""
        self._requests += 1
        try:
            await self._until(lambda: not self._steps)
            yield
        finally:
            self._requests -= 1
            self._changed.unpark_all()

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            await self._changed.park()
