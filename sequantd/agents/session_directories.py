"""Keeps the sessions of an agent that is given a home of its own for each one.

No session can read another, so a reviewer never sees what the author thought. `clean` frees one by its directory.
"""

import os
import shutil
import stat
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sequantd.model.names import directory_name
from sequantd.model.results import Usage


@dataclass(frozen=True)
class SessionDirectory:
    """One session's files. The agent can write only `home`."""

    path: Path

    @property
    def home(self) -> Path:
        return self.path / "home"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.home.mkdir(exist_ok=True)

    def agents_id(self) -> str | None:
        """Return the id that the agent chose for the session, or None if it never began one."""
        try:
            return (self.path / "id").read_text() or None
        except FileNotFoundError:
            return None

    def save_agents_id(self, agents_id: str) -> None:
        (self.path / "id").write_text(agents_id)

    def usage(self) -> Usage:
        """Return the session's running total, for a driver that has to keep it itself."""
        try:
            return msgspec.json.decode((self.path / "usage.json").read_bytes(), type=Usage)
        except (FileNotFoundError, msgspec.DecodeError):  # a power cut may have emptied it
            return Usage()

    def save_usage(self, total: Usage) -> None:
        (self.path / "usage.json").write_bytes(msgspec.json.encode(total))


@dataclass(frozen=True)
class SessionDirectories:
    """All sessions of one agent, by worktree and then by the id that the log has."""

    state: Path  # the daemon's directory
    agent: str

    def of(self, worktree: Path, session: str) -> SessionDirectory:
        return SessionDirectory(self._parent(worktree) / session)

    def files(self, worktree: Path, sessions: Collection[str]) -> list[Path]:
        """Return the directories of those of the sessions that exist."""
        paths = [self.of(worktree, session).path for session in sorted(sessions)]
        return [path for path in paths if path.exists()]

    def remove(self, worktree: Path, sessions: Collection[str]) -> None:
        for path in self.files(worktree, sessions):
            remove_directory(path)
        parent = self._parent(worktree)
        if parent.is_dir() and not any(parent.iterdir()):
            parent.rmdir()

    def _parent(self, worktree: Path) -> Path:
        return self.state.resolve() / "sessions" / self.agent / directory_name(str(worktree))


def keep_only(directory: Path, is_kept: Callable[[Path], bool]) -> None:
    """Remove everything below a directory but the regular files that `is_kept` accepts. No link is followed."""
    directory.chmod(0o700)
    for path in directory.iterdir():
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            keep_only(path, is_kept)
            if not any(path.iterdir()):
                path.rmdir()
        elif not (stat.S_ISREG(mode) and is_kept(path)):
            path.unlink()


def remove_directory(directory: Path) -> None:
    """Remove a directory if it exists, even if an agent has made a part of it read-only."""
    if os.path.lexists(directory):
        keep_only(directory, lambda path: False)
        shutil.rmtree(directory)
