"""The base of everything that is logged, folded or sent."""

from typing import Annotated, dataclass_transform

import msgspec

IDENTIFIER = msgspec.Meta(extra={"identifier": True})
# A string that is looked up or run, such as a commit, a path or a command. Masking would change what it names, so it is
# stored as it is. Secrets are masked in every other string. Never mark a field that an agent fills with free text.
Identifier = Annotated[str, IDENTIFIER]


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))  # mypy misses that `frozen` is inherited
class Value(msgspec.Struct, frozen=True):
    """An immutable record. A field added to a logged one needs a default, so that old logs still open."""
