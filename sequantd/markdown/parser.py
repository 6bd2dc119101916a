"""The Markdown parser that the other modules share, set up to find the same blocks as GitHub.

Anyone can write the text that this package reads, so its patterns must run in linear time. That is why many of their
repetitions have an upper limit.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# Callers read the source text of each block, so inline markup is left unparsed.
MARKDOWN = MarkdownIt("commonmark").enable("table").disable("inline")
# The same for text whose HTML is going to be shown as text.
WITHOUT_HTML = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")

# A code span (group 1), or an HTML comment. A comment that is never closed runs to the end of the text.
CODE_OR_COMMENT = re.compile(r"(`[^`]*`)|<!--.*?(?:-->|\Z)", re.S)

# The level of a line that acts as a heading, such as `**Notes**`. It ranks below the real ones, which are 1 to 6.
LABEL_LEVEL = 7


def heading_level(heading: SyntaxTreeNode) -> int:
    return int(heading.tag.removeprefix("h"))


def plain_spaces(markdown: str) -> str:
    """Replaces no-break spaces, which word processors and Option-Space put where Markdown needs plain ones."""
    return markdown.replace("\u00a0", " ")
