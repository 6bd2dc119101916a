"""How much room there is on a disk, and how much a directory takes."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sequantd.errors import DiskFull

FULL_BYTES = 1 << 20  # a disk with less than this free counts as full
BLOCK_BYTES = 512  # the unit of `st_blocks`


def require_room(path: Path) -> None:
    """Raise `DiskFull` if the path's disk is full. Call it after a failure, so that the work is not blamed for that."""
    if free_bytes(path) < FULL_BYTES:
        raise DiskFull


def require_room_for_worktree(path: Path, megabytes: float) -> None:
    """Raise `DiskFull` unless the path's disk has this much free."""
    free = free_bytes(path) / 1e6
    if free < megabytes:
        raise DiskFull(f"{free:.0f} MB of disk are free, and a new worktree needs {megabytes:.0f}; sequantctl clean")


def free_bytes(path: Path) -> int:
    """Return the free space on the disk of a path, which need not exist yet. A disk without free inodes has none."""
    existing = next(each for each in (path, *path.parents) if each.exists())
    disk = os.statvfs(existing)
    if disk.f_files and not disk.f_favail:
        return 0
    return disk.f_bavail * disk.f_frsize


def size(path: Path) -> int:
    """Return the bytes that a file or a directory's contents take on the disk.

    A file with several hard links, as pnpm and uv make them, counts for its share.
    """
    total = 0
    for entry in _entries(path):
        with suppress(FileNotFoundError):  # an agent may be at work in there
            info = entry.lstat()
            used = info.st_blocks * BLOCK_BYTES
            if not entry.is_dir():
                used //= info.st_nlink
            total += used
    return total


def _entries(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for parent, directories, files in os.walk(path):
        for name in directories + files:
            yield Path(parent, name)
