"""Data goes to stdout, all else to stderr, and neither lets other people's text act on the terminal."""

import os
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

import typer

from sequantd.model import codec
from sequantd.text import printable


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"note: {note}")


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(data: object) -> None:
    sys.stdout.buffer.write(codec.encode(data) + b"\n")
    sys.stdout.buffer.flush()


def draw(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """For lines that are laid out, and so hold colours of ours and only text that is already printable."""
    print("".join(f"{line.rstrip()}\n" for line in lines), end="", file=stream or sys.stdout, flush=True)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str | None, stream: TextIO | None = None) -> str:
    """`style` is a colour, `bold` or `dim`."""
    wanted = is_terminal(stream or sys.stdout) or os.environ.get("FORCE_COLOR", "0") != "0"
    if not (text and style and wanted) or os.environ.get("NO_COLOR"):
        return text
    if style in ("bold", "dim"):
        return typer.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return typer.style(text, fg=style)


def shorten(path: Path | str) -> str:
    home = str(Path.home())
    return f"~{str(path).removeprefix(home)}" if str(path).startswith(f"{home}/") else str(path)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{int(seconds)}s"
    minutes = int(seconds // 60)
    if minutes >= 48 * 60:
        return f"{minutes // 1440}d{minutes % 1440 // 60:02}h"
    return f"{minutes}m" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def moment(time: datetime) -> str:
    """In local time, with the day unless it is today."""
    local = time.astimezone()
    return f"{local:%H:%M}" if local.date() == datetime.now(UTC).astimezone().date() else f"{local:%a %d %b %H:%M}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
