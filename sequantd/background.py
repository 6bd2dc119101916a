"""Runs trio tasks in the background for as long as an `async with` block lasts."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def background_task(helper: Callable[[], Awaitable[object]], *, ends_block: bool = False) -> AsyncIterator[None]:
    """Runs `helper` alongside the block, and cancels it when the block ends.

    With `ends_block`, the block is also cancelled when the helper returns.
    """

    async def run() -> None:
        await helper()
        if ends_block:
            nursery.cancel_scope.cancel()

    async with background_nursery() as nursery:
        nursery.start_soon(run)
        yield


@asynccontextmanager
async def background_nursery() -> AsyncIterator[trio.Nursery]:
    """Yields a nursery whose tasks are cancelled when the block ends.

    A single error from the block or a task is raised as itself, not in an exception group, so that callers can catch
    it with a plain `except`.
    """
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        _, errors = group.split(trio.Cancelled)
        if errors is None or len(errors.exceptions) > 1:
            raise
        error = errors.exceptions[0]
    else:
        return
    raise error  # outside the `except`, so that the group does not become its context
