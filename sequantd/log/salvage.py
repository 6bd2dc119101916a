"""Finding events in the bytes of a damaged log, without SQLite.

SQLite reaches a row only through the pages above it, and ignores a WAL from its first bad frame on. This searches
every page for what looks like a row of `events`. Rows are never changed, so one in an outdated page is as good as any.
The layout is described at https://www.sqlite.org/fileformat2.html.
"""

import io
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.scheduler.daemon_state import DAEMON

DEFAULT_PAGE_SIZE = 4096
PAGE_SIZES = [1 << power for power in range(9, 16)]
WAL_HEADER = struct.Struct(">16x8s8x")  # the salt, which changes each time that the WAL starts over
FRAME_HEADER = struct.Struct(">II8s8x")  # the page's number, the file's size if the frame ends a transaction, the salt
MAX_PAGE_NUMBER = 1 << 31
POINTER_BYTES = 4

VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
# A row's header: its own length, and a serial type for each column. JSON escapes NUL, so no event's text can forge one.
ROW_HEADER = re.compile(
    rb"[\x08-\x10]"
    rb"\x00"  # seq is the rowid, and is stored before the header
    rb"(%s)"  # stream
    rb"([\x01-\x04\x09])"  # version
    rb"([\x00-\x04\x09])"  # run
    rb"(\x3d)"  # time, a text of 24 bytes
    rb"(%s)"  # type
    rb"(%s)" % (VARINT, VARINT, VARINT)  # data
)
NULL = 0
ONE = 9  # the serial type of the integer 1, which takes no bytes
FIRST_TEXT = 13  # a text of n bytes has the serial type 13 + 2n


class Row(NamedTuple):
    """A row of `events`."""

    seq: int
    stream: str
    version: int
    run: int | None
    time: str
    type: str
    data: str

    def event(self) -> ev.Event:
        return codec.decode(self.data, ev.EVENT_TYPES[self.type])


class _Frame(NamedTuple):
    page: int
    offset: int  # of its content in the WAL
    ends_transaction: bool


def readable_rows(path: Path, wal: Path) -> Iterator[Row]:
    """Yield each event that can be read, in no order and often more than once. Either file may be missing."""
    with ExitStack() as stack:
        pages = _Pages(stack.enter_context(_open(path)), stack.enter_context(_open(wal)))
        for page in pages.every_version():
            yield from _rows_on(page, pages)


def last_acknowledged_seq(wal: Path) -> int:
    """Return a seq that a WAL shows to have been safely on disk, or 0.

    A power cut may tear the last transaction. But the one before was synced before that one began.
    """
    with wal.open("rb") as file:
        pages = _Pages(io.BytesIO(), file)
        return max(
            (row.seq for page in pages.of_last_transaction_but_one() for row in _rows_on(page, pages)), default=0
        )


def _open(path: Path) -> BinaryIO:
    if not path.exists():
        return io.BytesIO()
    return path.open("rb")


class _Pages:
    """The pages of a database and of its WAL."""

    def __init__(self, database: BinaryIO, wal: BinaryIO) -> None:
        self._database = database
        self._wal = wal
        self.size = int.from_bytes(_read(database, 16, 2))
        if self.size not in PAGE_SIZES:
            self.size = DEFAULT_PAGE_SIZE

        by_salt = self._committed_frames()
        (salt,) = WAL_HEADER.unpack(_read(wal, 0, WAL_HEADER.size))
        if salt not in by_salt:
            salt = next(iter(by_salt), b"")  # the newest frames are at the start
        self._current = by_salt.pop(salt, [])
        self._checkpointed = [frame for frames in by_salt.values() for frame in frames]
        self._latest = {frame.page: frame.offset for frame in self._current}

    def every_version(self) -> Iterator[bytes]:
        """Yield each version of each page, beginning with those that are most likely to be current."""
        for frame in reversed(self._current):
            yield _read(self._wal, frame.offset, self.size)
        for offset in range(0, _length(self._database), self.size):
            yield _read(self._database, offset, self.size)
        for frame in self._checkpointed:
            yield _read(self._wal, frame.offset, self.size)

    def of_last_transaction_but_one(self) -> Iterator[bytes]:
        later_ends = 0
        for frame in reversed(self._current):
            later_ends += frame.ends_transaction
            if later_ends == 2:
                yield _read(self._wal, frame.offset, self.size)

    def latest(self, number: int) -> bytes:
        if number in self._latest:
            return _read(self._wal, self._latest[number], self.size)
        return _read(self._database, (number - 1) * self.size, self.size)

    def _committed_frames(self) -> dict[bytes, list[_Frame]]:
        """Return the WAL's frames by their salt. Those of a transaction that never ended are left out."""
        committed: dict[bytes, list[_Frame]] = defaultdict(list)
        pending: dict[bytes, list[_Frame]] = defaultdict(list)
        frame_size = FRAME_HEADER.size + self.size
        for offset in range(WAL_HEADER.size, _length(self._wal) - frame_size + 1, frame_size):
            page, ends_transaction, salt = FRAME_HEADER.unpack(_read(self._wal, offset, FRAME_HEADER.size))
            if not 0 < page < MAX_PAGE_NUMBER:
                continue
            pending[salt].append(_Frame(page, offset + FRAME_HEADER.size, bool(ends_transaction)))
            if ends_transaction:
                committed[salt] += pending.pop(salt)
        return committed


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    """Return that many bytes. What is beyond the end of the file, or on a bad sector, reads as zeros."""
    try:
        file.seek(offset)
        return file.read(size).ljust(size, b"\0")
    except OSError:
        return bytes(size)


