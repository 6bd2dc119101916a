"""Where Claude Code keeps sessions. `config` is its own directory, which also holds the user's sessions."""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

MAX_NAME_LENGTH = 200
# Without a sandbox, it also leaves something under a session's id in each of these.
SIDE_DIRECTORIES = ("file-history", "session-env", "tasks")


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


def remove(config: Path, worktree: Path, sessions: Collection[str]) -> None:
    """Remove these sessions, and the worktree's directory if that leaves it empty."""
    for path in files(config, worktree, sessions):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    with suppress(OSError):  # it is not empty, or is gone
        directory(config, worktree).rmdir()
