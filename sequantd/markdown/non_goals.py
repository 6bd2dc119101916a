"""Reads an issue's non-goals: the list items under a heading such as "Non-goals" or "Out of scope"."""

import re

from markdown_it.tree import SyntaxTreeNode

from sequantd.markdown.parser import LABEL_LEVEL, MARKDOWN, heading_level, plain_spaces

NON_GOALS_HEADING = re.compile(r"[\W\d_]*(non[\s-]?goals?|out[\s-]+of[\s-]+scope|not in scope)", re.I)
# A line that acts as a heading: it is in bold, or is short and ends with a colon.
LABEL = re.compile(r"\W*(\*\*|__).*\1:?|.{0,40}:")


def parse_non_goals(body: str) -> tuple[str, ...]:
    """Returns the non-goals in an issue's body, each on one line."""
    non_goals: list[str] = []
    section_level: int | None = None  # of the heading that opened the non-goals section
    for node in SyntaxTreeNode(MARKDOWN.parse(plain_spaces(body))).children:
        texts = [each.content for each in node.walk() if each.type == "inline"]
        if node.type.endswith("_list"):
            if section_level is not None:
                non_goals += [" ".join(text.split()) for text in texts]
            continue

        title = _last_line(texts)  # a label can end a paragraph of other text
        if node.type == "heading":
            level = heading_level(node)
        elif LABEL.fullmatch(title):
            level = LABEL_LEVEL
        else:
            continue
        if section_level is not None and level <= section_level:
            section_level = None
        if section_level is None and NON_GOALS_HEADING.match(title):
            section_level = level
    return tuple(non_goals)


def _last_line(texts: list[str]) -> str:
    if not texts or not texts[-1]:
        return ""
    return texts[-1].splitlines()[-1]
