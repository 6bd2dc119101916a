"""Damaging a log, as a disk would."""

import sqlite3
from contextlib import closing

PAGE = 4096


def zero(path, offset, length=PAGE):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(length))


def zero_root_of(path, name):
    """Zeroes the first page of a table or an index."""
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()
    zero(path, (page - 1) * PAGE)


def spoil_events(path, seqs):
    """Zeroes the start of each of these events, and leaves the rest of its page."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DROP TRIGGER events_no_update; PRAGMA secure_delete = ON")
        with db:
            db.executemany("UPDATE events SET data = char(0) || substr(data, 2) WHERE seq = ?", [[seq] for seq in seqs])
        db.execute("CREATE TRIGGER events_no_update BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'no'); END")
        db.execute("VACUUM")  # or an outdated page might still hold them
