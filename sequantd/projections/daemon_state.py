"""What holds for every issue, so that a start need not fold the daemon's whole stream."""

import msgspec
from sqlite_utils import Database

from sequantd.scheduler.daemon_state import DaemonState


def write(db: Database, account: DaemonState) -> None:
    db.execute("INSERT OR REPLACE INTO account VALUES (1, ?)", [msgspec.json.encode(account).decode()])


def read(db: Database) -> DaemonState:
    row = db.execute("SELECT state FROM account").fetchone()
    return msgspec.json.decode(row[0], type=DaemonState) if row else DaemonState()
