"""What SQLite can still read in a damaged log besides its events: the index and the projections.

They hold no event. But they tell which events there were, and how each issue stood.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.forge_words import DEFAULT_WORDS, ForgeWords
from sequantd.model.refs import IssueRef
from sequantd.model.value import Value
from sequantd.scheduler.daemon_state import DAEMON

T = TypeVar("T")
INDEX_QUERY = "SELECT stream, version, seq FROM events ORDER BY stream {0}, version {0}"


class StoredView(Value):
    """The fields that an issue's view has had in every format."""

    ref: IssueRef
    title: str
    status: str
    run: int
    branch: str
    worktree: str | None = None
    checkout: str = ""
    forge: ForgeWords = DEFAULT_WORDS


class StoredQueue(Value):
    """What a person has decided about the queue."""

    paused: bool = False
    intakes: tuple[ev.IntakeAdded, ...] = ()


@dataclass
class Remains:
    """Any of these may be incomplete."""

    format: int = 0
    lengths: dict[str, int] = field(default_factory=dict)  # the last version of each stream
    last_seq: int = 0
    end_is_known: bool = False  # no event came after `last_seq`
    views: dict[str, StoredView] = field(default_factory=dict)
    queue: StoredQueue | None = None
    cursors: list[tuple[str, int]] = field(default_factory=list)


def read_remains(copy: Path) -> Remains:
    """Read a copy of the damaged log, which SQLite is free to change."""
    remains = Remains()
    with closing(sqlite3.connect(copy)) as db:
        # With this, SQLite also opens a file that was cut short, or whose schema is partly unreadable.
        list(_rows(db, "PRAGMA writable_schema = ON"))
        for (version,) in _rows(db, "PRAGMA user_version"):
            remains.format = version
        _read_index(db, remains)
        for (seq,) in _rows(db, "SELECT coalesce(max(seq), 0) FROM events"):
            remains.last_seq = max(remains.last_seq, seq)
            remains.end_is_known = True
        for order in ("ASC", "DESC"):  # up to the damage, from either end
            for view in _decoded(db, f"SELECT view FROM status ORDER BY rowid {order}", StoredView):
                remains.views[view.ref] = view
        for queue in _decoded(db, "SELECT state FROM account", StoredQueue):
            remains.queue = queue
        remains.cursors = list(_rows(db, "SELECT name, seq FROM cursors WHERE typeof(seq) = 'integer'"))
    return remains


def _read_index(db: sqlite3.Connection, remains: Remains) -> None:
    """Read the index of streams and versions: whole, or else up to the damage from either end."""
    for order in ("ASC", "DESC"):
        with suppress(sqlite3.Error, TypeError, ValueError):
            for stream, version, seq in db.execute(INDEX_QUERY.format(order)):
                if stream not in remains.lengths and stream != DAEMON:
                    IssueRef(str(stream))  # raises if the name is damaged
                remains.lengths[stream] = max(remains.lengths.get(stream, 0), version)
                remains.last_seq = max(remains.last_seq, seq)
            remains.end_is_known = True
            return


def _rows(db: sqlite3.Connection, sql: str) -> Iterator[Any]:
    """Yield a query's rows, up to the first that cannot be read."""
    with suppress(sqlite3.Error, UnicodeDecodeError):
        yield from db.execute(sql)


def _decoded(db: sqlite3.Connection, sql: str, kind: type[T]) -> Iterator[T]:
    for (text,) in _rows(db, sql):
        with suppress(msgspec.DecodeError, TypeError, ValueError):
            yield codec.decode(text, kind)
