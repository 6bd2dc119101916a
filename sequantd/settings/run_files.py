"""What a run was opened with and the log must not hold, being secret or bulky. It is kept in a file beside the log."""

import os
from typing import Any

import msgspec

from sequantd.errors import StepError
from sequantd.model.refs import IssueRef
from sequantd.model.value import Value
from sequantd.paths import Paths


class OwnPrompt(Value, omit_defaults=True):
    instead: str | None = None  # of the built-in one
    more: str = ""


class RunFiles(Value, omit_defaults=True):
    env: dict[str, str] = msgspec.field(default_factory=dict)
    prompts: dict[str, OwnPrompt] = msgspec.field(default_factory=dict)
    mcp: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)


def save_run_files(paths: Paths, ref: IssueRef, run_files: RunFiles) -> RunFiles:
    """Returns that of the run before."""
    path = paths.run_files(ref)
    try:
        before = load_run_files(paths, ref)
    except StepError:
        before = RunFiles()
    if run_files == RunFiles():
        path.unlink(missing_ok=True)
    elif run_files != before:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with path.with_suffix(".new").open("wb") as file:
            file.write(msgspec.json.encode(run_files))
            file.flush()
            os.fsync(file.fileno())
        path.with_suffix(".new").replace(path)
    return before


def load_run_files(paths: Paths, ref: IssueRef) -> RunFiles:
    try:
        return msgspec.json.decode(paths.run_files(ref).read_bytes(), type=RunFiles)
    except (OSError, msgspec.DecodeError) as error:
        message = "The variables, prompts or MCP servers that the run began with are gone. A retry reads them again."
        raise StepError("environment", message) from error
