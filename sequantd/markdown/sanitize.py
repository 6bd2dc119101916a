"""Markdown without what its readers on GitHub do not see: an agent is told only what a person could vouch for."""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from sequantd.markdown.parser import MARKDOWN

TICKS = re.compile(r"`+")
UNUSED_LINK = re.compile(r"^ {0,3}\[[^\]\n]{0,200}\]:[ \t]{0,20}(?:#|<>)[ \t].*$", re.M)  # the other way to comment
UNUSUAL = re.compile(r"[^\n\t -~]")
BLANKS = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
)
JOINERS = "\u200c\u200d\ufe0f"  # which some scripts and emoji need


def visible(markdown: str) -> str:
    """Comments go before invisible characters, which could hide where one is, and after, which could make one."""
    text = re.sub(r"\r\n?", "\n", markdown)
    text = _without_comments(text)
    plain = without_invisible(text)
    return UNUSED_LINK.sub("", plain if plain == text else _without_comments(plain))


def without_invisible(text: str) -> str:
    def shown(found: re.Match[str]) -> str:
        before = text[found.start() - 1 : found.start()]
        joins = (
            found[0] in JOINERS
            and not before.isascii()
            and (not _is_blank(before) or before + found[0] == "\ufe0f\u200d")
        )
        return "" if _is_blank(found[0]) and not joins else found[0]

    return UNUSUAL.sub(shown, text)


def _is_blank(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Co", "Cs") or bool(BLANKS.match(character))


def _without_comments(text: str) -> str:
    """One in code is shown. One that is never closed hides the rest only where it is raw HTML."""
    if "<!--" not in text:
        return text
    offsets = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    code: list[tuple[int, int]] = []
    raw: list[tuple[int, int]] = []
    in_table = 0  # where a `|` ends even a code span, so none is trusted
    for token in MARKDOWN.parse(text):
        in_table += token.nesting if token.tag == "table" else 0
        start, end = (offsets[line] for line in token.map or (0, 0))
        if token.type in ("fence", "code_block"):
            code.append((start, end))
        elif token.type == "html_block":
            raw.append((start, end))
        elif token.type == "inline" and not in_table:
            code += code_spans(text, start, end)

    kept, at, last_end = [], 0, text.rfind("-->")
    for opening in re.finditer("<!--", text):
        start = opening.start()
        if start >= at and not _within(code, start) and (start + 2 <= last_end or _within(raw, start)):
            kept.append(text[at:start])
            at = text.index("-->", start + 2) + 3 if start + 2 <= last_end else len(text)
    return "".join([*kept, text[at:]])


def code_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """In one paragraph. A backtick inside an HTML comment opens none."""
    runs = list(TICKS.finditer(text, start, end))
    by_length = defaultdict(list)
    for run in runs:
        by_length[len(run[0])].append(run.start())
    at, last_end = start, text.rfind("-->", start, end)
    for found in re.compile("`+|<!--").finditer(text, start, end):
        if found.start() < at or text[found.start() - 1 : found.start()] == "\\":
            continue
        if found[0] == "<!--":
            at = text.index("-->", found.start() + 2) + 3 if found.start() + 2 <= last_end else at
        elif (index := bisect_right(same := by_length[len(found[0])], found.start())) < len(same):
            yield found.start(), (at := same[index] + len(found[0]))


def _within(spans: list[tuple[int, int]], at: int) -> bool:
    index = bisect_right(spans, at, key=lambda span: span[0]) - 1
    return index >= 0 and at < spans[index][1]
