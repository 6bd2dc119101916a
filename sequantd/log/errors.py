"""Turning SQLite's errors into ours: the log either cannot be written for now, or is damaged."""

import sqlite3
from pathlib import Path

from sequantd.errors import LogDamaged, LogUnwritable
from sequantd.log.files import OpenFiles

TRANSIENT_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}
DAMAGE_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


class ErrorTranslator:
    """A context manager that translates SQLite's errors. It goes around every use of the database.

    Once it has seen damage, entering it raises `LogDamaged`, so that nothing more is written to the file. It does
    the same once the open `files` are no longer where they were.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._damage: object = None
        self.files: OpenFiles | None = None

    def damaged(self, why: object) -> LogDamaged:
        """Mark the log as damaged, and return the error to raise."""
        self._damage = why
        return LogDamaged(self._path, why)

    def __enter__(self) -> None:
        if self._damage:
            raise self.damaged(self._damage)
        if self.files:
            self.files.check()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the higher bits say which kind of I/O error it is
        if code in TRANSIENT_CODES:
            raise LogUnwritable(f"the log {self._path} cannot be written: {error}") from error
        if code in DAMAGE_CODES:
            raise self.damaged(error) from error
