"""Which issues are waiting, for what, and until when."""

from sqlite_utils import Database

from sequantd.workflow.state import State


def write(db: Database, state: State) -> None:
    if wait := state.wait:
        row = (state.ref, wait.reason, wait.until and wait.until.isoformat(), wait.detail, wait.behind)
        db.execute("INSERT OR REPLACE INTO waits VALUES (?, ?, ?, ?, ?)", row)
    else:
        db.execute("DELETE FROM waits WHERE ref = ?", (state.ref,))
