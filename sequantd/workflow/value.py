"""The base of everything that is logged, folded or sent."""

from typing import dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))  # mypy misses that `frozen` is inherited
class Value(msgspec.Struct, frozen=True):
    """An immutable record. A field added to a logged one needs a default, so that old logs still open."""
