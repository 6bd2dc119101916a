"""Finds the front matter of a Markdown file: the fields between two `---` lines at its start."""

import re

from markdown_it import MarkdownIt
from mdit_py_plugins.front_matter import front_matter_plugin

FRONT_MATTER_PARSER = MarkdownIt("zero").use(front_matter_plugin)
# A key, a list item or an indented line. Anything else between two `---` is text between horizontal rules.
FIELD_LINE = re.compile(r"[\w-]+:|- |[ \t]")


def split_front_matter(text: str) -> tuple[list[str], str]:
    """Return the lines of the front matter, if there is any, and the text after it."""
    lines = text.split("\n")
    # The plugin would take an indented `---`, in a value of several lines, for the end.
    unindented = "\n".join(re.sub(r"^[ \t].*", "", line) for line in lines)
    tokens = FRONT_MATTER_PARSER.parse(unindented)
    if not tokens or tokens[0].type != "front_matter" or tokens[0].map is None:
        return [], text
    _, end = tokens[0].map
    opening, *fields, closing = lines[:end]
    is_delimited = opening.rstrip() == closing.rstrip() == "---" and end < len(lines)
    if is_delimited and fields and all(FIELD_LINE.match(line) for line in fields):
        return fields, "\n".join(lines[end:])
    return [], text
