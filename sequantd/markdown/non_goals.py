"""Reads the non-goals of an issue."""

import re

from markdown_it.tree import SyntaxTreeNode

from sequantd.markdown.parser import MARKDOWN, plain_spaces

NON_GOALS = re.compile(r"[\W\d_]*(non[\s-]?goals?|out[\s-]+of[\s-]+scope|not in scope)", re.I)
LABEL = re.compile(r"\W*(\*\*|__).*\1:?|.{0,40}:")


def parse_non_goals(body: str) -> tuple[str, ...]:
    found: list[str] = []
    level: int | None = None  # of the heading that they are under; 7 for a line that acts as one
    for node in SyntaxTreeNode(MARKDOWN.parse(plain_spaces(body))).children:
        texts = [each.content for each in node.walk() if each.type == "inline"]
        last = texts[-1].splitlines()[-1] if texts and texts[-1] else ""
        rank = int(node.tag[1]) if node.type == "heading" else 7 if LABEL.fullmatch(last) else None
        if node.type.endswith("_list"):
            found += [" ".join(text.split()) for text in texts] if level else []
        elif rank and (level is None or rank <= level):
            level = rank if NON_GOALS.match(last) else None
    return tuple(found)
