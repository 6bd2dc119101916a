"""Cleans and shortens untrusted text, so that it is safe to store and to show."""

import re

EXCERPT_BYTES = 16_000
ELLIPSIS = "…"
CUT = f"\n[{ELLIPSIS}]\n"  # stands for the middle of an excerpt
ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # a CSI sequence, such as a colour
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # an OSC sequence, such as a window title
)
# Control characters other than tab and newline, and those that override the direction of text.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Removes anything that could move a terminal's cursor or reorder what it shows."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = ESCAPES.sub("", text)
    return CONTROLS.sub("", text)


def one_line(text: str, limit: int = 300) -> str:
    """Returns the text printable, on one line, and at most `limit` characters long."""
    return clip(" ".join(printable(text).split()), limit)


def clip(text: str, limit: int) -> str:
    """Shortens the text to `limit` characters, ending with an ellipsis if anything was cut."""
    if len(text) <= limit:
        return text
    return text[: limit - 1] + ELLIPSIS


def excerpt(text: str) -> str:
    """Returns the text printable and within `EXCERPT_BYTES`, by cutting out the middle.

    Most of what is kept comes from the end, since that is where tools say what went wrong.
    """
    data = printable(text).strip().encode(errors="replace")
    if len(data) <= EXCERPT_BYTES:
        return data.decode()
    start_bytes = EXCERPT_BYTES // 4
    end_bytes = EXCERPT_BYTES - start_bytes - 10  # leaves room for `CUT`
    start = data[:start_bytes].decode(errors="ignore")
    end = data[-end_bytes:].decode(errors="ignore")
    return start + CUT + end


def fenced(text: str) -> str:
    """Wraps the text in a Markdown code block that it cannot close."""
    longest_run = max((len(run) for run in re.findall(r"`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}\n{text}\n{fence}"
