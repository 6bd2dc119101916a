"""JSON for the values that are logged or sent. It is msgspec, taught that an `IssueRef` is a string."""

from typing import Any, TypeVar

import msgspec

from sequantd.model.refs import IssueRef

T = TypeVar("T")


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_to_text)


def decode(data: bytes | str, kind: type[T]) -> T:
    return msgspec.json.decode(data, type=kind, dec_hook=from_text)


def to_builtins(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_to_text)


def convert(value: object, kind: type[T]) -> T:
    return msgspec.convert(value, kind, dec_hook=from_text)


def _to_text(value: object) -> str:
    if not isinstance(value, IssueRef):
        raise TypeError(f"{type(value).__name__} cannot be encoded")
    return str(value)


def from_text(kind: type, value: object) -> IssueRef:
    if kind is not IssueRef or not isinstance(value, str):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return IssueRef(value)
