"""`tail`: send events, and with `--follow` go on sending them."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.errors import UserError
from sequantd.model.events import EVENT_TYPES

PAGE_SIZE = 50  # the most events that a follower which has stopped reading keeps in memory


async def tail(request: p.TailRequest, daemon: Daemon, send: Send) -> None:
    """Send pages from the log at the client's own pace, so that a slow one holds up nobody."""
    log = daemon.log
    types = request.types
    for name in types:
        if name not in EVENT_TYPES:
            raise UserError(f"there is no event type {name!r}", f"Choose from {', '.join(EVENT_TYPES)}.")
    refs = await daemon.projects.logged_streams(request.issues, Path(request.cwd))
    after = request.after
    if after is None:
        after = log.before_last(request.last, refs, types)

    first = True
    while True:
        events = log.read(after, PAGE_SIZE, refs, types)
        more = len(events) == PAGE_SIZE
        after = events[-1].seq if more else max(after, log.seq)
        if events or first or not request.follow:
            await send(p.EventsReply(tuple(events), after, more))
        first = False
        if more:
            continue
        if not request.follow:
            return
        if log.seq <= after:
            await log.next_append(lambda record: not refs or record.ref in refs)
