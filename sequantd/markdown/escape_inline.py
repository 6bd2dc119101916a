"""Escapes one line of untrusted Markdown, and leaves its code spans as they are.

What is left alone has to be code to GitHub too. Instead of predicting GitHub's parser, this takes away its choices:
every backtick outside a span is escaped, and whatever could swallow a span's first backtick is broken.
The text must have no control characters.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from sequantd.markdown.escape import CLOSING_KEYWORD, SKIP_CI

BREAK = "\u200b"  # invisible, and ends what GitHub would have parsed
SPAN = "\0"  # stands for a code span while the prose around it is escaped

# Each of these is broken by a `BREAK` after it.
ACTIVE = re.compile(
    r"<(?=[!?/A-Za-z])"  # HTML
    r"|(?<![A-Za-z0-9])@(?=[\w&])"  # a mention
    r"|&(?=#|commat;|num;|Hat;)"  # an entity that could spell `@`, `#` or `^`
    r"|~(?=~~)"  # a fence
    # A link's target, a link's label or a footnote, unless it is plain and ends before the next span.
    r'|\](?=\((?!(?:[^\s()<\\\0]|\([^\s()<\\\0]*\))*(?: "[^"\\\0]*")?\)))'
    r"|\](?=\[(?![^\[\]\\\0]*\]))"
    r"|\[(?=\\?\^)(?!\^[\w-]+\])"
)
ADDRESS = re.compile(r":(?=//)|www(?=\.)|<", re.I)  # one runs on to the next space, through any backtick
WORD = re.compile(r"[^ \t]+")
MARKER_START = re.compile(r"<(?=!--\s*(?:sequantd:|SEQUANT_|assess:))")
BACKTICKS = re.compile(r"`+")
LONG_RUN = re.compile(r"`{64}(?=`)")
ESCAPE_OR_BACKTICK = re.compile(r"(\\.)|`")
CELL_BORDER = re.compile(r"((?<!\\)\||(?<=\\\\)\|)")


def break_everywhere(text: str) -> str:
    """Breaks what has an effect even in code.

    A squash merge can copy a pull request's body into a commit message, where a closing keyword counts wherever it is.
    Markers are read back by searching for their text, here and by other tools.
    """
    return CLOSING_KEYWORD.sub(_break_word, MARKER_START.sub(f"<{BREAK}", text))


def break_long_runs(text: str) -> str:
    """Breaks up very long runs of backticks. GitHub stops counting at 80 for a span, and at 255 for a fence."""
    return LONG_RUN.sub(rf"\g<0>{BREAK}", text)


def escape_line(text: str) -> str:
    """Returns a line that mentions nobody, closes no issue, holds no HTML and changes no line beside it."""
    if is_table_rule(text):
        return BREAK + text
    return break_everywhere(escape_around_spans(break_long_runs(text), escape_prose))


def escape_around_spans(text: str, escape: Callable[[str], str], *, in_table: bool = False) -> str:
    """Applies `escape` to a line in which each code span is replaced by `SPAN`, and puts the spans back."""
    cells = [text]
    if in_table:  # where a `|` ends even a span
        cells = CELL_BORDER.split(text)
    prose = []
    spans: deque[str] = deque()
    for cell in cells:
        position = 0
        for start, end in code_spans(cell):
            prose += [cell[position:start], SPAN]
            spans.append(cell[start:end])
            position = end
        prose.append(cell[position:])
    escaped = re.sub(SPAN, lambda _: spans.popleft(), escape("".join(prose)))
    if in_table:  # `without_hidden_text` trusts no span there, and would cut a plan that it reads back
        return escaped.replace("<!--", f"<{BREAK}!--")
    return escaped


def escape_prose(text: str) -> str:
    """Escapes a line in which nothing is to be code."""
    text = ESCAPE_OR_BACKTICK.sub(lambda found: found[1] or "\\`", text)
    text = SKIP_CI.sub(_break_word, text)
    return WORD.sub(_break_addresses, ACTIVE.sub(rf"\g<0>{BREAK}", text))


def code_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each code span. Backticks after a backslash open none."""
    runs = [run.span() for run in BACKTICKS.finditer(text)]
    later_ends: dict[int, deque[int]] = defaultdict(deque)  # by the length of the run
    for start, end in runs:
        later_ends[end - start].append(end)
    position = 0
    for start, end in runs:
        closings = later_ends[end - start]
        closings.popleft()
        if start >= position and closings and not text.endswith("\\", 0, start):
            position = closings[0]
            yield start, position


def is_table_rule(text: str) -> bool:
    """Whether a line may be the one under a table's header, which makes a table of the lines around it."""
    return not text.strip("-|:> \t") and "-" in text and ("|" in text or ":" in text)


def _break_addresses(word: re.Match[str]) -> str:
    before, span, after = word[0].rpartition(SPAN)
    before = ADDRESS.sub(rf"\g<0>{BREAK}", before).replace(BREAK * 2, BREAK)
    return before + span + after


def _break_word(match: re.Match[str]) -> str:
    word = match[0]
    return f"{word[0]}{BREAK}{word[1:]}"
