"""The `CODEX_HOME` of one session. The agent can write it, so only its threads are kept from one start to the next."""

from pathlib import Path

from sequantd.agents.session_directories import keep_only


def keep_only_threads(home: Path) -> None:
    """Remove settings, rules and databases. Codex makes its own again, and none that the agent wrote is ever loaded."""
    keep_only(home, lambda file: file.parent.is_relative_to(home / "sessions"))
