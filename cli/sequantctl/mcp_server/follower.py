"""Following a run for a caller that blocks until it is done."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import aclosing

import anyio

from sequantctl.async_connection import ask, follow
from sequantctl.connection import RECONNECT_SECONDS, NoDaemon
from sequantctl.render.events import BOOKKEEPING, entry
from sequantctl.wait import RESTART_SECONDS, goes_on
from sequantd import protocol as p

IDLE_SECONDS, MOST_SECONDS = 30 * 60, 2 * 3600
JOURNAL_LINES = 200
Tell = Callable[[int, str], Awaitable[None]]


class Following:
    def __init__(self, reply: p.IssuesReply, tell: Tell | None) -> None:
        """A caller that hears of progress is kept waiting for longer."""
        self.refs, self._after, self._tell = tuple(view.ref for view in reply.issues), reply.seq, tell
        self._settled = not any(map(goes_on, reply.issues))
        self.journal: deque[str] = deque(maxlen=JOURNAL_LINES)
        self._told, self._heard = 0, anyio.current_time()

    async def settled(self) -> bool:
        """False if time ran out first. It outlasts a restart of the daemon."""
        with anyio.move_on_after(MOST_SECONDS), anyio.move_on_after(IDLE_SECONDS) as idle:
            lost_since = None
            while not self._settled:
                heard = self._heard
                try:
                    await self._listen(idle)
                except NoDaemon:
                    lost_since = lost_since if lost_since and heard == self._heard else anyio.current_time()
                    if anyio.current_time() - lost_since > RESTART_SECONDS:
                        raise
                    await anyio.sleep(RECONNECT_SECONDS)
        return self._settled

    async def _listen(self, idle: anyio.CancelScope) -> None:
        request = p.TailRequest(self.refs, after=self._after, follow=True, protocol=p.PROTOCOL)
        async with aclosing(follow(request)) as replies:
            async for reply in replies:
                self._after, self._heard = reply.seq, anyio.current_time()
                for name, text, _ in (entry(event) for event in reply.events if event.type not in BOOKKEEPING):
                    self.journal.append(f"{name} {text}")
                    if self._tell:
                        self._told, idle.deadline = self._told + 1, self._heard + IDLE_SECONDS
                        await self._tell(self._told, self.journal[-1])
                now = await ask(p.StatusRequest(self.refs, protocol=p.PROTOCOL), p.IssuesReply)
                if not (reply.more or any(map(goes_on, now.issues))):
                    self._settled = True
                    return
