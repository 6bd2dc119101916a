"""Opening a log: its format version, its migrations and its integrity checks.

A new format is for a change to the events, and older daemons refuse it. A change to the projections alone needs only
a new `projections.VERSION`.
"""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from sqlite_utils import Database, Migrations

from sequantd.errors import LogDamaged, UserError
from sequantd.log.files import wal_of
from sequantd.log.salvage import last_acknowledged_seq

FORMAT_VERSION = 10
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
    """Drop two projections that gained columns, so that they are rebuilt. The events stay as they are."""
    db.execute("DROP TABLE IF EXISTS status")
    db.execute("DROP TABLE IF EXISTS waits")
    db.execute("PRAGMA user_version = 2")


@migrations()
def format_3(db: Database) -> None:
    """Drop `status`, so that all projections are rebuilt and the new ones made. The events stay as they are."""
    db.execute("DROP TABLE IF EXISTS status")
    db.execute("PRAGMA user_version = 3")


@migrations()
def format_4(db: Database) -> None:
    """Raise only the version, since there are new types of event that an older daemon could not read."""
    db.execute("PRAGMA user_version = 4")


@migrations()
def format_5(db: Database) -> None:
    """Raise only the version, for the events of the experiments."""
    db.execute("PRAGMA user_version = 5")


@migrations()
def format_6(db: Database) -> None:
    """Raise only the version, for new types of event."""
    db.execute("PRAGMA user_version = 6")


@migrations()
def format_7(db: Database) -> None:
    """Raise only the version, for the events of attachments, status labels and commands in comments."""
    db.execute("PRAGMA user_version = 7")


@migrations()
def format_8(db: Database) -> None:
    """Raise only the version. An older daemon would resume a run that has the allow-list with an open network."""
    db.execute("PRAGMA user_version = 8")


@migrations()
def format_9(db: Database) -> None:
    """Raise only the version, for more agents, the switch to a fallback, and costs that are unknown."""
    db.execute("PRAGMA user_version = 9")


@migrations()
def format_10(db: Database) -> None:
    """Raise only the version, for duplicates, triage and backtests."""
    db.execute("PRAGMA user_version = 10")


def open_database(path: Path, *, after_crash: bool) -> Database:
    """Open or create the log for writing. An older format is backed up, and then migrated."""
    version = require_usable(path, after_crash=after_crash)
    if 0 < version < FORMAT_VERSION:
        _back_up(path, path.with_name(f"{path.name}.format-{version}.bak"))
    db = Database(path, execute_plugins=False)
    db.enable_wal()
    db.execute("PRAGMA synchronous = FULL")
    migrations.apply(db)
    return db


def require_usable(path: Path, *, after_crash: bool = False) -> int:
    """Return the log's format version, or 0 if there is no log. Raise if a daemon could not start on it."""
    if _is_empty(path) and not _is_empty(wal_of(path)):  # SQLite would delete the WAL, which holds the newest events
        raise LogDamaged(path, "only its WAL is left")
    if not path.exists():
        return 0
    version = _validate(path, after_crash=after_crash)
    if version and not _is_empty(wal_of(path)):
        _require_whole_wal(path)
    return version


def _is_empty(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0


def open_read_only(path: Path) -> closing[sqlite3.Connection]:
    """Open a connection that cannot change the file. A writable one would checkpoint it merely by closing."""
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True))


def require_known_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"the log {path} has format {version}, and this sequantd reads up to {FORMAT_VERSION}",
            "Upgrade sequantd; the log was not touched.",
        )


def _validate(path: Path, *, after_crash: bool) -> int:
    """Return the log's format version. Raise if the log is too new, damaged, or another program's."""
    with open_read_only(path) as connection:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        require_known_format(path, version)
        schema = connection.execute("SELECT tbl_name, name FROM sqlite_master").fetchall()
        if after_crash or path.stat().st_size < ALWAYS_CHECK_BYTES:
            (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if result != "ok":
                raise LogDamaged(path, result.splitlines()[-1])

    tables = {table for table, _ in schema} - {Migrations.migrations_table}
    if version == 0 and tables:
        raise LogDamaged(path, "it holds tables of another program")
    missing_triggers = TRIGGERS - {name for _, name in schema}
    if version > 0 and missing_triggers:
        raise LogDamaged(path, f"it lacks the trigger {min(missing_triggers)}")
    return version


def _require_whole_wal(path: Path) -> None:
    """Raise if the WAL is damaged. SQLite takes its first bad frame for its end, and would write over the rest."""
    acknowledged = last_acknowledged_seq(wal_of(path))
    with open_read_only(path) as connection:
        (last,) = connection.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()
    if last < acknowledged:
        raise LogDamaged(path, f"its WAL is broken after event {last}")


def integrity_error(path: Path) -> str | None:
    """Check the whole file, and return what is wrong with it. It opens its own connection, so a thread may call it."""
    try:
        _validate(path, after_crash=False)
        with open_read_only(path) as connection:
            (result,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    if result == "ok":
        return None
    return str(result).splitlines()[-1]


def _back_up(path: Path, backup: Path) -> None:
    partial = backup.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    with open_read_only(path) as source, closing(sqlite3.connect(partial)) as copy:
        source.backup(copy)
    partial.replace(backup)
