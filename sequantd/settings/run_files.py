"""What a run was opened with and the log must not hold, being secret or bulky. It is kept in a file beside the log."""

import os
from typing import Any

import msgspec

from sequantd.errors import StepError
from sequantd.model.value import Value
from sequantd.paths import Places


class OwnPrompt(Value, omit_defaults=True):
    instead: str | None = None  # of the built-in one
    more: str = ""


class Kit(Value, omit_defaults=True):
    env: dict[str, str] = msgspec.field(default_factory=dict)
    prompts: dict[str, OwnPrompt] = msgspec.field(default_factory=dict)
    mcp: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)


def keep_kit(places: Places, ref: str, kit: Kit) -> Kit:
    """Returns that of the run before."""
    path = places.kit(ref)
    try:
        before = load_kit(places, ref)
    except StepError:
        before = Kit()
    if kit == Kit():
        path.unlink(missing_ok=True)
    elif kit != before:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with path.with_suffix(".new").open("wb") as file:
            file.write(msgspec.json.encode(kit))
            file.flush()
            os.fsync(file.fileno())
        path.with_suffix(".new").replace(path)
    return before


def load_kit(places: Places, ref: str) -> Kit:
    try:
        return msgspec.json.decode(places.kit(ref).read_bytes(), type=Kit)
    except (OSError, msgspec.DecodeError) as error:
        message = "The variables, prompts or MCP servers that the run began with are gone. A retry reads them again."
        raise StepError("environment", message) from error
