"""Printing, and the formats of times and paths.

Data goes to stdout and everything else to stderr. Control characters are removed, so that other people's text cannot
act on the terminal.
"""

import os
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

import typer

from sequantd.model import codec
from sequantd.text import printable


def print_stdout(text: str) -> None:
    print(printable(text), flush=True)


def print_stderr(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_stderr(f"note: {note}")


def print_json(data: object) -> None:
    sys.stdout.buffer.write(codec.encode(data) + b"\n")
    sys.stdout.buffer.flush()


def draw(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Print lines that are laid out already. Their colours are kept, so their text must be printable already."""
    print("".join(f"{line.rstrip()}\n" for line in lines), end="", file=stream or sys.stdout, flush=True)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def styled(text: str, style: str | None, stream: TextIO | None = None) -> str:
    """Return the text in a colour, or `bold` or `dim`, if the stream takes colours. The default stream is stdout."""
    if not text or not style or not _takes_colours(stream or sys.stdout):
        return text
    if style == "bold":
        return typer.style(text, bold=True)
    if style == "dim":
        return typer.style(text, dim=True)
    return typer.style(text, fg=style)


def _takes_colours(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return is_terminal(stream) or os.environ.get("FORCE_COLOR", "0") != "0"


def short_path(path: Path | str) -> str:
    """Return the path with `~` for the home directory."""
    text = str(path)
    home = str(Path.home())
    if text.startswith(f"{home}/"):
        return "~" + text.removeprefix(home)
    return text


def format_duration(seconds: float) -> str:
    """Return a duration such as `1.5s`, `42s`, `7m`, `3h05m` or `2d04h`."""
    if seconds < 10:
        return f"{seconds:.1f}s"
    if seconds < 60:
        return f"{int(seconds)}s"
    hours, minutes = divmod(int(seconds // 60), 60)
    if hours == 0:
        return f"{minutes}m"
    if hours < 48:
        return f"{hours}h{minutes:02}m"
    days, hours = divmod(hours, 24)
    return f"{days}d{hours:02}h"


def format_time(time: datetime) -> str:
    """Return the local time, with the day unless it is today."""
    if is_today(time):
        return f"{time.astimezone():%H:%M}"
    return f"{time.astimezone():%a %d %b %H:%M}"


def is_today(time: datetime) -> bool:
    return time.astimezone().date() == datetime.now(UTC).astimezone().date()


def counted(number: int, noun: str) -> str:
    """Return `1 file` or `2 files`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}s"
