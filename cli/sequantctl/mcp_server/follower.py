"""Following a run for a caller that blocks until it is done."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import aclosing

import anyio

from sequantctl.async_connection import ask, follow
from sequantctl.connection import RECONNECT_SECONDS, NoDaemon
from sequantctl.render.events import BOOKKEEPING, describe
from sequantctl.wait import RESTART_SECONDS, will_continue
from sequantd import protocol as p

IDLE_SECONDS = 30 * 60  # since the caller was last sent progress
MAX_SECONDS = 2 * 3600
MAX_LINES = 200
OnProgress = Callable[[int, str], Awaitable[None]]  # takes the number of the line, and its text


class RunFollower:
    """Follows issues until none will go on by itself, and keeps a line for each of their latest events.

    A caller that takes progress reports is kept waiting for up to `MAX_SECONDS`, and any other for `IDLE_SECONDS`.
    """

    def __init__(self, reply: p.IssuesReply, on_progress: OnProgress | None) -> None:
        self.refs = tuple(view.ref for view in reply.issues)
        self.lines = deque(reply.notes, maxlen=MAX_LINES)
        self._after = reply.seq
        self._on_progress = on_progress
        self._reports_sent = 0
        self._done = not any(map(will_continue, reply.issues))
        self._down_since: float | None = None

    async def wait(self) -> bool:
        """Wait for the issues, across restarts of the daemon. Return False if time ran out first."""
        with anyio.move_on_after(MAX_SECONDS), anyio.move_on_after(IDLE_SECONDS) as idle:
            while not self._done:
                try:
                    await self._follow(idle)
                except NoDaemon:
                    if self._down_since is None:
                        self._down_since = anyio.current_time()
                    if anyio.current_time() - self._down_since > RESTART_SECONDS:
                        raise
                    await anyio.sleep(RECONNECT_SECONDS)
        return self._done

    async def _follow(self, idle: anyio.CancelScope) -> None:
        request = p.TailRequest(self.refs, after=self._after, follow=True, protocol=p.PROTOCOL)
        async with aclosing(follow(request)) as replies:
            async for reply in replies:
                self._after = reply.seq
                self._down_since = None
                for event in reply.events:
                    if event.type not in BOOKKEEPING:
                        await self._record(event, idle)
                status = await ask(p.StatusRequest(self.refs, protocol=p.PROTOCOL), p.IssuesReply)
                if not reply.more and not any(map(will_continue, status.issues)):
                    self._done = True
                    return

    async def _record(self, event: p.EventView, idle: anyio.CancelScope) -> None:
        description = describe(event)
        line = f"{description.name} {description.text}"
        self.lines.append(line)
        if self._on_progress:
            self._reports_sent += 1
            idle.deadline = anyio.current_time() + IDLE_SECONDS
            await self._on_progress(self._reports_sent, line)
