"""Store the `DaemonState`, so that a start need not fold the daemon's whole stream."""

from sqlite_utils import Database

from sequantd.model import codec
from sequantd.scheduler.daemon_state import DaemonState


def write(db: Database, state: DaemonState) -> None:
    db.execute("INSERT OR REPLACE INTO account VALUES (1, ?)", [codec.encode(state).decode()])


def read(db: Database) -> DaemonState:
    row = db.execute("SELECT state FROM account").fetchone()
    if row is None:
        return DaemonState()
    return codec.decode(row[0], DaemonState)
