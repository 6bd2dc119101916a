"""Tidies the SQLite database in which opencode keeps a session, and reads the session's usage from it."""

import errno
import sqlite3
from contextlib import closing
from pathlib import Path

from sequantd.agents.session_directories import keep_only
from sequantd.model.results import Usage

DATABASE = "opencode.db"
# Every other table is emptied. An account in one, say, would have opencode fetch settings from that account's server.
CONVERSATION_TABLES = ("project", "session", "message", "part", "todo", "event_sequence")
MAX_STEPS = 200_000_000  # of SQLite's, for one statement. The agent's commands could have made one endless
USAGE = """
    SELECT max(json_extract(data, '$.providerID') || '/' || json_extract(data, '$.modelID')),
           total(json_extract(data, '$.tokens.input')),
           total(json_extract(data, '$.tokens.output')) + total(json_extract(data, '$.tokens.reasoning')),
           total(json_extract(data, '$.tokens.cache.read')),
           total(json_extract(data, '$.tokens.cache.write')),
           total(json_extract(data, '$.cost'))
    FROM message WHERE json_extract(data, '$.role') = 'assistant'
"""


def tidy(home: Path, worktree: Path) -> Usage | None:
    """Leave only the conversation in a session's home, and return its usage. A damaged database is removed."""
    database = home / DATABASE
    keep_only(home, lambda path: path in (database, home / f"{DATABASE}-wal"))
    if not database.exists():
        return None
    try:
        with closing(sqlite3.connect(database, isolation_level=None)) as db:
            db.set_progress_handler(lambda: 1, MAX_STEPS)
            db.execute("PRAGMA trusted_schema = OFF")
            db.execute("PRAGMA synchronous = OFF")
            _keep_conversation(db, worktree)
            return _usage(db)
    except (sqlite3.DatabaseError, OverflowError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise OSError(errno.ENOSPC, str(error)) from error
        keep_only(home, lambda path: False)
        return None


def _keep_conversation(db: sqlite3.Connection, worktree: Path) -> None:
    objects = db.execute("SELECT type, name FROM sqlite_master ORDER BY type = 'table'").fetchall()
    for kind, name in objects:
        quoted = '"{}"'.format(name.replace('"', '""'))
        if kind in ("trigger", "view"):
            db.execute(f"DROP {kind} IF EXISTS {quoted}")
        elif kind == "table" and name not in CONVERSATION_TABLES and "migration" not in name:
            db.execute(f"DELETE FROM {quoted}")
    db.execute("UPDATE project SET commands = NULL")
    db.execute("UPDATE session SET permission = NULL, workspace_id = NULL, directory = ?", [str(worktree.resolve())])
    db.execute("VACUUM")


def _usage(db: sqlite3.Connection) -> Usage:
    model, input_tokens, output_tokens, cache_read, cache_write, cost = db.execute(USAGE).fetchone()
    return Usage(
        model=model,
        input_tokens=int(input_tokens),
        output_tokens=int(output_tokens),
        cache_read_tokens=int(cache_read),
        cache_write_tokens=int(cache_write),
        cost_usd=round(cost, 8) or None,  # it says zero if it does not know the model's price
    )
