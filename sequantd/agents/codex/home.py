"""The `CODEX_HOME` of one session. The agent can write it, so only its threads are kept from one start to the next."""

import shutil
from pathlib import Path

THREADS = "sessions"


def keep_only_threads(home: Path) -> None:
    """Remove settings, rules and databases. Codex makes its own again, and none that the agent wrote is ever loaded."""
    for path in home.glob("*"):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        elif path.name != THREADS:
            shutil.rmtree(path)
