"""Write everything that an agent was told, said and did in one attempt to a file beside the log."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

from sequantd.text import printable


@dataclass(frozen=True)
class Transcript:
    """One attempt's transcript. `mask` removes secrets from a text."""

    path: Path
    mask: Callable[[str], str]

    def add(self, heading: str, text: str) -> None:
        """Append an entry. Its text is indented, so that no output can pass for a heading."""
        body = indent(self.mask(printable(text)).strip("\n"), "    ")
        with suppress(OSError):  # it is not worth stopping an agent over
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(f"{heading}\n{body}\n\n")
