"""The ways in which a sandbox can show something at a path."""

import hashlib
import os
from pathlib import Path

Mount = tuple[str, ...]  # bubblewrap's option, without the destination

EMPTY_DIRECTORY: Mount = ("--tmpfs",)  # which can be written, and is gone with the command
EMPTY_FILE: Mount = ("--ro-bind", os.devnull)


def read_only(source: Path) -> Mount:
    """Show `source` read-only, if it exists."""
    return "--ro-bind-try", str(source)


def writable(source: Path) -> Mount:
    """Show `source` for reading and writing, if it exists."""
    return "--bind-try", str(source)


def generated(directory: Path, text: str) -> Mount:
    """Show a read-only file with this text, which is written to `directory`.

    The file is named by its content, so that none changes under a sandbox that is showing it.
    """
    data = text.encode(errors="surrogateescape")
    path = directory / hashlib.sha256(data).hexdigest()[:16]
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_bytes(data)
        path.with_suffix(".new").replace(path)
    return "--ro-bind", str(path)
