"""Moves untracked files out of the way of a rebase or a merge whose other side tracks their paths.

git would overwrite an ignored one without a word, and refuse to go on at any other.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sequantd.git.artifacts import directories_above
from sequantd.git.worktree import Worktree, move_files

DISPLACED = "sequantd-displaced"  # in the worktree's git directory


@dataclass(frozen=True)
class Displaced:
    """The directory in which those files wait, until they are put back or kept elsewhere."""

    worktree: Worktree

    @property
    def directory(self) -> Path:
        return self.worktree.git_dir / DISPLACED

    async def move_away(self, incoming: Collection[bytes]) -> None:
        """Move away the untracked files that are at, above or below these paths."""
        tracked = await self.worktree.tracked()
        wanted = set(incoming) - tracked
        wanted |= {parent for path in wanted for parent in directories_above(path) if self._is_file(parent)}
        untracked = await self.worktree.list_files("--others")
        in_the_way = (path for path in untracked if not wanted.isdisjoint([path, *directories_above(path)]))
        move_files(map(os.fsdecode, in_the_way), self.worktree.path, self.directory)

    def put_back(self) -> None:
        """Move back the files whose path is free again."""
        for name in self.names():
            path = os.fsencode(name)
            blocked = os.path.lexists(self.worktree.full_path(path)) or any(map(self._is_file, directories_above(path)))
            if not blocked:
                move_files([name], self.directory, self.worktree.path)

    def names(self) -> list[str]:
        found = (path for path in self.directory.rglob("*") if path.is_symlink() or not path.is_dir())
        return sorted(str(path.relative_to(self.directory)) for path in found)

    def _is_file(self, path: bytes) -> bool:
        file = self.worktree.full_path(path)
        return file.is_symlink() or file.is_file()
