"""Data goes to stdout, all else to stderr, and neither lets other people's text act on the terminal."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

import msgspec
import typer

from sequantd.text import printable


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(data: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(data) + b"\n")
    sys.stdout.buffer.flush()


def paint(text: str, colour: str | None, stream: TextIO) -> str:
    plain = colour is None or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return (
        typer.style(text, fg=colour)
        if (stream.isatty() or os.environ.get("FORCE_COLOR", "0") != "0") and not plain
        else text
    )


def shorten(path: Path | str) -> str:
    home = str(Path.home())
    return f"~{str(path).removeprefix(home)}" if str(path).startswith(f"{home}/") else str(path)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{int(seconds)}s"
    minutes = int(seconds // 60)
    return f"{minutes}m" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def moment(time: datetime) -> str:
    """In local time, with the day unless it is today."""
    local = time.astimezone()
    return f"{local:%H:%M}" if local.date() == datetime.now(UTC).astimezone().date() else f"{local:%a %d %b %H:%M}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
