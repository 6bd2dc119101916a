"""The log's files on disk: noticing that one is no longer where it was opened, and saving what it held.

SQLite goes on writing to a file that has been deleted, and all of that is lost when the daemon stops. But until then
the daemon can still read it.
"""

import os
import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from sequantd.errors import LogDamaged, UserError


class LogGone(LogDamaged):
    """The open log was deleted, moved or replaced. The daemon saves it, and stops."""

    def __init__(self, path: Path) -> None:
        message = f"the log {path} was deleted or replaced while the daemon ran"
        remedy = "Nothing was changed. The daemon saves its events and stops; start it, and try again."
        UserError.__init__(self, message, remedy, "failed")


class _Identity(NamedTuple):
    device: int
    inode: int


class OpenFiles:
    """The files that an open log has. It never opens them, since closing one would drop SQLite's locks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened = {file: _identity(file) for file in (path, wal_of(path), shm_of(path))}
        self._size = path.stat().st_size

    def check(self) -> None:
        """Raise unless what is written to the open files will be found at the next start."""
        if any(_identity(file) != identity for file, identity in self._opened.items()):
            raise LogGone(self._path)
        size = self._path.stat().st_size
        if size < self._size:  # events are only ever added
            raise LogDamaged(self._path, "it was cut short or overwritten while the daemon ran")
        self._size = size

    def save(self, connection: sqlite3.Connection, now: datetime) -> Path:
        """Write the open log to its old place, or beside another file that is there now. Return where it is."""
        path = self._path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        saved = unused_name(path.with_name(f"{path.name}.saved"), now)
        try:
            with closing(sqlite3.connect(saved)) as copy:
                connection.backup(copy)
        except sqlite3.Error:
            saved.unlink(missing_ok=True)
            raise

        is_replaced = _identity(path) not in (None, self._opened[path])
        for file in (wal_of(path), shm_of(path)):
            if _identity(file) == self._opened[file]:  # SQLite would apply our WAL to whatever file it finds
                file.unlink(missing_ok=True)
        if not is_replaced:
            saved = saved.replace(path)
        sync(path.parent)
        return saved


def wal_of(log: Path) -> Path:
    return log.with_name(f"{log.name}-wal")


def shm_of(log: Path) -> Path:
    return log.with_name(f"{log.name}-shm")


def unused_name(stem: Path, now: datetime) -> Path:
    """Return the path with the time added, and also a number if that is taken."""
    path = Path(f"{stem}-{now:%Y%m%dT%H%M%SZ}")
    candidates = (Path(f"{path}-{number}") for number in count(2))
    if not path.exists():
        return path
    return next(candidate for candidate in candidates if not candidate.exists())


def sync(path: Path) -> None:
    """Put a file, or the names in a directory, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _identity(path: Path) -> _Identity | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return _Identity(status.st_dev, status.st_ino)
