"""The HTML that untrusted text may keep: folds and plain formatting, with no attributes and always closed."""

import re

from sequantd.markdown.escape_inline import BREAK, escape_prose

FORMATTING = "b|i|em|strong|code|kbd|samp|var|sub|sup|ins|del|s|mark"
# These match escaped text. A pair holds nothing that could take its end away, such as a link or a cell's border.
PAIR = re.compile(rf"<{BREAK}({FORMATTING})>((?:[^<\[\]|\\]|<(?=[a-z/]))*)<{BREAK}/\1>", re.I)
LINE_BREAK = re.compile(rf"<{BREAK}(br ?/?>)(?=\s*\S)", re.I)  # alone on a line, it would start a block of HTML
FOLD_TAG = re.compile(rf"<{BREAK}(/?)(details|summary)>", re.I)

FOLD_LINE = re.compile(r"[ \t]*</?(?:details|summary)>", re.I | re.ASCII)
LAST_LINE_BREAKS = re.compile(r"(?:<br ?/?> ?){1,9}$", re.I)
LAST_CLOSING_TAGS = re.compile(r"(?:</(?:details|summary)> ?){1,9}$", re.I)
MAX_DEPTH = 3  # of formatting, and of folds


def escape_but_formatting(text: str) -> str:
    """Escapes a line of prose, except for line breaks and for formatting that ends on the same line."""
    text = LINE_BREAK.sub(r"<\1", escape_prose(text))
    for _ in range(MAX_DEPTH):
        text = PAIR.sub(r"<\1>\2</\1>", text)
    return text


def tidy_line_end(line: str) -> list[str]:
    """Drops a `<br>` at the end of a line, where GitHub breaks anyway, and gives the end of a fold its own line."""
    if not line.rstrip().endswith(">") or FOLD_LINE.match(line):
        return [line]
    line = LAST_LINE_BREAKS.sub("", line.rstrip())
    closing = LAST_CLOSING_TAGS.search(line)
    if closing is None:
        return [line]
    return [line[: closing.start()], closing[0]]


class Folds:
    """Keeps the `<details>` and `<summary>` of one text balanced.

    They count only on a line that starts with one. That is moved to the margin, where it is HTML whatever is around it.
    """

    def __init__(self) -> None:
        self._open: list[str] = []

    def escape(self, line: str) -> str:
        """Escapes a line that matches `FOLD_LINE`. A tag that is out of place stays text."""
        escaped = escape_but_formatting(line.strip()).replace("\\`", "&#96;")  # HTML would show the backslash
        restored = FOLD_TAG.sub(self._restore, escaped)
        # If the first tag has stayed text, the next that has not must start a line.
        return re.sub(r"(?=</?(?:details|summary)>)", "\n", restored, count=1).removeprefix("\n")

    def closing_lines(self) -> list[str]:
        """Returns the lines that close what is still open."""
        if not self._open:
            return []
        return ["", *(f"</{name}>" for name in reversed(self._open)), ""]

    def _restore(self, tag: re.Match[str]) -> str:
        name = tag[2].lower()
        if tag[1] and self._open[-1:] == [name]:
            self._open.pop()
        elif not tag[1] and self._may_open(name):
            self._open.append(name)
        else:
            return tag[0]
        return f"<{tag[1]}{name}>"

    def _may_open(self, name: str) -> bool:
        if name == "summary":
            return self._open[-1:] == ["details"]
        return name == "details" and "summary" not in self._open and len(self._open) < MAX_DEPTH
