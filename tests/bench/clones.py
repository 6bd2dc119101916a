"""Reads REPOS, which names the local clones whose history a benchmark replays."""

import os
import sys
from pathlib import Path


def wanted_clones(benchmark, default_count):
    """Return how many commits to replay, by clone."""
    words = os.environ.get("REPOS", "").split()
    if not words:
        sys.exit(f'error: REPOS names no clone.\nRun `make bench ONLY={benchmark} REPOS="DIR DIR:N"`.')
    wanted = {}
    for word in words:
        directory, _, count = word.rpartition(":")
        if not count.isdigit():
            directory, count = word, default_count
        clone = Path(directory).expanduser().resolve()
        if not ((clone / ".git").exists() or (clone / "HEAD").is_file()):
            sys.exit(f"error: {directory} is not a git clone.\nCorrect it in REPOS.")
        wanted[clone] = int(count)
    return wanted
