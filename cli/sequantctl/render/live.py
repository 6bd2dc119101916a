"""Lines that are redrawn in place on a terminal."""

import os
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

LOCAL_MODES = 3  # the index of `lflag` in a terminal's attributes


@contextmanager
def live_display(lines: Callable[[int], list[str]], stream: TextIO, *, transient: bool) -> Iterator[Live]:
    """Show `lines(height)`, and redraw them every second and on `refresh()`. If transient, erase them at the end."""
    console = Console(file=stream, highlight=False, force_terminal=True)

    def current() -> Text:
        return Text.from_ansi("\n".join(line.rstrip() for line in lines(console.height - 1)), no_wrap=True)

    with (
        _without_echo(),
        Live(console=console, get_renderable=current, refresh_per_second=1, transient=transient) as live,
    ):
        yield live


def print_above(live: Live, line: str) -> None:
    """Print a line that stays, above the display."""
    live.console.print(Text.from_ansi(line), soft_wrap=True)


@contextmanager
def _without_echo() -> Iterator[None]:
    """Hide what is typed, since an Enter would move the cursor and leave a stale row behind."""
    original = _terminal_attributes()
    if original is None:
        yield
        return
    silent = list(original)
    silent[LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, silent)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, original)


def _terminal_attributes() -> list[Any] | None:
    """Return stdin's attributes, or None if it is no terminal or this is a background job, which must not set them."""
    try:
        if os.tcgetpgrp(0) != os.getpgrp():
            return None
        return termios.tcgetattr(sys.stdin)
    except (OSError, termios.error):
        return None