def _length(file: BinaryIO) -> int:
    return file.seek(0, 2)


def _rows_on(page: bytes, pages: _Pages) -> Iterator[Row]:
    for header in ROW_HEADER.finditer(page):
        row = _row_at(header, pages)
        if row:
            yield row


def _row_at(header: re.Match[bytes], pages: _Pages) -> Row | None:
    """Return the row that has this header, or None if it is none or is not whole."""
    page = header.string
    serial_types = [_varint(group) for group in header.groups()]
    sizes = [_size_of(serial_type) for serial_type in serial_types]
    payload_size = len(header[0]) + sum(sizes)

    # Before the header come the payload's size and then the rowid.
    rowid_start = _start_of_varint(page, end=header.start())
    size_bytes = _as_varint(payload_size)
    if header[0][0] != len(header[0]) or not page.endswith(size_bytes, 0, rowid_start):
        return None
    payload = _payload(page, header.start(), payload_size, pages)
    if payload is None:
        return None

    columns = []
    offset = len(header[0])
    for size in sizes:
        columns.append(payload[offset : offset + size])
        offset += size
    stream, version, run, time, type_name, data = columns
    try:
        row = Row(
            seq=_varint(page[rowid_start : header.start()]),
            stream=stream.decode(),
            version=_integer(serial_types[1], version) or 0,
            run=_integer(serial_types[2], run),
            time=time.decode(),
            type=type_name.decode(),
            data=data.decode(),
        )
        _validate(row)
    except (KeyError, ValueError, msgspec.DecodeError):
        return None
    return row


def _validate(row: Row) -> None:
    """Raise if the daemon could not read the row, or would never have written it."""
    row.event()
    if ev.timestamp(datetime.fromisoformat(row.time)) != row.time or not row.seq or not row.version:
        raise ValueError(row)
    if row.stream != DAEMON and (not IssueRef(row.stream) or not row.run or "\0" in row.stream):
        raise ValueError(row)


def _payload(page: bytes, start: int, size: int, pages: _Pages) -> bytes | None:
    """Return a row's bytes. What does not fit on its own page is in a chain of overflow pages."""
    most_on_page = pages.size - 35
    if size <= most_on_page:
        return page[start : start + size]

    least_on_page = (pages.size - 12) * 32 // 255 - 23
    on_page = least_on_page + (size - least_on_page) % (pages.size - POINTER_BYTES)
    if on_page > most_on_page:
        on_page = least_on_page
    payload = bytearray(page[start : start + on_page])
    number = int.from_bytes(page[start + on_page : start + on_page + POINTER_BYTES])
    while number and len(payload) < size:
        overflow = pages.latest(number)
        number = int.from_bytes(overflow[:POINTER_BYTES])
        payload += overflow[POINTER_BYTES:]
    if number or len(payload) < size:
        return None
    return bytes(payload[:size])


def _size_of(serial_type: int) -> int:
    if serial_type >= FIRST_TEXT:
        return (serial_type - FIRST_TEXT) // 2
    if serial_type == ONE:
        return 0
    return serial_type


def _integer(serial_type: int, data: bytes) -> int | None:
    if serial_type == NULL:
        return None
    if serial_type == ONE:
        return 1
    return int.from_bytes(data)


def _varint(data: bytes) -> int:
    """Decode a number of which each byte holds seven bits. All bytes but the last have the eighth set."""
    number = 0
    for byte in data:
        number = number << 7 | byte & 0x7F
    return number


def _as_varint(number: int) -> bytes:
    data = [number & 0x7F]
    while number > 0x7F:
        number >>= 7
        data.append(number & 0x7F | 0x80)
    return bytes(reversed(data))


def _start_of_varint(page: bytes, *, end: int) -> int:
    start = max(end - 1, 0)
    while start > max(end - 5, 0) and page[start - 1] & 0x80:
        start -= 1
    return start
