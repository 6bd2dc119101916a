"""Cutting what a client sends into lines."""

import pytest
import trio.testing
from anyio.streams.buffered import BufferedByteReceiveStream

from sequantd.protocol import MAX_REQUEST_BYTES as LIMIT
from sequantd.server.listener import _AnyioStream, _read_line


@pytest.mark.parametrize(
    ("sent", "ends_with_newline", "read"),
    [
        ([], False, []),
        ([3, 0, 5], True, [3, 0, 5]),
        ([3, 5], False, [3, 5]),
        ([LIMIT, 2], True, [LIMIT, 2]),
        ([LIMIT + 1, 2], True, [LIMIT + 1, 2]),
        ([3 * LIMIT + 9, 2], True, [LIMIT + 1, 2]),
        ([2, 2 * LIMIT + 9], False, [2, LIMIT + 1]),
    ],
)
async def test_a_line_that_is_too_long_is_cut_short_and_the_next_is_whole(sent, ends_with_newline, read):
    stream = trio.testing.MemoryReceiveStream()
    stream.put_data(b"\n".join(b"x" * length for length in sent) + (b"\n" if ends_with_newline else b""))
    stream.put_eof()
    reader = BufferedByteReceiveStream(_AnyioStream(stream))
    assert [len(await _read_line(reader)) for _ in read] == read
    assert await _read_line(reader) is None
