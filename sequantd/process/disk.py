"""How much room there is, and how much a directory takes."""

import os
from contextlib import suppress
from pathlib import Path

from sequantd.errors import DiskFull

FULL_BYTES = 1 << 20


def require_room(path: Path) -> None:
    """So that a full disk is waited out, and not taken for the work's fault."""
    if free_bytes(path) < FULL_BYTES:
        raise DiskFull


def require_room_for_worktree(path: Path, megabytes: float) -> None:
    if (free := free_bytes(path) / 1e6) < megabytes:
        raise DiskFull(f"{free:.0f} MB of disk are free, and a new worktree needs {megabytes:.0f}; sequantctl clean")


def free_bytes(path: Path) -> int:
    disk = os.statvfs(next(parent for parent in (path, *path.parents) if parent.exists()))
    return 0 if disk.f_files and not disk.f_favail else disk.f_bavail * disk.f_frsize


def size(path: Path) -> int:
    """A file with several hard links, as pnpm and uv make them, counts for its share."""
    inside = (Path(parent, name) for parent, directories, files in os.walk(path) for name in directories + files)
    total = 0
    for each in inside if path.is_dir() else [path]:
        with suppress(FileNotFoundError):  # an agent may be at work in there
            info = each.lstat()
            total += info.st_blocks * 512 // (1 if each.is_dir() else info.st_nlink)
    return total
