"""The guard's rules for paths: where an agent may write, and which files it may not read."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sequantd.agents.driver import GuardScope
from sequantd.process.sandbox.host_paths import CACHES, SECRETS
from sequantd.secret_patterns import is_secret_file

SCRATCH_DIRECTORIES = ("/tmp", "/var/tmp", "/dev", "/proc")


class PathRules:
    """Decides whether the agent may write, remove or read a path. Every path given must have its links resolved."""

    def __init__(self, worktree: Path, variables: Mapping[str, str], scope: GuardScope) -> None:
        self.worktree = worktree
        self.home = _real(variables.get("HOME", "/nonexistent"))
        self.git_dir = _real(scope.git_dir or scope.checkout / ".git")
        # What the agent has made in this session.
        self.created_files: set[Path] = set()
        self.added_worktrees: set[Path] = set()
        self._scope = scope
        self._private = [_real(path) for path in scope.private]
        self._writable = [_real(path) for path in scope.writable]
        self._scratch = [
            _real(name) for name in (*SCRATCH_DIRECTORIES, variables.get("TMPDIR", "")) if name.startswith("/")
        ]
        caches = [self.home / name for name in CACHES] + [Path(variables.get("XDG_CACHE_HOME", ""))]
        self._caches = [_real(path) for path in caches if path.is_absolute()]

    def may_write(self, path: Path) -> bool:
        """Whether the path is in the worktree, a scratch or cache directory, or one that the settings make writable.

        The nearest known directory above the path decides, since a home can be in /tmp and a worktree in a home.
        """
        protected = {self.home, *self._private, *self._user_directories(), self.worktree / ".git"}
        for place in (path, *path.parents):
            if place == self.worktree or place in self._writable:
                return True
            if place in protected:
                return False
            if place in self._scratch or place in self._caches:
                return True
        return False

    def may_remove(self, path: Path) -> bool:
        """Whether the path is writable and, if it is a directory, has nobody else's files further down."""
        if path.is_relative_to(self.worktree):
            return self.may_write(path)
        protected = (self.home, *self._private, *self._user_directories())
        return self.may_write(path) and not any(each.is_relative_to(path) for each in protected)

    def is_in_another_checkout(self, path: Path) -> bool:
        """Whether the path is in the user's checkout, or in a worktree of it that is not the agent's."""
        return _under(path, *self._user_directories()) and not self.may_write(path)

    def has_missing_worktree(self) -> bool:
        """Whether someone else's worktree has been moved or is not mounted, so that `git worktree prune` drops it."""
        return not all(os.path.lexists(worktree / ".git") for worktree in self._other_worktrees())

    async def is_secret(self, path: Path) -> bool:
        """Whether the path may hold the user's or the daemon's secrets, so that the agent may not read it."""
        if path in self.created_files:
            return False
        if path.is_relative_to(self.worktree):
            name = str(path.relative_to(self.worktree))
            return is_secret_file(name) and os.path.isfile(path) and not await self._scope.is_tracked(name)  # noqa: PTH113
        long_tool_results = self.home / ".claude/projects"  # Claude Code saves them there for the agent to read
        if _under(path, long_tool_results, *self._scope.readable, *self._writable):
            return False
        if re.fullmatch(r"/proc/\d+/environ", str(path)):
            return True
        home_secrets = [self.home / name for name in SECRETS]
        if _under(path, *self._private, *home_secrets):
            return True
        is_scratch = _under(path, *self._scratch) and self.may_write(path)
        is_system_file = _under(path, Path("/etc/ssl"), Path("/usr"))  # a `.pem` there is a public certificate
        if is_scratch or is_system_file:
            return False
        return is_secret_file(path.name) and os.path.isfile(path)  # noqa: PTH113

    def _user_directories(self) -> Iterator[Path]:
        """The user's checkout, its git directory, and its worktrees other than the agent's."""
        yield _real(self._scope.checkout)
        yield self.git_dir
        yield from self._other_worktrees()

    def _other_worktrees(self) -> Iterator[Path]:
        for record in self.git_dir.glob("worktrees/*/gitdir"):
            with suppress(OSError, ValueError):
                worktree = _real(record.parent / record.read_text().strip()).parent
                if worktree != self.worktree and worktree not in self.added_worktrees:
                    yield worktree


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _under(path: Path, *directories: Path) -> bool:
    return any(path.is_relative_to(directory) for directory in directories)
