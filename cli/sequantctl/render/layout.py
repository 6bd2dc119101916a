"""Text in columns, counted in a terminal's cells, of which a wide character takes two."""

import os
import re
import sys
from collections.abc import Container, Iterable, Sequence
from typing import TextIO

from rich.cells import cell_len, chop_cells, set_cell_size

from sequantd.text import ESCAPES, printable

ENDLESS = 10_000  # a pipe's width
NARROWEST = 40
GAP = "  "


def width_of(stream: TextIO | None = None) -> int:
    stream = stream or sys.stdout
    if re.fullmatch(r"[1-9][0-9]{0,3}", given := os.environ.get("COLUMNS", "")):
        return max(int(given), NARROWEST)
    return max(os.get_terminal_size(stream.fileno()).columns or 80, NARROWEST) if stream.isatty() else ENDLESS


def cells(text: str) -> int:
    return cell_len(ESCAPES.sub("", text))


def fit(text: str, width: int) -> str:
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 1).rstrip()}…"


def pad(text: str, width: int, *, right: bool = False) -> str:
    space = " " * (width - cells(text))
    return space + text if right else text + space


def wrap(text: str, width: int, most: int = ENDLESS) -> list[str]:
    """At spaces where there are any. A line that goes on keeps its indentation, and that of a list's item."""
    lines: list[str] = []
    for line in printable(text).expandtabs(4).split("\n"):
        lead = re.match(r" *([-✓✗·] )?", line)
        hang = " " * min(len(lead[0]) if lead else 0, width // 2)
        while len(lines) <= most and cell_len(line[: 4 * width]) > width:
            head = chop_cells(line[: 4 * width], width)[0]
            cut = (head + line[len(head)]).rfind(" ")
            head = head[:cut] if cut > max(len(hang), width // 4) else head
            lines.append(head)
            line = hang + line[len(head) :].lstrip(" ")
        lines.append(line)
    return lines if len(lines) <= most else [*lines[: most - 1], fit(f"{lines[most - 1]} …", width)]


def command_apart(text: str, width: int) -> str:
    """So that it can be copied from one line."""
    return text if cell_len(text) <= width else text.replace(" sequantctl ", "\nsequantctl ")


def hanging(lead: str, lines: Iterable[str]) -> list[str]:
    """The first line after `lead`, and the others under it."""
    return [(" " * cells(lead) if number else lead) + line for number, line in enumerate(lines)]


def columns(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
    return [GAP.join(pad(cell, widths[at], right=at in right) for at, cell in enumerate(row)) for row in rows]
