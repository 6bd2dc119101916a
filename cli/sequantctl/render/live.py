"""Lines that are redrawn in place on a terminal."""

import os
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

Lines = Callable[[int], list[str]]  # given the height that there is


@contextmanager
def redrawn(lines: Lines, stream: TextIO, *, transient: bool) -> Iterator[Callable[..., None]]:
    """Yields what redraws them at once, below any lines that it is given to keep. Times move on by themselves."""
    console = Console(file=stream, highlight=False, force_terminal=True)

    def current() -> Text:
        return Text.from_ansi("\n".join(line.rstrip() for line in lines(console.height - 1)), no_wrap=True)

    def update(*kept: str) -> None:
        for line in kept:
            console.print(Text.from_ansi(line), soft_wrap=True)
        live.refresh()

    with (
        _without_echo(),
        Live(console=console, get_renderable=current, refresh_per_second=1, transient=transient) as live,
    ):
        yield update


@contextmanager
def _without_echo() -> Iterator[None]:
    """A typed Enter would move the cursor, and leave a stale row behind. A background job must not set a mode."""
    try:
        before = termios.tcgetattr(sys.stdin) if os.tcgetpgrp(0) == os.getpgrp() else None
    except (OSError, termios.error):
        before = None
    if before:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
    try:
        yield
    finally:
        if before:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
