"""Telling a log that cannot be written for now from one that is damaged."""

import sqlite3
from pathlib import Path

from sequantd.errors import LogDamaged, LogUnwritable

PASSING = {
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN),
    *(sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY),
}
DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


class ErrorTranslator:
    """Around every use of the database. Once damage has been seen, it lets nothing through."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._damage: object = None

    def damaged(self, why: object) -> LogDamaged:
        self._damage = why
        return LogDamaged(self._path, why)

    def __enter__(self) -> None:
        if self._damage:
            raise self.damaged(self._damage)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the rest says which kind of I/O error it is
        if code in PASSING:
            raise LogUnwritable(f"the log {self._path} cannot be written: {error}") from error
        if code in DAMAGE:
            raise self.damaged(error) from error
