"""All that an agent was told, said and did in one attempt, as a file beside the log."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

from sequantd.text import printable


@dataclass(frozen=True)
class Transcript:
    path: Path
    mask: Callable[[str], str]

    def add(self, heading: str, text: str) -> None:
        """Only headings begin at the margin, so no output can pass for one."""
        entry = f"{heading}\n{indent(self.mask(printable(text)).strip(chr(10)), '    ')}\n\n"
        with suppress(OSError):  # it is not worth stopping an agent over
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(entry)
