"""Whether a failure may be the disk's fault rather than the work's."""

import shutil
from pathlib import Path

from sequantd.errors import DiskFull

FULL_BYTES = 1 << 20


def require_room(path: Path) -> None:
    existing = next(parent for parent in (path, *path.parents) if parent.exists())
    if shutil.disk_usage(existing).free < FULL_BYTES:
        raise DiskFull
