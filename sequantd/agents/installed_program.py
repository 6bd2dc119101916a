"""Finds what a sandbox must show for an agent that the user has installed."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from sequantd.process.sandbox.host_paths import installation


def program_paths(command: str, variables: Mapping[str, str]) -> list[Path]:
    """Return the program and what it needs. There is nothing for one that only the repository's wrapper finds."""
    found = shutil.which(command, path=variables.get("PATH"))
    if not found or not found.startswith("/"):
        return []
    paths = list(installation(Path(found)))
    parts = Path(found).resolve().parts
    if "node_modules" in parts:  # a package needs the rest of itself, and the packages beside it
        paths.append(Path(*parts[: parts.index("node_modules") + 1]))
    return paths
