"""Reads an issue's acceptance criteria from Markdown as people write it.

Inside a criteria section, every list item is a criterion. Outside, only an item with an ID is. Code, quotations and
HTML comments are never read, since that is where issue templates keep their examples.

A *label* is a line of a paragraph that acts as a heading, such as `**Acceptance criteria**` or `Done when:`.
"""

import itertools
import re
from dataclasses import dataclass

from markdown_it.tree import SyntaxTreeNode

from sequantd.markdown.parser import CODE_OR_COMMENT, LABEL_LEVEL, MARKDOWN, heading_level, plain_spaces
from sequantd.model.issue import Criterion

CRITERIA_HEADING = re.compile(
    r"[\W\d_]*(?::\w+:\W*)?"  # numbering, markup, or an emoji such as `:dart:`
    r"(acceptance[\s-]+criteri(a|on)|success criteria|definition of done|done when|acs?\W*$)",
    re.I,
)
# The heading of a part that holds no criteria, even if it is within their section.
EXCLUDED_HEADING = re.compile(r"[\W\d_]*(out[\s-]+of[\s-]+scope|non[\s-]?goals?|not in scope|notes?\W*$)", re.I)
BOLD_LINE = re.compile(r"[^\w*]*(\*\*|__)[^*]+\1:?")
CHECKBOX = re.compile(r"\[[ xX]?\](?:\s+|$)")
INDENTED_CHECKLIST = re.compile(r" {0,12}[-*+] \[.\]")
ID_FORMS = (
    # **AC-1:** text
    re.compile(r"(?:\*\*|__)(?P<id>[A-Za-z]+-?\d+)[:.]?(?:\*\*|__)\s*[:\u2013\u2014-]?\s*(?P<text>.*)"),
    # **AC-1: title** text
    re.compile(r"(?:\*\*|__)(?P<id>[A-Za-z]+-?\d+):\s*(?P<title>.+?)(?:\*\*|__)(?P<text>.*)"),
    # B2: text
    re.compile(r"(?P<id>[A-Za-z]+-?\d+):\s+(?P<text>.*)"),
    # [AC-1.2] text
    re.compile(r"[\[(]?(?P<id>AC-?\d+(?:\.\d+)*)[\])]?(?::|\.?\s)[\s\u2013\u2014-]*(?P<text>.*)", re.I),
)
# A table's first cell, if it holds only an ID (group 1), a row number, or nothing.
ID_CELL = re.compile(r"[*_]*([A-Za-z]+-?\d+)?[\d.:]*[*_]*")
EVIDENCE_LABEL = re.compile(r"[*_]{0,2}\bevidence[*_]{0,2}:[*_]{0,2}", re.I)
DETAILS_SUMMARY = re.compile(r"<summary>(.{0,200}?)</summary>", re.S)
HTML_TAG = re.compile(r"<[^<>]*>")


@dataclass
class _Item:
    """A criterion as it was written, before it has a unique ID."""

    id: str | None
    text: str

    @property
    def has_ac_id(self) -> bool:
        """Whether its ID is like `AC-1`. Any other, such as `S3`, may be just a word."""
        return bool(self.id and re.match(r"AC-?\d", self.id))


@dataclass(frozen=True)
class CriteriaReading:
    """The criteria of an issue, and whether they may be only a part of what it asks for."""

    criteria: tuple[Criterion, ...]
    is_partial: bool


def read_criteria(body: str) -> CriteriaReading:
    """Reads an issue's criteria. The reading is partial if a criteria section also holds code or a quotation."""
    collector = _Collector()
    collector.read(plain_spaces(body))
    criteria = _with_unique_ids([item for item in collector.items if item.text])
    return CriteriaReading(criteria, is_partial=bool(criteria) and collector.has_unread_text)


def parse_criteria(body: str) -> tuple[Criterion, ...]:
    """Returns the criteria in an issue's body, in order."""
    return read_criteria(body).criteria


