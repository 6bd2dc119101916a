"""Masking secrets, since nothing can be taken out of the log afterwards."""

from collections.abc import Mapping
from typing import Any

from sequantd.variables import AGENT_SIGN_IN, CREDENTIALS, SHORTEST, secrets_in, select

# The fields of events that hold prose or output. Masking a command, a path or a branch would change what is run.
FREE_TEXT = {
    *("title", "body", "description", "evidence", "plan", "questions", "summary", "suggestions", "commit_subject"),
    *("subject", "text", "error", "message", "remedy", "output", "detail", "reservations", "context"),
}


class Secrets:
    """The daemon's tokens and the agent's in every stream, and those of a repository's variables in its own."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._values: dict[str | None, set[str]] = {}
        for _, value in secrets_in(select(environ, CREDENTIALS, AGENT_SIGN_IN)):
            self.add(value)

    def add(self, value: str, ref: str | None = None) -> None:
        if len(value.strip()) >= SHORTEST:
            self._values.setdefault(ref, set()).add(value.strip())

    def of(self, ref: str | None) -> set[str]:
        """None for the daemon's own."""
        return set(self._values.get(ref, ()))

    def mask(self, text: str, ref: str | None = None) -> str:
        for value in sorted({*self._values.get(None, ()), *self._values.get(ref, ())}, key=len, reverse=True):
            text = text.replace(value, "***")
        return text

    def storable(self, data: Any, ref: str, field: str = "") -> Any:
        """A copy of an event's fields, with secrets masked and lone surrogates replaced."""
        if isinstance(data, dict):
            return {key: self.storable(value, ref, key) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.storable(value, ref, field) for value in data]
        if isinstance(data, str):
            return (self.mask(data, ref) if field in FREE_TEXT else data).encode(errors="replace").decode()
        return data
