"""Where Claude Code keeps sessions. `config` is its own directory, which also holds the user's sessions."""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from sequantd.model.results import Usage

MAX_NAME_LENGTH = 200
# Without a sandbox, it also leaves something under a session's id in each of these.
SIDE_DIRECTORIES = ("file-history", "session-env", "tasks")


class _ModelUsage(msgspec.Struct, rename="camel"):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cost_usd: float = msgspec.field(default=0, name="costUSD")


class _CostState(msgspec.Struct, rename="camel"):
    """The line that Claude Code adds to a session as it exits. A resumed session's total starts from the last one."""

    type: Literal["cost-state"]
    cost_usd: float = msgspec.field(name="totalCostUSD")
    model_usage: dict[str, _ModelUsage] = {}


def directory(config: Path, worktree: Path) -> Path:
    """Return the directory of the sessions that begin in a worktree."""
    return config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(worktree.resolve()))[:MAX_NAME_LENGTH]


def files(config: Path, worktree: Path, sessions: Collection[str]) -> list[Path]:
    """Return the files and directories of these sessions. A person may have had others in the same worktree."""
    own = directory(config, worktree)
    candidates = []
    for session in sorted(sessions):
        candidates += [own / f"{session}.jsonl", own / session]
        candidates += [config / name / session for name in SIDE_DIRECTORIES]
    return [path for path in candidates if path.exists() and not path.is_symlink()]


def saved_usage(config: Path, worktree: Path, session: str) -> Usage | None:
    """Return the running total with which a session would be resumed, or None if it has saved none."""
    file = directory(config, worktree) / f"{session}.jsonl"
    if file.is_symlink() or not file.is_file():
        return None
    last = None
    with suppress(OSError), file.open("rb") as lines:
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # any other kind of line
                last = msgspec.json.decode(line, type=_CostState)
    if last is None:
        return None
    models = last.model_usage
    return Usage(
        model=max(models, key=lambda name: models[name].cost_usd, default=None),
        input_tokens=sum(model.input_tokens for model in models.values()),
        output_tokens=sum(model.output_tokens for model in models.values()),
        cache_read_tokens=sum(model.cache_read_input_tokens for model in models.values()),
        cache_write_tokens=sum(model.cache_creation_input_tokens for model in models.values()),
        cost_usd=last.cost_usd,
    )


def remove(config: Path, worktree: Path, sessions: Collection[str]) -> None:
    """Remove these sessions, and the worktree's directory if that leaves it empty."""
    for path in files(config, worktree, sessions):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    with suppress(OSError):  # it is not empty, or is gone
        directory(config, worktree).rmdir()