def _with_unique_ids(items: list[_Item]) -> tuple[Criterion, ...]:
    """Makes criteria of the items. One without an ID gets the first unused `AC-n`."""
    used_ids = {item.id for item in items}
    unused_ids = (f"AC-{n}" for n in itertools.count(1) if used_ids.isdisjoint({f"AC-{n}", f"AC{n}"}))

    criteria: dict[str, Criterion] = {}
    for item in items:
        id = item.id or next(unused_ids)
        text = item.text
        if id in criteria and not item.has_ac_id:  # `S3: upload` and `S3: download` are not one criterion
            text = f"{id}: {text}"
            id = next(unused_ids)
        description, evidence = split_evidence(text)
        criteria.setdefault(id, Criterion(id, description, evidence))
    return tuple(criteria.values())


class _Collector:
    """Walks a document's blocks, keeps track of which section it is in, and collects the criteria."""

    def __init__(self) -> None:
        self.items: list[_Item] = []
        self._section_level: int | None = None  # of the heading that opened the criteria section
        self._excluded_level: int | None = None  # of a heading such as "Out of scope" within it
        self._items_before_section = 0
        self.has_unread_text = False

    @property
    def _in_section(self) -> bool:
        return self._section_level is not None and self._excluded_level is None

    def read(self, markdown: str) -> None:
        for node in SyntaxTreeNode(MARKDOWN.parse(markdown)).children:
            if node.type == "heading":
                self._read_heading(" ".join(_lines(node)), heading_level(node))
            elif node.type == "paragraph":
                self._read_paragraph(_lines(node))
            elif node.type.endswith("_list"):
                self._read_list(node, parent=None)
            elif node.type == "html_block":
                self._read_html(node.content)
            elif node.type == "table" and self._in_section:
                self._read_table(node)
            elif node.type == "code_block" and self._in_section and INDENTED_CHECKLIST.match(node.content):
                self.read(node.content)  # a checklist that was pasted with its indentation
            elif node.type in ("fence", "code_block", "blockquote") and self._in_section:
                self.has_unread_text = True

    def _close_section(self) -> None:
        self._section_level = None
        self._excluded_level = None

    def _read_heading(self, text: str, level: int) -> None:
        follows_opening_label = self._section_level == LABEL_LEVEL and len(self.items) == self._items_before_section
        if level == LABEL_LEVEL and follows_opening_label and not EXCLUDED_HEADING.match(text):
            # This label only introduces the list. In bold it names the first of several groups, so the section
            # is raised by a level: otherwise the next group's label would close it.
            if BOLD_LINE.fullmatch(text):
                self._section_level = LABEL_LEVEL - 1
            return

        if self._section_level is not None and level <= self._section_level:
            self._close_section()
        if self._excluded_level is not None and level <= self._excluded_level:
            self._excluded_level = None

        if self._section_level is None and CRITERIA_HEADING.match(text):
            self._section_level = level
            self._items_before_section = len(self.items)
        elif self._in_section and EXCLUDED_HEADING.match(text):
            self._excluded_level = level

    def _read_html(self, html: str) -> None:
        """Treats a `<details>` element as a section, with its summary as the label."""
        summary = DETAILS_SUMMARY.search(html)
        if summary:
            self._read_heading(HTML_TAG.sub("", summary[1]), LABEL_LEVEL)
        elif "</details>" in html and self._section_level == LABEL_LEVEL:
            self._close_section()

    def _read_paragraph(self, lines: list[str]) -> None:
        """Reads labels, and criteria that are written a line each without being a Markdown list."""
        current = None
        for line in lines:
            item = _parse_item(line)
            starts_item = item.has_ac_id or CHECKBOX.match(line) or line.startswith("•")
            if self._in_section and item.text and starts_item:
                self.items.append(item)
                current = item
            elif _is_label(line):
                self._read_heading(line, LABEL_LEVEL)
                current = None
            elif current:
                current.text += f" {line}"

    def _read_list(self, node: SyntaxTreeNode, parent: _Item | None) -> None:
        for entry in node.children:
            own_lines, following_lines = _split_at_section_label(_paragraph_lines(entry))
            nested = [child for child in entry.children if child.type.endswith("_list")]
            criterion = self._read_list_entry(" ".join(own_lines), nested, parent)
            for child in nested:
                self._read_list(child, parent=criterion)
            self._read_paragraph(following_lines)

    def _read_list_entry(self, text: str, nested: list[SyntaxTreeNode], parent: _Item | None) -> _Item | None:
        """Makes the entry a criterion or a detail of its parent. Returns the criterion that nested entries add to."""
        item = _parse_item(text)
        if item.has_ac_id or (CHECKBOX.match(text) and (item.id or self._in_section)):
            self.items.append(item)
            return item
        if parent:
            if not parent.text.endswith(":"):
                parent.text += ";"
            parent.text += f" {text}"
            return parent
        if not self._in_section or _is_group_title(text, nested):
            return None
        item = _Item(None, text)
        self.items.append(item)
        return item

    def _read_table(self, node: SyntaxTreeNode) -> None:
        for part in node.children:
            if part.type == "tbody":
                self.items += [_parse_row(row) for row in part.children]


