"""Masking secrets: replacing their known values with `***`, since nothing can be taken out of the log afterwards.

Finding unknown secrets by their form, so that they are not committed, is the job of `git/secret_scan.py`.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec

from sequantd.model.refs import IssueRef
from sequantd.model.value import IDENTIFIER, Value
from sequantd.text import CUT, ELLIPSIS
from sequantd.variables import AGENT_SIGN_IN, CREDENTIALS, MIN_SECRET_LENGTH, PLAIN_WORD, secrets_in, select

V = TypeVar("V", bound=Value)
MASK = "***"


class Secrets:
    """The secret values to mask.

    The daemon's and the agents' tokens are masked in every stream. The secrets among a run's variables are masked
    only in that issue's stream.
    """

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._values: dict[str | None, set[str]] = {}  # by stream, or None for every stream
        self._loaded: set[str] = set()
        # Adds a stream's secrets when they are first needed. They are not stored, so a restart forgets them.
        self.load: Callable[[str], None] = lambda ref: None
        for _, value in secrets_in(select(environ, CREDENTIALS, AGENT_SIGN_IN)):
            self.add(value)

    def add(self, value: str, ref: str | None = None) -> None:
        """Mask a value from now on, in one stream or for None in all. A very short one would match ordinary text."""
        if len(value.strip()) >= MIN_SECRET_LENGTH:
            self._values.setdefault(ref, set()).add(value.strip())

    def of(self, ref: str | None) -> set[str]:
        """Return the secrets of one stream, or for None those of every stream."""
        if ref and ref not in self._loaded:
            self._loaded.add(ref)
            self.load(ref)
        return set(self._values.get(ref, ()))

    def mask(self, text: str, ref: str | None = None) -> str:
        """Return the text with secrets masked."""
        return _mask_text(text, self._needles(ref))

    def masker(self, ref: str) -> Callable[[str], str]:
        """Return a function that masks the secrets that are known now. Unlike `mask`, a thread may call it."""
        return partial(_mask_text, needles=self._needles(ref))

    def masked(self, value: V, ref: str) -> V:
        """Return a copy of an event or a state, with secrets masked in every string that is not an `Identifier`."""
        copy: V = _mask_value(value, self._needles(ref), is_text=True)
        return copy

    def _needles(self, ref: str | None) -> list[str]:
        """Return the strings to search for, longest first.

        Tools indent, escape and join lines, so each line of a secret counts too, unless it is short or a plain word.
        """
        whole = self.of(None) | self.of(ref)
        lines = {line.strip() for secret in whole for line in secret.splitlines()}
        distinctive = {line for line in lines if len(line) >= MIN_SECRET_LENGTH and not PLAIN_WORD.fullmatch(line)}
        return sorted(whole | distinctive, key=len, reverse=True)


def _mask_value(value: Any, needles: list[str], *, is_text: bool) -> Any:
    """Return a copy of any value with its strings masked. `is_text` is False where a string is an identifier."""
    if isinstance(value, Value):
        text_fields = _text_fields(type(value))
        fields = {
            name: _mask_value(item, needles, is_text=name in text_fields)
            for name, item in msgspec.structs.asdict(value).items()
        }
        return msgspec.structs.replace(value, **fields)
    if isinstance(value, dict):
        return dict(_mask_value(pair, needles, is_text=is_text) for pair in value.items())
    if isinstance(value, tuple | list | set | frozenset):
        return type(value)(_mask_value(item, needles, is_text=is_text) for item in value)
    if isinstance(value, IssueRef):
        return value
    if isinstance(value, str):
        if is_text:
            value = _mask_text(value, needles)
        return value.encode(errors="replace").decode()  # JSON cannot hold a lone surrogate
    return value


@cache
def _text_fields(kind: type[Value]) -> frozenset[str]:
    return frozenset(field.name for field in msgspec.structs.fields(kind) if _holds_text(field.type))


def _holds_text(annotation: Any) -> bool:
    """Return whether a type can hold a string that is neither an `Identifier` nor one of a fixed set."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Literal or (origin is Annotated and IDENTIFIER in arguments):
        return False
    if arguments:
        return any(_holds_text(argument) for argument in arguments)
    return annotation in (str, Any, object, dict, list, tuple)


def _mask_text(text: str, needles: list[str]) -> str:
    for needle in needles:
        text = text.replace(needle, MASK)
    if ELLIPSIS in text:
        text = _mask_cut_secrets(text, needles)
    return text


def _mask_cut_secrets(text: str, needles: list[str]) -> str:
    """Mask the start or the end of a secret, where `clip` or `excerpt` has cut through it."""
    started = [needle for needle in needles if needle[:MIN_SECRET_LENGTH] in text]
    text = _mask_starts_before(ELLIPSIS, text, started)
    text = _mask_starts_before(CUT, text, started)
    if CUT not in text:
        return text
    # Read backwards, the end of a secret after a cut is its start before one.
    return _mask_starts_before(CUT[::-1], text[::-1], [needle[::-1] for needle in needles])[::-1]


def _mask_starts_before(cut: str, text: str, needles: list[str]) -> str:
    """Mask the longest start of a secret that comes just before each `cut`."""
    if not needles:
        return text
    # A text may have very many cuts, so each is first looked up by the few characters before it.
    starts = defaultdict(list)
    for needle in needles:
        for length in range(MIN_SECRET_LENGTH, len(needle)):
            starts[needle[length - MIN_SECRET_LENGTH : length]].append((needle, length))

    pieces = text.split(cut)
    for index, piece in enumerate(pieces[:-1]):
        candidates = starts.get(piece[-MIN_SECRET_LENGTH:], ())
        longest = max((length for needle, length in candidates if piece.endswith(needle[:length])), default=0)
        if longest:
            pieces[index] = piece[:-longest] + MASK
    return cut.join(pieces)
