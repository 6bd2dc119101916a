"""Searches a file of any size for what may be a secret.

It goes a piece at a time, to bound the memory. And a regular expression holds the interpreter's lock until it returns,
so one search of a large text would stall the event loop even from a thread.
"""

from collections.abc import Iterator, Mapping
from typing import IO, NamedTuple

from sequantd.secret_patterns import KEY, kind_of_key

PIECE_BYTES = 1 << 17
KEY_BODY_CHARACTERS = 300
KEY_REACH = 1024  # more than any key's pattern looks at, with the body of a private key


class Candidate(NamedTuple):
    """A possible secret."""

    line: int
    kind: str
    value: str  # its bytes, as Latin-1


def search(file: IO[bytes], known: Mapping[str, str]) -> Iterator[list[Candidate]]:
    """Yield the candidates that start in each piece of a file, in order. `known` has the kind of each known secret."""
    kinds = {secret.encode(errors="replace").decode("latin-1"): kind for secret, kind in known.items()}
    reach = max([KEY_REACH, *map(len, kinds)])
    offset = 0
    line = 1
    while True:
        # The text has one character before the piece, and as much after it as a secret that starts in it may need.
        start = min(offset, 1)
        file.seek(offset - start)
        text = file.read(start + PIECE_BYTES + reach).decode("latin-1")
        if len(text) <= start:
            return
        end = start + PIECE_BYTES
        candidates = []
        for position, kind, value in sorted(_matches(text, start, kinds)):
            if position < end:
                line += text.count("\n", start, position)
                start = position
                candidates.append(Candidate(line, kind, value))
        yield candidates
        line += text.count("\n", start, end)
        offset += PIECE_BYTES


def _matches(text: str, start: int, kinds: Mapping[str, str]) -> Iterator[tuple[int, str, str]]:
    """Yield the position, the kind and the value of each possible secret. A known one is given only once."""
    for value, kind in kinds.items():
        position = text.find(value, start)
        if position >= 0:
            yield position, kind, value
    for match in KEY.finditer(text, start):
        value = match[0]
        if value in kinds:
            continue
        if value.startswith("-"):  # every private key has the same first line, so its body stands for it
            following = text[match.end() : match.end() + KEY_BODY_CHARACTERS]
            value = max(following.split(), key=len, default="")
        if value:
            yield match.start(), f"what looks like {kind_of_key(match)}", value
