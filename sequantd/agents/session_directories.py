"""Keeps the sessions of an agent that is given a home of its own for each one.

No session can read another, so a reviewer never sees what the author thought. `clean` frees one by its directory.
"""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sequantd.model.names import directory_name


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
            shutil.rmtree(path, ignore_errors=True)
        parent = self._parent(worktree)
        if parent.is_dir() and not any(parent.iterdir()):
            parent.rmdir()

    def _parent(self, worktree: Path) -> Path:
        return self.state.resolve() / "sessions" / self.agent / directory_name(str(worktree))
