"""Putting off a driver's import until an agent is needed."""

from collections.abc import Callable

import trio

from sequantd.agents.driver import Answer, Driver, Job, Observer


class DeferredDriver:
    """Claude's SDK takes a second and 70 MiB to import, which an idle daemon has no use for."""

    def __init__(self, name: str, load: Callable[[], Driver]) -> None:
        self.name = name
        self._load = load
        self._driver: Driver | None = None
        self._loading = trio.Lock()

    async def run(self, job: Job, observer: Observer) -> Answer:
        return await (await self._loaded()).run(job, observer)

    async def attach(self, session: str) -> tuple[list[str], dict[str, str]]:
        return await (await self._loaded()).attach(session)

    async def _loaded(self) -> Driver:
        async with self._loading:
            self._driver = self._driver or await trio.to_thread.run_sync(self._load)
        return self._driver
