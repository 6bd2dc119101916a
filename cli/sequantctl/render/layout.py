"""Text in columns. Widths are in terminal cells, of which a wide character takes two.

`rich.cells` measures and cuts the text. Wrapping and columns are done here and not by rich's `Text` and `Table`,
because importing those would add a fifth to two fifths to the time that `status` takes.
"""

import os
import re
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import TextIO

from rich.cells import cell_len, chop_cells, set_cell_size

from sequantd.text import ESCAPES, printable

UNLIMITED = 10_000  # the width of a pipe
MIN_WIDTH = 40
GAP = "  "  # between two columns
BULLETS = ("- ", "✓ ", "✗ ", "· ")


def width_of(stream: TextIO | None = None) -> int:
    """Return the width to lay text out in: `COLUMNS`, or else the terminal's. The default stream is stdout."""
    stream = stream or sys.stdout
    given = os.environ.get("COLUMNS", "")
    if re.fullmatch(r"[1-9][0-9]{0,3}", given):
        return max(int(given), MIN_WIDTH)
    if not stream.isatty():
        return UNLIMITED
    return max(os.get_terminal_size(stream.fileno()).columns or 80, MIN_WIDTH)


def cells(text: str) -> int:
    """Return the width of text that may have colours."""
    return cell_len(ESCAPES.sub("", text))


def truncate(text: str, width: int) -> str:
    """Cut text that has no colours to a width, with an ellipsis."""
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - 1).rstrip() + "…"


def pad(text: str, width: int, *, align_right: bool = False) -> str:
    """Fill text that may have colours up to a width."""
    spaces = " " * (width - cells(text))
    if align_right:
        return spaces + text
    return text + spaces


def wrap(text: str, width: int, max_lines: int = UNLIMITED) -> list[str]:
    """Make the text printable, and wrap it. An ellipsis stands for the lines beyond `max_lines`."""
    wrapped = (part for line in printable(text).expandtabs(4).split("\n") for part in _wrap_line(line, width))
    lines = list(islice(wrapped, max_lines + 1))
    if len(lines) > max_lines:
        return [*lines[: max_lines - 1], truncate(f"{lines[max_lines - 1]} …", width)]
    return lines


def _wrap_line(line: str, width: int) -> Iterator[str]:
    """Break a line, at spaces where it has any. What follows goes under its text, past its indentation and bullet."""
    text = line.lstrip(" ")
    indent = len(line) - len(text)
    if text.startswith(BULLETS):
        indent += 2
    indent = min(indent, width // 2)
    window = 4 * width  # measuring the whole rest each time would be quadratic
    while cell_len(line[:window]) > width:
        head = chop_cells(line[:window], width)[0]
        last_space = line.rfind(" ", 0, len(head) + 1)
        if last_space > max(indent, width // 4):  # an earlier one would leave the line nearly empty
            head = head[:last_space]
        yield head
        line = " " * indent + line[len(head) :].lstrip(" ")
    yield line


def wrap_advice(text: str, width: int) -> list[str]:
    """Wrap advice so that each command in it starts a line, from which it can be copied whole."""
    if cell_len(text) > width:
        text = text.replace(" sequantctl ", "\nsequantctl ")
    return wrap(text, width)


def hanging(prefix: str, lines: Iterable[str]) -> list[str]:
    """Put the first line after `prefix`, and indent the others to match."""
    result = []
    for line in lines:
        result.append(prefix + line)
        prefix = " " * cells(prefix)
    return result


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the width of each column's widest text."""
    return [max(map(cells, set(column))) for column in zip(*rows, strict=True)]


def columns(rows: Sequence[Sequence[str]], align_right: Container[int] = ()) -> list[str]:
    """Return a line for each row, with the columns aligned. `align_right` holds the indexes of columns."""
    widths = column_widths(rows)
    lines = []
    for row in rows:
        padded = [pad(cell, widths[index], align_right=index in align_right) for index, cell in enumerate(row)]
        lines.append(GAP.join(padded))
    return lines
