"""Opening a log: its format version, its migrations and its triggers."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from sqlite_utils import Database, Migrations

from sequantd.errors import LogDamaged, UserError

FORMAT_VERSION = 4
SCHEMA = files(__package__).joinpath("schema.sql").read_text()
TRIGGERS = {"events_no_update", "events_no_delete", "events_no_replace"}
ALWAYS_CHECK_BYTES = 32 << 20  # checking reads the whole file, so a larger one is checked only after a crash

migrations = Migrations("sequantd")


@migrations()
def format_1(db: Database) -> None:
    db.executescript(SCHEMA)
    db.execute("PRAGMA user_version = 1")


@migrations()
def format_2(db: Database) -> None:
    """The events stay as they are. These two gain columns, and whoever opens the log rebuilds what is missing."""
    db.execute("DROP TABLE IF EXISTS status")
    db.execute("DROP TABLE IF EXISTS waits")
    db.execute("PRAGMA user_version = 2")


@migrations()
def format_3(db: Database) -> None:
    """The events stay as they are. Without `status`, every projection is rebuilt, and the new tables with them."""
    db.execute("DROP TABLE IF EXISTS status")
    db.execute("PRAGMA user_version = 3")


@migrations()
def format_4(db: Database) -> None:
    """Nothing stored changes. There are new events, which an older daemon could not read."""
    db.execute("PRAGMA user_version = 4")


def open_database(path: Path, *, after_crash: bool) -> Database:
    version = _inspect(path, after_crash) if path.exists() else 0
    if 0 < version < FORMAT_VERSION:
        _back_up(path, path.with_name(f"{path.name}.format-{version}.bak"))
    db = Database(path, execute_plugins=False)
    db.enable_wal()
    db.execute("PRAGMA synchronous = FULL")
    migrations.apply(db)
    return db


def _read_only(path: Path) -> closing[sqlite3.Connection]:
    """Merely closing a writable connection would checkpoint a log that is not ours to touch."""
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True))


def _inspect(path: Path, after_crash: bool) -> int:
    with _read_only(path) as connection:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise UserError(
                f"the log {path} has format {version}, and this sequantd reads up to {FORMAT_VERSION}",
                "Upgrade sequantd; the log was not touched.",
            )
        schema = connection.execute("SELECT tbl_name, name FROM sqlite_master").fetchall()
        if after_crash or path.stat().st_size < ALWAYS_CHECK_BYTES:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise LogDamaged(path, verdict.splitlines()[-1])
    if version == 0 and {table for table, _ in schema} - {Migrations.migrations_table}:
        raise LogDamaged(path, "it holds tables of another program")
    if version > 0 and (missing := TRIGGERS - {name for _, name in schema}):
        raise LogDamaged(path, f"it lacks the trigger {min(missing)}")
    return version


def integrity_fault(path: Path) -> str | None:
    """Reads the whole file, on a connection of its own, so it may be called from a thread."""
    try:
        _inspect(path, after_crash=False)
        with _read_only(path) as connection:
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    return None if verdict == "ok" else str(verdict).splitlines()[-1]


def _back_up(path: Path, backup: Path) -> None:
    partial = backup.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    with _read_only(path) as source, closing(sqlite3.connect(partial)) as copy:
        source.backup(copy)
    partial.replace(backup)
