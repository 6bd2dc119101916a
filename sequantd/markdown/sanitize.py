"""Removes from Markdown what GitHub does not show, so that an agent reads only what a person could have read."""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from sequantd.markdown.parser import MARKDOWN

BACKTICKS = re.compile(r"`+")
BACKTICKS_OR_COMMENT_START = re.compile(r"`+|<!--")
# A link definition that serves as a comment, such as `[//]: # (text)`.
LINK_COMMENT = re.compile(r"^ {0,3}\[[^\]\n]{0,200}\]:[ \t]{0,20}(?:#|<>)[ \t].*$", re.M)
NOT_PLAIN_ASCII = re.compile(r"[^\n\t -~]")
INVISIBLE_CATEGORIES = ("Cc", "Cf", "Co", "Cs")  # control, format, private use and surrogate
# Fillers, variation selectors, tags and the like, which show as nothing whatever their category.
OTHER_INVISIBLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
)
NON_JOINER = "\u200c"
JOINER = "\u200d"
EMOJI_SELECTOR = "\ufe0f"

Span = tuple[int, int]  # the offsets of its start and its end


def without_hidden_text(markdown: str) -> str:
    """Returns the Markdown without HTML comments, link comments and invisible characters."""
    text = re.sub(r"\r\n?", "\n", markdown)
    # Comments go first, since removing an invisible character can make one look like code.
    text = _without_comments(text)
    cleaned = without_invisible(text)
    if cleaned != text:  # removing one can also complete a new comment
        cleaned = _without_comments(cleaned)
    return LINK_COMMENT.sub("", cleaned)


def without_invisible(text: str) -> str:
    """Removes invisible characters, except the joiners that some scripts and emoji need."""

    def replacement(found: re.Match[str]) -> str:
        character = found[0]
        previous = _character_before(text, found.start())
        if _is_invisible(character) and not _is_needed_joiner(character, previous):
            return ""
        return character

    return NOT_PLAIN_ASCII.sub(replacement, text)


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) in INVISIBLE_CATEGORIES or bool(OTHER_INVISIBLE.match(character))


def _is_needed_joiner(character: str, previous: str) -> bool:
    if character not in (NON_JOINER, JOINER, EMOJI_SELECTOR) or previous.isascii():
        return False
    # A run of joiners could spell hidden text. Emoji need only this one pair.
    return not _is_invisible(previous) or previous + character == EMOJI_SELECTOR + JOINER


def _without_comments(text: str) -> str:
    """Removes the HTML comments that GitHub hides.

    One in code is shown. One that is never closed hides the rest of the text, but only if it starts in an HTML block.
    """
    if "<!--" not in text:
        return text
    code, html_blocks = _code_and_html_spans(text)
    last_close = text.rfind("-->")
    kept = []
    position = 0
    for opening in re.finditer("<!--", text):
        start = opening.start()
        if start < position or _is_within(code, start):
            continue
        end = _comment_end(text, start, last_close)
        if end is not None:
            kept.append(text[position:start])
            position = end
        elif _is_within(html_blocks, start):
            kept.append(text[position:start])
            position = len(text)
    kept.append(text[position:])
    return "".join(kept)


def _comment_end(text: str, start: int, last_close: int) -> int | None:
    """The end of the comment that opens at `start`, or None if it is never closed.

    `last_close` is the offset of the last `-->`. It saves a search to the end of the text for each unclosed comment.
    """
    search_from = start + len("<!")  # `<!-->` is a whole comment
    if search_from > last_close:
        return None
    return text.index("-->", search_from) + len("-->")


def _code_and_html_spans(text: str) -> tuple[list[Span], list[Span]]:
    """Where the text has code, and where it has HTML blocks, both in order."""
    line_offsets = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    code: list[Span] = []
    html_blocks: list[Span] = []
    table_depth = 0
    for token in MARKDOWN.parse(text):
        if token.tag == "table":
            table_depth += token.nesting
        first_line, end_line = token.map or (0, 0)
        start = line_offsets[first_line]
        end = line_offsets[end_line]
        if token.type in ("fence", "code_block"):
            code.append((start, end))
        elif token.type == "html_block":
            html_blocks.append((start, end))
        elif token.type == "inline" and not table_depth:  # in a table a `|` ends even a code span, so none is trusted
            code += _code_spans(text, start, end)
    return code, html_blocks


def _code_spans(text: str, start: int, end: int) -> Iterator[Span]:
    """The code spans of one paragraph. A backtick inside an HTML comment opens none."""
    # A span is closed by the next run of as many backticks. This index finds that without reading the text again.
    runs_by_length = defaultdict(list)
    for run in BACKTICKS.finditer(text, start, end):
        runs_by_length[len(run[0])].append(run.start())

    last_close = text.rfind("-->", start, end)
    position = start
    for opening in BACKTICKS_OR_COMMENT_START.finditer(text, start, end):
        is_escaped = _character_before(text, opening.start()) == "\\"
        if opening.start() < position or is_escaped:
            continue
        if opening[0] == "<!--":
            position = _comment_end(text, opening.start(), last_close) or position
            continue
        length = len(opening[0])
        runs = runs_by_length[length]
        closing = bisect_right(runs, opening.start())
        if closing < len(runs):
            position = runs[closing] + length
            yield opening.start(), position


def _character_before(text: str, offset: int) -> str:
    """The character before the offset, or an empty string at the start of the text."""
    return text[offset - 1 : offset]


def _is_within(spans: list[Span], offset: int) -> bool:
    index = bisect_right(spans, offset, key=lambda span: span[0]) - 1
    return index >= 0 and offset < spans[index][1]
