"""Flattens Markdown into the headings, list entries and lines that a person sees in it.

That is more than Markdown's own. A *label* is a line of a paragraph that acts as a heading, such as
`**Acceptance criteria**` or `Done when:`. A line that starts with a pasted bullet, such as `•` or `①`, is a list entry.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from markdown_it.tree import SyntaxTreeNode

from sequantd.markdown.languages import UNSPACED
from sequantd.markdown.names import CRITERIA_HEADING, is_excluded, is_section_name
from sequantd.markdown.parser import CODE_OR_COMMENT, LABEL_LEVEL, MARKDOWN, heading_level, plain_spaces

COLONS = (":", "\uff1a")
BOLD_LINE = re.compile(r"[^\w*]*(\*\*|__)[^*]+\1[:\uff1a]?")
# How headings are typed in Japanese and Chinese: in brackets, or after a square or a full-width number sign.
BRACKETED_LINE = re.compile(r"【[^】]{1,40}】[:\uff1a]?|[■◆▼\uff03].{1,40}")
CHECKBOX = re.compile(rf"\[[ xX]?\](?:\s+|$|(?=[{UNSPACED}]))")
PASTED_BULLET = re.compile(
    r"[•・･·●○◦▪‣□☐☑✅✔✓①-⑳\uff0d\uff0a]\ufe0f? ?"
    r"|[(\uff08]\d{1,3}[)\uff09] ?"
    r"|\d{1,3}[、\uff0e\uff09](?!\d) ?"
    rf"|(?:-|\d{{1,3}}[.)])(?=[{UNSPACED}])"
    r"|[\uff10-\uff19]{1,3}[.)] "
)
WORD = re.compile(rf"[{UNSPACED}]{{1,3}}|[^\s{UNSPACED}\u3000-\u303f\uff00-\uff20]+")
HTML_HEADING = re.compile(r"<(?:summary|h(?P<level>[1-6]))>(?P<text>.{0,200}?)</(?:summary|h[1-6])>", re.S)
HTML_TAG = re.compile(r"<(?!img\b)[^<>]*>")


class Kind(Enum):
    HEADING = auto()  # or a label
    ENTRY = auto()  # of a list, without the lists that are nested in it
    LINE = auto()  # of a paragraph
    TABLE = auto()
    CODE = auto()
    OTHER = auto()  # a quotation, or HTML
    RULE = auto()
    DETAILS_END = auto()


@dataclass(slots=True)
class Block:
    kind: Kind
    text: str = ""
    level: int = 0  # of a heading
    depth: int = 0  # how many list entries it is nested in
    continues: bool = False  # whether it is in the same paragraph as the block before
    rows: tuple[tuple[str, ...], ...] = ()  # of a table, with its header
    language: str | None = None  # of fenced code, and "" if it names none
    steps: int = 0  # how many Gherkin steps were joined to make it


def read_blocks(markdown: str) -> list[Block]:
    """Returns the blocks of a text in order, without its HTML comments."""
    text = plain_spaces(markdown).replace("\u3000", " ").removeprefix("\ufeff")
    return [block for node in SyntaxTreeNode(MARKDOWN.parse(text)).children for block in _blocks(node, depth=0)]


def _blocks(node: SyntaxTreeNode, depth: int) -> Iterator[Block]:
    kind = node.type
    if kind == "heading":
        yield Block(Kind.HEADING, " ".join(_lines(node)), level=heading_level(node))
    elif kind == "paragraph":
        yield from _paragraph(_lines(node))
    elif kind.endswith("_list"):
        for entry in node.children:
            yield from _entry(entry, depth)
    elif kind == "table":
        rows = tuple(
            tuple(" ".join(_lines(cell)) for cell in row.children) for part in node.children for row in part.children
        )
        yield Block(Kind.TABLE, " / ".join(" | ".join(row) for row in rows), depth=depth, rows=rows)
    elif kind == "fence":
        yield Block(Kind.CODE, node.content, depth=depth, language=node.info.strip().lower())
    elif kind == "code_block":
        yield Block(Kind.CODE, node.content, depth=depth)
    elif kind == "html_block":
        yield from _html(node.content, depth)
    elif kind == "hr":
        yield Block(Kind.RULE, depth=depth)
    else:
        yield Block(Kind.OTHER, " ".join(each.content for each in node.walk()), depth=depth)


def _entry(entry: SyntaxTreeNode, depth: int) -> Iterator[Block]:
    own = [child for child in entry.children if child.type in ("paragraph", "heading")]
    lines, following = _split_at_section_label([line for child in own for line in _lines(child)])
    yield Block(Kind.ENTRY, " ".join(lines), depth=depth)
    for child in entry.children:
        if child.type not in ("paragraph", "heading"):
            yield from _blocks(child, depth + 1)
    yield from _paragraph(following)


def _paragraph(lines: list[str]) -> Iterator[Block]:
    entry: list[str] = []  # the lines of an entry that has a pasted bullet
    for index, line in enumerate(lines):
        bullet = PASTED_BULLET.match(line)
        starts_entry = bool(bullet or CHECKBOX.match(line))
        is_label = is_section_name(line) or (not starts_entry and _looks_like_label(line))
        if entry and (starts_entry or is_label):
            yield Block(Kind.ENTRY, " ".join(entry))
            entry = []
        if is_label:
            yield Block(Kind.HEADING, line, level=LABEL_LEVEL, continues=index > 0)
        elif bullet:
            entry = [line[bullet.end() :]]
        elif starts_entry or entry:
            entry.append(line)
        else:
            yield Block(Kind.LINE, line, continues=index > 0)
    if entry:
        yield Block(Kind.ENTRY, " ".join(entry))


def _html(html: str, depth: int) -> Iterator[Block]:
    """Reads a heading. The summary of a `<details>` element is a label."""
    html = CODE_OR_COMMENT.sub(r"\1", html)
    heading = HTML_HEADING.search(html)
    if heading and depth == 0:
        yield Block(Kind.HEADING, HTML_TAG.sub("", heading["text"]), level=int(heading["level"] or LABEL_LEVEL))
        html = html[heading.end() :]
    text = HTML_TAG.sub(" ", html).strip()
    if text:
        yield Block(Kind.OTHER, text, depth=depth)
    if "</details>" in html and depth == 0:
        yield Block(Kind.DETAILS_END)


def _lines(node: SyntaxTreeNode) -> list[str]:
    """The lines of a block that are not blank, without HTML comments and with single spaces."""
    source = "".join(child.content for child in node.children)
    text = CODE_OR_COMMENT.sub(r"\1", source)
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]


def _split_at_section_label(lines: list[str]) -> tuple[list[str], list[str]]:
    """Splits a list entry at a label, which Markdown takes for more of the entry if no blank line comes first."""
    for index in range(1, len(lines)):
        if _is_section_label(lines[index]):
            return lines[:index], lines[index:]
    return lines, []


def _looks_like_label(line: str) -> bool:
    """Whether a line is all in bold, in brackets, or a few words and a colon."""
    if BOLD_LINE.fullmatch(line) or BRACKETED_LINE.fullmatch(line):
        return True
    return line.endswith(COLONS) and count_words(line) <= 3


def _is_section_label(line: str) -> bool:
    """Whether a line is a label even inside a list entry, where a few words and a colon are not enough."""
    if is_section_name(line) or BOLD_LINE.fullmatch(line) or BRACKETED_LINE.fullmatch(line):
        return True
    return _looks_like_label(line) and (CRITERIA_HEADING.match(line) or is_excluded(line))


def count_words(text: str) -> int:
    """Counts a text's words. In a script without spaces, three characters count as one."""
    return len(WORD.findall(text))
