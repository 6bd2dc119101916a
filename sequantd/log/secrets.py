"""Masking secrets, since nothing can be taken out of the log afterwards."""

from collections.abc import Mapping
from typing import Any

from sequantd.variables import AGENT_SIGN_IN, CREDENTIALS, secrets_in, select

SHORTEST = 8  # masking a shorter value would mangle ordinary words
# The fields of events that hold prose or output. Masking a command, a path or a branch would change what is run.
FREE_TEXT = {
    *("title", "body", "description", "evidence", "plan", "questions", "summary", "suggestions", "commit_subject"),
    *("subject", "text", "error", "message", "remedy", "output", "detail", "reservations"),
}


class Secrets:
    """The daemon's tokens and the agent's, and those of a repository's variables as they become known."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._values: list[str] = []
        for value in secrets_in(select(environ, CREDENTIALS, AGENT_SIGN_IN)):
            self.add(value)

    def add(self, value: str) -> None:
        if len(value.strip()) >= SHORTEST:
            self._values = sorted({*self._values, value.strip()}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, "***")
        return text

    def storable(self, data: Any, field: str = "") -> Any:
        """A copy of an event's fields, with secrets masked and lone surrogates replaced."""
        if isinstance(data, dict):
            return {key: self.storable(value, key) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.storable(value, field) for value in data]
        if isinstance(data, str):
            return (self.mask(data) if field in FREE_TEXT else data).encode(errors="replace").decode()
        return data
