"""The `watches` table: which issues the poller asks the forge about."""

from sqlite_utils import Database

from sequantd.model import codec
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch, watch_of


def write(db: Database, state: State) -> None:
    watch = watch_of(state)
    if watch:
        db.execute("INSERT OR REPLACE INTO watches VALUES (?, ?)", (state.ref, codec.encode(watch).decode()))
    else:
        db.execute("DELETE FROM watches WHERE ref = ?", (state.ref,))


def read(db: Database, ref: str | None = None) -> list[Watch]:
    """Return the watch of one issue, or those of all in queue order."""
    if ref:
        rows = db.execute("SELECT watch FROM watches WHERE ref = ?", [ref])
    else:
        rows = db.execute("SELECT watch FROM watches JOIN status USING (ref) ORDER BY position")
    return [codec.decode(text, Watch) for (text,) in rows]
