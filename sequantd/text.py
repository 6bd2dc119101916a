"""Making other people's text fit to store and to show."""

import re

EXCERPT_BYTES = 16_000
ELLIPSIS = "…"
CUT = f"\n[{ELLIPSIS}]\n"  # stands for the middle of an excerpt
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without anything that could move a terminal's cursor or reorder what it shows."""
    return CONTROLS.sub("", ESCAPES.sub("", re.sub(r"\r\n?", "\n", text)))


def one_line(text: str, limit: int = 300) -> str:
    return clip(" ".join(printable(text).split()), limit)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}{ELLIPSIS}"


def excerpt(text: str) -> str:
    """The start and, mostly, the end: that is where tools say what went wrong."""
    data = printable(text).strip().encode(errors="replace")
    if len(data) <= EXCERPT_BYTES:
        return data.decode()
    start, end = data[: EXCERPT_BYTES // 4], data[-(EXCERPT_BYTES * 3 // 4 - 10) :]
    return f"{start.decode(errors='ignore')}{CUT}{end.decode(errors='ignore')}"


def fenced(text: str) -> str:
    """A Markdown code block that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}\n{text}\n{fence}"
