"""Picks from a CI job's log what shows why it failed.

A log of GitHub Actions is split into its steps. Any other counts as one step.
The log is read once, a piece at a time, and only a few lines are kept, so it may have any size.
"""

import re
from collections import deque
from typing import NamedTuple

import trio

from sequantd.failure_lines import FAILURE, HINT
from sequantd.text import CUT, clip, printable

LOG_CHARACTERS = 8000  # shared by the steps that are shown
MAX_STEPS = 4  # the first ones that failed, and the last
PIECE_BYTES = 1 << 14  # read before other tasks get a turn
LINE_BYTES = 4000  # read of one line
LINE_CHARACTERS = 400  # shown of one line
LINES_BEFORE = 5  # shown before a failure
KEPT_LINES = 100  # from a failure on, and at a step's end

TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?")
ERROR = "##[error]"
STEP_FAILED = f"{ERROR}Process completed with exit code"
STEP_GROUP = "##[group]Run "
GROUP_END = "##[endgroup]"
# A script may open a group called "Run …" too. The runner's own goes on with the script in colour, or with settings.
STEP_SETTINGS = ("\x1b[36;1m", "shell: ", "with:", "env:", GROUP_END)
CLEAN_UP = ("Post job cleanup.", "Cleaning up orphan processes")


class Line(NamedTuple):
    """A line that is not blank, with its place among those."""

    number: int
    text: str


class Step:
    """What is kept of one step: its command, its first failure and its end."""

    def __init__(self, command: Line | None = None) -> None:
        self.command = command
        self.failure: list[Line] = []
        self.hint: list[Line] = []
        self.up_to_last_error: list[Line] = []
        self.latest: deque[Line] = deque(maxlen=KEPT_LINES)
        self._heading: Line | None = None  # the last line at the margin, where eslint names the file

    def add(self, line: Line) -> None:
        if not self.failure and FAILURE.search(line.text):
            self.failure = self._context(line)
        elif not self.failure and not self.hint and HINT.search(line.text):
            self.hint = self._context(line)
        else:
            for lines in (self.failure, self.hint):
                if 0 < len(lines) < KEPT_LINES:
                    lines.append(line)
        self.latest.append(line)
        if not line.text[0].isspace():
            self._heading = line
        if line.text.startswith(ERROR):
            self.up_to_last_error = list(self.latest)

    def excerpt(self, room: int) -> list[Line]:
        """Return the command, the first failure and the end, in about `room` characters."""
        first = _first_that_fit(self.failure or self.hint, room * 3 // 4)
        end = [line for line in self.up_to_last_error or self.latest if line not in first]
        last = _first_that_fit(end[::-1], room - _size(first))
        if self.command:
            return [self.command, *first, *last]
        return first + last

    def _context(self, line: Line) -> list[Line]:
        """Return the line and a few before it, which are short enough to leave it room."""
        before = _first_that_fit(list(self.latest)[::-1][:LINES_BEFORE], LINE_CHARACTERS)
        if self._heading and self._heading not in before:
            before.append(self._heading)
        return [*reversed(before), line]


class LogExcerpt:
    """Reads a log with `read`, and then gives the excerpt with `finish`."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._count = 0
        self._step = Step()
        self._failed: list[Step] = []
        self._left_out = 0  # failed steps
        self._suspect: Step | None = None  # shows a failure, but left it to a later step to fail the job
        self._last_passed: Step | None = None
        self._group: Line | None = None  # the previous line, if it may be the start of a step
        self._in_settings = False
        self._in_clean_up = False

    async def read(self, data: bytes) -> None:
        """Read the next part of the log, which may end anywhere."""
        for start in range(0, len(data), PIECE_BYTES):
            self._read_piece(data[start : start + PIECE_BYTES])
            await trio.lowlevel.checkpoint()

    def finish(self) -> str:
        """Return the first failure and the end of each step that failed, or else the end of the last step."""
        self._read_piece(b"\n")
        self._start_step(None)
        steps = list(self._failed)
        if not steps and self._last_passed:
            steps.append(self._last_passed)
        if self._suspect and not any(step.failure for step in steps):
            steps.append(self._suspect)
        lines = sorted({line for step in steps for line in step.excerpt(LOG_CHARACTERS // len(steps))})
        text = _joined(lines)
        if self._left_out:
            return f"Failed steps that are left out: {self._left_out}.\n{text}"
        return text

    def _read_piece(self, data: bytes) -> None:
        *lines, unfinished = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = unfinished[:LINE_BYTES]
        for line in filter(None, lines):
            self._read_line(line[:LINE_BYTES].decode(errors="replace"))

    def _read_line(self, raw: str) -> None:
        raw = TIMESTAMP.sub("", raw)
        if self._group and raw.startswith(STEP_SETTINGS):
            self._start_step(self._group)
            self._in_settings = True
        self._group = None
        if self._in_settings and not raw.startswith(ERROR):
            self._in_settings = not raw.startswith(GROUP_END)
            return
        self._in_settings = False
        text = clip(printable(raw).rstrip(), LINE_CHARACTERS)
        if not text or text == GROUP_END:
            return
        if text in CLEAN_UP:
            self._start_step(None)
            self._in_clean_up = True
        self._count += 1
        line = Line(self._count, text)
        self._step.add(line)
        if text.startswith(STEP_GROUP):
            self._group = line
        elif text.startswith(STEP_FAILED):
            self._start_step(None)

    def _start_step(self, command: Line | None) -> None:
        ended = self._step
        self._step = Step(command)
        if not ended.up_to_last_error:
            if ended.latest and not self._in_clean_up:
                self._last_passed = ended
                if ended.failure:
                    self._suspect = ended
        elif not (self._in_clean_up and self._failed):  # a clean-up's error matters only if it is the cause
            if len(self._failed) == MAX_STEPS:
                self._failed.pop()
                self._left_out += 1
            self._failed.append(ended)


def _size(lines: list[Line]) -> int:
    return sum(len(line.text) + 1 for line in lines)


def _first_that_fit(lines: list[Line], room: int) -> list[Line]:
    for count, line in enumerate(lines):
        room -= len(line.text) + 1
        if room < 0:
            return lines[:count]
    return lines


def _joined(lines: list[Line]) -> str:
    """Join the lines, and mark where others are missing between them."""
    text = ""
    previous = None
    for line in lines:
        if previous is not None:
            text += "\n" if line.number == previous + 1 else CUT
        text += line.text
        previous = line.number
    return text
