"""Opening a log: its format version, its migrations and its triggers."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from sqlite_utils import Database, Migrations

from sequantd.errors import Refusal

FORMAT_VERSION = 1
SCHEMA = files(__package__).joinpath("schema.sql").read_text()
TRIGGERS = {"events_no_update", "events_no_delete", "events_no_replace"}

migrations = Migrations("sequantd")


@migrations()
def format_1(db: Database) -> None:
    db.executescript(SCHEMA)
    db.execute("PRAGMA user_version = 1")


def open_database(path: Path) -> Database:
    """Raises `sqlite3.DatabaseError` if the file is no database."""
    if path.exists():
        _inspect(path)
    db = Database(path, execute_plugins=False)
    db.enable_wal()
    db.execute("PRAGMA synchronous = FULL")
    migrations.apply(db)
    return db


def damaged(path: Path, why: object) -> Refusal:
    return Refusal(
        f"the log {path} is damaged: {why}",
        "It was left as it is; restore a copy, or move it away to start an empty log.",
    )


def _inspect(path: Path) -> None:
    # Read-only, since merely closing a writable connection would checkpoint a log that is not ours to touch.
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        names = {name for (name,) in connection.execute("SELECT tbl_name FROM sqlite_master")}
        triggers = {n for (n,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")}
    if version > FORMAT_VERSION:
        raise Refusal(
            f"the log {path} has format {version}, and this sequantd reads up to {FORMAT_VERSION}",
            "Upgrade sequantd; the log was not touched.",
        )
    if version == 0 and names - {Migrations.migrations_table}:
        raise damaged(path, "it holds tables of another program")
    if version > 0 and (missing := TRIGGERS - triggers):
        raise damaged(path, f"it lacks the trigger {min(missing)}")
