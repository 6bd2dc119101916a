"""The observer of a session that `doctor` opens, and in which nothing happens."""

from typing import Any, cast

from sequantd.agents.driver import Observer


class _Silent:
    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: None


SILENT_OBSERVER = cast("Observer", _Silent())
