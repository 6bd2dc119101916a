"""Untracked files that are in the way of a rebase or a merge, because the other side tracks their paths.

git would overwrite an ignored one without a word, and refuse to go on at any other.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sequantd.git.artifacts import directories_above
from sequantd.git.unsaved import move_files
from sequantd.git.worktree import Worktree

DISPLACED = "sequantd-displaced"  # in the worktree's git directory


@dataclass(frozen=True)
class Displaced:
    files: Worktree

    @property
    def directory(self) -> Path:
        return self.files.git_dir / DISPLACED

    async def move_away(self, incoming: Collection[bytes]) -> None:
        """Make room for these paths."""
        tracked = await self.files.tracked()
        wanted = set(incoming) - tracked
        wanted |= {parent for path in wanted for parent in directories_above(path) if self._is_file(parent)}
        untracked = await self.files.list_files("--others")
        in_the_way = (path for path in untracked if not wanted.isdisjoint([path, *directories_above(path)]))
        move_files(map(os.fsdecode, in_the_way), self.files.path, self.directory)

    def put_back(self) -> None:
        """Return those whose place is free."""
        for name in self.names():
            path = os.fsencode(name)
            blocked = os.path.lexists(self.files.place(path)) or any(map(self._is_file, directories_above(path)))
            if not blocked:
                move_files([name], self.directory, self.files.path)

    def names(self) -> list[str]:
        found = (path for path in self.directory.rglob("*") if path.is_symlink() or not path.is_dir())
        return sorted(str(path.relative_to(self.directory)) for path in found)

    def _is_file(self, path: bytes) -> bool:
        place = self.files.place(path)
        return place.is_symlink() or place.is_file()
