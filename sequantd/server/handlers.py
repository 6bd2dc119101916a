"""What each request does."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import assert_never

from sequantd import __version__
from sequantd import protocol as p
from sequantd.errors import Outage, Refusal, StepError
from sequantd.log.store import Log
from sequantd.server.admission import Admission
from sequantd.server.listener import Send
from sequantd.server.projects import Projects
from sequantd.workflow.events import EVENT_TYPES
from sequantd.workflow.names import short_name

TAIL_BATCH = 200


class Handlers:
    def __init__(self, log: Log, projects: Projects, admission: Admission, stop: Callable[[], None]) -> None:
        self._log, self._projects, self._admission, self._stop = log, projects, admission, stop

    async def handle(self, request: p.AnyRequest, send: Send) -> None:
        try:
            await self._dispatch(request, send)
        except StepError as error:
            raise Refusal(error.failure.message.rstrip("."), f"{error.failure.remedy or 'Try again'}.") from error
        except Outage as outage:
            when = f"in {outage.retry_after:.0f} seconds" if outage.retry_after else "later"
            raise Refusal(str(outage), f"Nothing was queued; try again {when}.", "failed") from outage

    async def _dispatch(self, request: p.AnyRequest, send: Send) -> None:
        match request:
            case p.PingRequest():
                await send(p.DaemonReply(__version__, os.getpid()))
            case p.EnqueueRequest():
                await send(await self._admission.enqueue(request))
            case p.RetryRequest():
                await send(await self._admission.retry(request))
            case p.CancelRequest():
                await send(await self._cancel(request))
            case p.StatusRequest():
                refs = await self._projects.known(request.issues, Path(request.cwd))
                await send(p.IssuesReply(self._log.views(refs), self._log.seq))
            case p.TailRequest():
                await self._tail(request, send)
            case p.RebuildRequest():
                await send(p.RebuiltReply(events=self._log.seq, issues=self._log.rebuild()))
            case p.StopRequest():
                await send(p.DaemonReply(__version__, os.getpid()))
                self._stop()
            case _:
                assert_never(request)

    async def _cancel(self, request: p.CancelRequest) -> p.IssuesReply:
        refs = await self._projects.known(request.issues, Path(request.cwd))
        stopped = await self._admission.cancel(refs)
        notes = tuple(f"{short_name(ref)} had already stopped" for ref in refs if ref not in stopped)
        return p.IssuesReply(self._log.views(refs), self._log.seq, stopped, notes)

    async def _tail(self, request: p.TailRequest, send: Send) -> None:
        """Reads from the log at the client's own pace, so a slow one holds up nobody and buffers nothing."""
        log, types = self._log, request.types
        if unknown := [name for name in types if name not in EVENT_TYPES]:
            raise Refusal(f"there is no event type {unknown[0]!r}", f"Choose from {', '.join(EVENT_TYPES)}.")
        refs = await self._projects.known(request.issues, Path(request.cwd))
        after = log.before_last(request.last, refs, types) if request.after is None else request.after
        first = True
        while True:
            events = log.read(after, TAIL_BATCH, refs, types)
            more = len(events) == TAIL_BATCH
            after = events[-1].seq if more else max(after, log.seq)
            if events or first or not request.follow:
                await send(p.EventsReply(tuple(events), after, more))
            if not (more or request.follow):
                return
            first = False
            if log.seq <= after:
                await log.next_append(lambda record: not refs or record.ref in refs)
