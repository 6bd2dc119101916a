"""Acceptance criteria, from Markdown as people write it.

Inside a criteria section, every list item is one. Outside, only an item with an ID is. Code, quotations and
HTML comments are never read, since that is where issue templates keep their examples.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it.tree import SyntaxTreeNode

from sequantd.markdown.parser import CODE_OR_COMMENT as CODE_OR_COMMENT
from sequantd.markdown.parser import MARKDOWN as MARKDOWN
from sequantd.markdown.parser import plain_spaces as plain_spaces
from sequantd.model.issue import Criterion

OPENS = re.compile(
    r"[\W\d_]*(?::\w+:\W*)?(acceptance[\s-]+criteri(a|on)|success criteria|definition of done|done when|acs?\W*$)",
    re.I,
)
CLOSES = re.compile(r"[\W\d_]*(out[\s-]+of[\s-]+scope|non[\s-]?goals?|not in scope|notes?\W*$)", re.I)
BOLD_LINE = re.compile(r"[^\w*]*(\*\*|__)[^*]+\1:?")
CHECKBOX = re.compile(r"\[[ xX]?\](?:\s+|$)")
ID_FORMS = (
    re.compile(r"(?:\*\*|__)(?P<id>[A-Za-z]+-?\d+)[:.]?(?:\*\*|__)\s*[:\u2013\u2014-]?\s*(?P<text>.*)"),
    re.compile(r"(?:\*\*|__)(?P<id>[A-Za-z]+-?\d+):\s*(?P<title>.+?)(?:\*\*|__)(?P<text>.*)"),
    re.compile(r"(?P<id>[A-Za-z]+-?\d+):\s+(?P<text>.*)"),
    re.compile(r"[\[(]?(?P<id>AC-?\d+(?:\.\d+)*)[\])]?(?::|\.?\s)[\s\u2013\u2014-]*(?P<text>.*)", re.I),
)
EVIDENCE = re.compile(r"[*_]{0,2}\bevidence[*_]{0,2}:[*_]{0,2}", re.I)
SUMMARY = re.compile(r"<summary>(.{0,200}?)</summary>", re.S)
LABEL = 7  # a line that acts as a heading ranks below all real ones


@dataclass
class Item:
    id: str | None
    text: str


def parse_criteria(body: str) -> tuple[Criterion, ...]:
    reader = Reader()
    reader.read(plain_spaces(body))
    items = [item for item in reader.items if item.text]
    taken = {item.id for item in items}
    free = (f"AC-{n}" for n in itertools.count(1) if taken.isdisjoint({f"AC-{n}", f"AC{n}"}))
    criteria: dict[str, Criterion] = {}
    for item in items:
        id, text = item.id or next(free), item.text
        if id in criteria and not _is_ac(item):  # `S3: upload` and `S3: download` are not one criterion
            id, text = next(free), f"{id}: {text}"
        criteria.setdefault(id, Criterion(id, *_split_evidence(text)))
    return tuple(criteria.values())


class Reader:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.section: int | None = None  # the level of the heading that opened it
        self.excluded: int | None = None  # the same, for an "out of scope" within it
        self.before = 0  # how many items there were when it opened

    @property
    def inside(self) -> bool:
        return self.section is not None and self.excluded is None

    def read(self, markdown: str) -> None:
        for node in SyntaxTreeNode(MARKDOWN.parse(markdown)).children:
            if node.type == "heading":
                self.heading(" ".join(_lines(node)), int(node.tag[1]))
            elif node.type == "paragraph":
                self.paragraph(_lines(node))
            elif node.type.endswith("_list"):
                self.list(node, parent=None)
            elif node.type == "html_block" and (summary := SUMMARY.search(node.content)):
                self.heading(re.sub(r"<[^<>]*>", "", summary[1]), LABEL)
            elif node.type == "html_block" and "</details>" in node.content and self.section == LABEL:
                self.section = self.excluded = None
            elif node.type == "table" and self.inside:
                self.table(node)
            elif node.type == "code_block" and self.inside and re.match(r" {0,12}[-*+] \[.\]", node.content):
                self.read(node.content)  # a checklist that was pasted with its indentation

    def heading(self, text: str, level: int) -> None:
        if self.section == level == LABEL and len(self.items) == self.before and not CLOSES.match(text):
            # A label straight after the opening one introduces the list or, in bold, the first of its groups.
            self.section = LABEL - 1 if BOLD_LINE.fullmatch(text) else LABEL
            return
        if self.section is not None and level <= self.section:
            self.section = self.excluded = None
        if self.excluded is not None and level <= self.excluded:
            self.excluded = None
        if self.section is None:
            self.section, self.before = level if OPENS.match(text) else None, len(self.items)
        elif self.excluded is None and CLOSES.match(text):
            self.excluded = level

    def paragraph(self, lines: list[str]) -> None:
        last = None
        for line in lines:
            item = _item(line)
            if self.inside and item.text and (_is_ac(item) or CHECKBOX.match(line) or line.startswith("•")):
                self.items.append(last := item)
            elif _is_label(line):
                self.heading(line, LABEL)
                last = None
            elif last:
                last.text += f" {line}"

    def list(self, node: SyntaxTreeNode, parent: Item | None) -> None:
        for entry in node.children:
            lines = _own_lines(entry)
            # With no blank line before it, Markdown takes a label for more of the item above.
            end = next((n for n, line in enumerate(lines) if n and _is_section_label(line)), len(lines))
            text = " ".join(lines[:end])
            item, ticked = _item(text), bool(CHECKBOX.match(text))
            nested = [child for child in entry.children if child.type.endswith("_list")]
            owner = parent
            if _is_ac(item) or (ticked and (item.id or self.inside)):
                self.items.append(owner := item)
            elif parent:
                parent.text += f"{' ' if parent.text.endswith(':') else '; '}{text}"
            elif self.inside and not (nested and (BOLD_LINE.fullmatch(text) or _holds_checkboxes(nested))):
                self.items.append(owner := Item(None, text))
            for child in nested:
                self.list(child, owner)
            self.paragraph(lines[end:])

    def table(self, node: SyntaxTreeNode) -> None:
        for row in (row for part in node.children if part.type == "tbody" for row in part.children):
            first, *rest = (" ".join(_lines(cell)) for cell in row.children)
            numbered = re.fullmatch(r"[*_]*([A-Za-z]+-?\d+)?[\d.:]*[*_]*", first) if rest else None
            id = numbered[1].upper() if numbered and numbered[1] else None
            self.items.append(Item(id, " — ".join(filter(None, rest if numbered else [first, *rest]))))


def _lines(node: SyntaxTreeNode) -> list[str]:
    text = CODE_OR_COMMENT.sub(lambda match: match[1] or "", "".join(c.content for c in node.children))
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]


def _own_lines(entry: SyntaxTreeNode) -> list[str]:
    return [line for child in entry.children if child.type == "paragraph" for line in _lines(child)]


def _entries(lists: list[SyntaxTreeNode]) -> Iterator[SyntaxTreeNode]:
    return (entry for node in lists for entry in node.children)


def _holds_checkboxes(lists: list[SyntaxTreeNode]) -> bool:
    return any(CHECKBOX.match(" ".join(_own_lines(entry))) for entry in _entries(lists))


def _item(text: str) -> Item:
    text = text.removeprefix("•").strip()
    text = text[box.end() :] if (box := CHECKBOX.match(text)) else text
    for form in ID_FORMS:
        if match := form.fullmatch(text):
            return Item(match["id"].upper(), f"{match.groupdict().get('title', '')}{match['text']}".strip())
    return Item(None, text)


def _is_ac(item: Item) -> bool:
    return bool(item.id and re.match(r"AC-?\d", item.id))


def _is_label(line: str) -> bool:
    bare = bool((match := OPENS.match(line) or CLOSES.match(line)) and not line[match.end() :].strip(" *_:"))
    return bare or bool(BOLD_LINE.fullmatch(line)) or (line.endswith(":") and len(line.split()) <= 3)


def _is_section_label(line: str) -> bool:
    return _is_label(line) and bool(OPENS.match(line) or CLOSES.match(line) or BOLD_LINE.fullmatch(line))


def _split_evidence(text: str) -> tuple[str, str]:
    for mark in reversed(list(EVIDENCE.finditer(text))):
        description, evidence = text[: mark.start()].rstrip(" ;,-\u2013\u2014"), text[mark.end() :].strip()
        if description and evidence:
            return description, evidence
    return text, ""
