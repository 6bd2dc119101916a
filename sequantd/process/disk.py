"""Whether a failure may be the disk's fault rather than the work's."""

import os
from pathlib import Path

from sequantd.errors import DiskFull

FULL_BYTES = 1 << 20


def require_room(path: Path) -> None:
    existing = next(parent for parent in (path, *path.parents) if parent.exists())
    disk = os.statvfs(existing)
    if disk.f_bavail * disk.f_frsize < FULL_BYTES or (disk.f_files and not disk.f_favail):
        raise DiskFull
