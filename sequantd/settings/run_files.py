"""A run's variables, prompts and MCP servers. They are secret or bulky, so they are kept in a file beside the log."""

import os
from typing import Any

import msgspec

from sequantd.errors import StepError
from sequantd.model.value import Value
from sequantd.paths import Paths


class CustomPrompt(Value, omit_defaults=True):
    """A project's changes to the prompt of one phase."""

    instead: str | None = None  # replaces the built-in prompt
    more: str = ""  # is appended


class RunFiles(Value, omit_defaults=True):
    """What was read from the project's files when the run was opened."""

    env: dict[str, str] = msgspec.field(default_factory=dict)
    prompts: dict[str, CustomPrompt] = msgspec.field(default_factory=dict)  # by phase
    mcp: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)  # by server


def save_run_files(paths: Paths, name: str, run_files: RunFiles) -> RunFiles:
    """Store a new run's files atomically, and return those of the run before. `name` is as in `Paths.run_files`."""
    path = paths.run_files(name)
    try:
        previous = load_run_files(paths, name)
    except StepError:
        previous = RunFiles()
    if run_files == RunFiles():
        path.unlink(missing_ok=True)
    elif run_files != previous:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        partial = path.with_suffix(".new")
        with partial.open("wb") as file:
            file.write(msgspec.json.encode(run_files))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    return previous


def load_run_files(paths: Paths, name: str) -> RunFiles:
    """Read the latest run's files. Raise `StepError` if there are none, as for a run whose `RunFiles` were empty."""
    try:
        return msgspec.json.decode(paths.run_files(name).read_bytes(), type=RunFiles)
    except (OSError, msgspec.DecodeError) as error:
        message = "The variables, prompts or MCP servers that the run began with are gone. A retry reads them again."
        raise StepError("environment", message) from error
