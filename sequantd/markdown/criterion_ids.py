"""Finds the ID that an author put in front of a criterion."""

import re

from sequantd.markdown.blocks import CHECKBOX

ID_FORMS = (
    # **AC-1:** text
    re.compile(r"(?:\*\*|__)(?P<id>[A-Za-z]+-?\d+)[:.\uff1a]?(?:\*\*|__)\s*[:\uff1a\u2013\u2014-]?\s*(?P<text>.*)"),
    # **AC-1: title** text
    re.compile(r"(?:\*\*|__)(?P<id>[A-Za-z]+-?\d+)[:\uff1a]\s*(?P<title>.+?)(?:\*\*|__)(?P<text>.*)"),
    # B2: text
    re.compile(r"(?P<id>[A-Za-z]+-?\d+)(?::\s+|\uff1a\s*)(?P<text>.*)"),
    # [AC-1.2] text
    re.compile(r"[\[(]?(?P<id>AC-?\d+(?:\.\d+)*)[\])]?(?::|\uff1a|\.?\s)[\s\u2013\u2014-]*(?P<text>.*)", re.I),
)
# A heading or a paragraph that starts with an ID. The Romance languages abbreviate the other way round.
TITLE = re.compile(
    r"\W{0,8}(?P<id>(?:AC|CA)[- ]?\d+(?:\.\d+)*)(?![a-z\d]|-\w)[\])】*_:.\uff1a\s·\u2013\u2014-]*(?P<text>.*)", re.I
)
# A table's first cell, if it holds only an ID (group 1), a row number, or nothing.
ID_CELL = re.compile(r"[*_]*([A-Za-z]+-?\d+)?[\d.:]*[*_]*")


def is_ac_id(id: str | None) -> bool:
    """Whether an ID is like `AC-1`. Any other, such as `S3`, may be just a word."""
    return bool(id and re.match(r"AC-?\d", id))


def split_entry(text: str) -> tuple[str | None, str]:
    """Returns a list entry's ID if it has one, and its text without that or a checkbox."""
    checkbox = CHECKBOX.match(text)
    if checkbox:
        text = text[checkbox.end() :]
    for form in ID_FORMS:
        match = form.fullmatch(text)
        if match:
            title = match.groupdict().get("title", "")
            return match["id"].upper(), f"{title}{match['text']}".strip()
    return None, text


def split_title(text: str) -> tuple[str | None, str]:
    """Returns the ID of a heading or a paragraph's line if it has one like `AC-1`, and its text without that."""
    match = TITLE.fullmatch(text)
    if not match:
        return None, text
    id, rest = split_entry(text)
    if id and is_ac_id(id):
        return id, rest
    rest = match["text"]
    if rest.count("**") % 2:  # the bold began before the ID
        rest = rest.replace("**", "", 1)
    return match["id"].upper().replace(" ", "-"), rest.strip()


def split_row(cells: tuple[str, ...]) -> tuple[str | None, str]:
    """Returns a table row's ID if its first cell holds one, and the text of the other cells."""
    id = None
    id_cell = len(cells) > 1 and ID_CELL.fullmatch(cells[0])
    if id_cell:
        cells = cells[1:]
        if id_cell[1]:
            id = id_cell[1].upper()
    return id, " — ".join(cell for cell in cells if cell)
