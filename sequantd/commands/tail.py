"""Sending events to a follower."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.projects import Projects
from sequantd.commands.reply import Send
from sequantd.errors import UserError
from sequantd.log.store import Log
from sequantd.model.events import EVENT_TYPES

TAIL_BATCH = 50  # the most that a follower which has stopped reading keeps in memory


async def tail(request: p.TailRequest, log: Log, projects: Projects, send: Send) -> None:
    """Reads from the log at the client's own pace, so a slow one holds up nobody and buffers nothing."""
    types = request.types
    if unknown := [name for name in types if name not in EVENT_TYPES]:
        raise UserError(f"there is no event type {unknown[0]!r}", f"Choose from {', '.join(EVENT_TYPES)}.")
    refs = await projects.known(request.issues, Path(request.cwd))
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
        if not more and log.seq <= after:
            await log.next_append(lambda record: not refs or record.ref in refs)