def _lines(node: SyntaxTreeNode) -> list[str]:
    """The lines of a block that are not blank, without HTML comments and with single spaces."""
    source = "".join(child.content for child in node.children)
    text = CODE_OR_COMMENT.sub(r"\1", source)
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]


def _paragraph_lines(entry: SyntaxTreeNode) -> list[str]:
    """The lines of a list entry's own paragraphs."""
    return [line for child in entry.children if child.type == "paragraph" for line in _lines(child)]


def _split_at_section_label(lines: list[str]) -> tuple[list[str], list[str]]:
    """Splits a list entry at a label, which Markdown takes for more of the entry if no blank line comes first."""
    for index in range(1, len(lines)):
        if _is_section_label(lines[index]):
            return lines[:index], lines[index:]
    return lines, []


def _is_group_title(text: str, nested: list[SyntaxTreeNode]) -> bool:
    """Whether a list entry only names the criteria in the lists nested under it."""
    if not nested:
        return False
    if BOLD_LINE.fullmatch(text):
        return True
    entries = [entry for node in nested for entry in node.children]
    return any(CHECKBOX.match(" ".join(_paragraph_lines(entry))) for entry in entries)


def _parse_item(text: str) -> _Item:
    """Drops a bullet and a checkbox, and splits off the ID if there is one."""
    text = text.removeprefix("•").strip()
    checkbox = CHECKBOX.match(text)
    if checkbox:
        text = text[checkbox.end() :]
    for form in ID_FORMS:
        match = form.fullmatch(text)
        if match:
            title = match.groupdict().get("title", "")
            return _Item(match["id"].upper(), f"{title}{match['text']}".strip())
    return _Item(None, text)


def _parse_row(row: SyntaxTreeNode) -> _Item:
    cells = [" ".join(_lines(cell)) for cell in row.children]
    id = None
    id_cell = len(cells) > 1 and ID_CELL.fullmatch(cells[0])
    if id_cell:
        cells = cells[1:]
        if id_cell[1]:
            id = id_cell[1].upper()
    return _Item(id, " — ".join(cell for cell in cells if cell))


def _is_label(line: str) -> bool:
    """Whether a line acts as a heading: a known section name alone, all in bold, or a few words and a colon."""
    known_name = CRITERIA_HEADING.match(line) or EXCLUDED_HEADING.match(line)
    if known_name and not line[known_name.end() :].strip(" *_:"):
        return True
    if BOLD_LINE.fullmatch(line):
        return True
    return line.endswith(":") and len(line.split()) <= 3


def _is_section_label(line: str) -> bool:
    """Whether a line is a label even inside a list entry, where a few words and a colon are not enough."""
    return _is_label(line) and bool(
        CRITERIA_HEADING.match(line) or EXCLUDED_HEADING.match(line) or BOLD_LINE.fullmatch(line)
    )


def split_evidence(text: str) -> tuple[str, str]:
    """Splits a criterion into description and evidence, at the last `Evidence:` that has text on both sides."""
    for label in reversed(list(EVIDENCE_LABEL.finditer(text))):
        description = text[: label.start()].rstrip(" ;,-\u2013\u2014")
        evidence = text[label.end() :].strip()
        if description and evidence:
            return description, evidence
    return text, ""
