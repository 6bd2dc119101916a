"""A helper task that lasts as long as a block."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def background_task(helper: Callable[[], Awaitable[object]], *, ends_block: bool = False) -> AsyncIterator[None]:
    """With `ends_block`, the block is cancelled once the helper returns. An error comes out ungrouped."""

    async def run() -> None:
        await helper()
        if ends_block:
            nursery.cancel_scope.cancel()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            yield
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        _, errors = group.split(trio.Cancelled)
        if errors is None or len(errors.exceptions) > 1:
            raise
        error = errors.exceptions[0]
    else:
        return
    raise error
