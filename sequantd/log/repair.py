"""`sequantctl repair`: making a sound log from what can be read of a damaged one.

The new log is built beside the old one, and takes its place only when it is complete.
"""

import os
import sqlite3
from contextlib import closing
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from sequantd.errors import LogDamaged
from sequantd.log.builder import FOUND_TABLE, LEFT_OUT_FILE, LogBuilder
from sequantd.log.errors import ErrorTranslator
from sequantd.log.files import shm_of, sync, unused_name, wal_of
from sequantd.log.format import integrity_error, require_known_format
from sequantd.log.queries import Clock
from sequantd.log.remains import read_remains
from sequantd.log.salvage import Row, readable_rows
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import codec
from sequantd.paths import Paths
from sequantd.protocol.repair import RepairReport

BLOCK_BYTES = 1 << 16


def repair(paths: Paths, clock: Clock) -> RepairReport:
    """Repair the log, unless it is sound. The caller holds the daemon's lock."""
    if not _files_of(paths.log):
        return RepairReport(damage=None)
    with (
        ErrorTranslator(paths.log),
        TemporaryDirectory(dir=paths.state, prefix="repairing-") as scratch,
        closing(sqlite3.connect(Path(scratch, "found.db"))) as found,
    ):
        found.execute(FOUND_TABLE)
        rows = readable_rows(paths.log, wal_of(paths.log))
        found.executemany("INSERT OR IGNORE INTO found VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

        copy = _copy(paths.log, Path(scratch))
        remains = read_remains(copy)
        require_known_format(paths.log, remains.format)
        builder = LogBuilder(paths, clock, found, remains)
        damage = _damage(copy, found, clock)
        if damage is None:
            return RepairReport(damage=None, events=builder.found_count)

        new = Path(scratch, "new.db")
        kept = unused_name(paths.state / "damaged", clock())
        report = builder.build(new, damage, kept)
        _keep(paths.log, kept, builder.left_out)
        _replace(paths.log, new)
    return report


def _files_of(log: Path) -> list[Path]:
    """Return those of the log's files that exist and hold anything."""
    return [path for path in (log, wal_of(log)) if path.exists() and path.stat().st_size]


def _copy(log: Path, directory: Path) -> Path:
    """Copy the log as far as it can be read. SQLite gets only the copy, since merely opening a file may change it."""
    for path in _files_of(log):
        with path.open("rb") as source, (directory / path.name).open("wb") as target:
            for offset in range(0, path.stat().st_size, BLOCK_BYTES):
                try:
                    block = os.pread(source.fileno(), BLOCK_BYTES, offset)
                except OSError:  # a bad sector
                    block = bytes(BLOCK_BYTES)
                target.write(block)
    return directory / log.name


def _damage(copy: Path, found: sqlite3.Connection, clock: Clock) -> str | None:
    """Return what is wrong with the log, or None if the daemon can read all of it."""
    if not copy.stat().st_size:
        return "only its WAL is left"
    try:
        damage = integrity_error(copy)
        if damage:
            return damage
        with closing(sqlite3.connect(copy)) as db:
            stored_rows = db.execute("SELECT * FROM events ORDER BY seq")
            for stored, salvaged in zip_longest(stored_rows, found.execute("SELECT * FROM found ORDER BY seq")):
                if stored is None:
                    return "SQLite does not read all the events in its WAL"
                if stored != salvaged:
                    return f"event {stored[0]} cannot be read"
        with closing(Log(copy, clock, Secrets({}))) as log:
            log.views()
            log.watches()
    except LogDamaged as error:
        return error.message.partition(" is damaged: ")[2]
    except (sqlite3.Error, msgspec.DecodeError, ValueError) as error:
        return f"its tables cannot be read ({error})"
    return None


def _keep(log: Path, directory: Path, left_out: list[Row]) -> None:
    directory.mkdir(mode=0o700)
    for path in _files_of(log):
        os.link(path, directory / path.name)  # a copy would need room, and fail at a bad sector
    if left_out:
        lines = (codec.encode(row._asdict() | {"data": msgspec.Raw(row.data)}) + b"\n" for row in left_out)
        (directory / LEFT_OUT_FILE).write_bytes(b"".join(lines))
    sync(directory)


def _replace(log: Path, new: Path) -> None:
    sync(new)
    wal_of(log).unlink(missing_ok=True)  # first, or SQLite would apply it to the new file
    shm_of(log).unlink(missing_ok=True)
    new.replace(log)
    sync(log.parent)
