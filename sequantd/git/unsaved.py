"""Finds the files that would be lost with a worktree: those that git does not hold, and nothing can make again."""

import filecmp
import json
import os
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.git import file_types
from sequantd.git.left_out import read_json, replace_file
from sequantd.git.worktree import Worktree

GENERATED = "sequantd-generated"  # in the worktree's git directory: what commands wrote, with each file's stamp
BUILD_OUTPUT = {"build", "dist", "out", "target", "coverage", "htmlcov", ".coverage", "coverage.xml"}


@dataclass(frozen=True)
class Unsaved:
    """Tells a worktree's unsaved files from what commands have generated there."""

    worktree: Worktree
    checkout: Path

    @asynccontextmanager
    async def recording_output(self) -> AsyncIterator[None]:
        """Record what setup, a check or a hook writes. It can be made again, for as long as nobody edits it."""
        before = await self._stamps(await self.worktree.tracked())
        yield
        after = await self._stamps(await self.worktree.tracked())
        known = self._generated()
        output = {}
        for name, stamp in after.items():
            was_someones_own = name in before and before[name] != known.get(name)
            # Such a file stays theirs if a formatter rewrites it, but not if a build replaces it.
            if not was_someones_own or (before[name] != stamp and _is_built(name)):
                output[name] = stamp
        replace_file(self.worktree.git_dir / GENERATED, json.dumps(output).encode())

    async def find(self, backup: str | None = None) -> list[str]:
        """Return the files that the backup or HEAD lacks, except generated ones and copies that the checkout has."""
        stamps = await self._stamps(await self.worktree.tree(backup or "HEAD"))
        generated = self._generated()
        # What the project does not ignore is kept in any case: a person may have saved it while a check ran.
        for name in (await self.worktree.status()).untracked:
            generated.pop(os.fsdecode(name), None)
        names = sorted(name for name, stamp in stamps.items() if stamp != generated.get(name))
        copied = set(map(os.fsdecode, self.worktree.left_out.copied))

        def without_copies() -> list[str]:
            return [name for name in names if not (name in copied and self._checkout_has(name))]

        return await trio.to_thread.run_sync(without_copies)

    def _checkout_has(self, name: str) -> bool:
        original = self.checkout / name
        copy = self.worktree.path / name
        return original.is_file() and copy.is_file() and filecmp.cmp(original, copy, shallow=False)

    def _generated(self) -> dict[str, str]:
        return read_json(self.worktree.git_dir / GENERATED)

    async def _stamps(self, in_git: Collection[bytes]) -> dict[str, str]:
        def read() -> dict[str, str]:
            skipped = {".git", *map(os.fsdecode, in_git)}
            return {name: _stamp(self.worktree.path / name) for name in _walk(self.worktree.path, skipped)}

        return await trio.to_thread.run_sync(read)


def _is_built(name: str) -> bool:
    return not BUILD_OUTPUT.isdisjoint(name.split("/"))


def _walk(root: Path, skipped: Collection[str]) -> Iterator[str]:
    """Yield the files and links outside dependencies and caches. A nested repository's `.git` counts as one file."""
    for parent, directories, files in os.walk(root):
        prefix = ""
        if parent != str(root):
            prefix = f"{os.path.relpath(parent, root)}/"
        for name in list(directories):
            path = Path(parent, name)
            if prefix + name in skipped or file_types.can_be_made_again(path):
                directories.remove(name)
            elif name == ".git" or path.is_symlink():
                directories.remove(name)
                yield prefix + name
        for name in files:
            path = Path(parent, name)
            if prefix + name not in skipped and (path.is_symlink() or path.is_file()):
                yield prefix + name


def _stamp(path: Path) -> str:
    """Return a text that changes when the file is written."""
    try:
        infos = [path.lstat()]
        if path.name == ".git" and not path.is_symlink():
            infos += [each.lstat() for each in path.rglob("*")]
    except FileNotFoundError:
        return "gone"  # a service may be at work there
    return f"{sum(info.st_size for info in infos)} bytes at {max(info.st_mtime_ns for info in infos)}"
