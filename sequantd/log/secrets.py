"""Masking secrets, since nothing can be taken out of the log afterwards."""

import re
from collections.abc import Mapping
from typing import Any

SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|SECRET|PASSWORD)($|_)")
SHORTEST = 8  # masking a shorter value would mangle ordinary words


class Secrets:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._values: list[str] = []
        for name, value in environ.items():
            # SSH_KEY_FILE and the like name a place; masking that would corrupt the paths that we log.
            if SECRET_NAME.search(name) and not value.startswith("/"):
                self.add(value)

    def add(self, value: str) -> None:
        if len(value.strip()) >= SHORTEST:
            self._values = sorted({*self._values, value.strip()}, key=len, reverse=True)

    def mask(self, data: Any) -> Any:
        """A copy of JSON-like data, with secrets masked and lone surrogates replaced."""
        if isinstance(data, dict):
            return {key: self.mask(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.mask(value) for value in data]
        if isinstance(data, str):
            for value in self._values:
                data = data.replace(value, "***")
            return data.encode(errors="replace").decode()
        return data
