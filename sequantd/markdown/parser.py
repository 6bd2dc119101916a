"""The Markdown parser that the other modules share, set up to find the same blocks as GitHub."""

import re

from markdown_it import MarkdownIt

# Callers read the source text of each block, so inline markup is left unparsed.
MARKDOWN = MarkdownIt("commonmark").enable("table").disable("inline")

# A code span (group 1), or an HTML comment. A comment that is never closed runs to the end of the text.
CODE_OR_COMMENT = re.compile(r"(`[^`]*`)|<!--.*?(?:-->|\Z)", re.S)


def plain_spaces(markdown: str) -> str:
    """Replaces no-break spaces, which word processors and Option-Space put where Markdown needs plain ones."""
    return markdown.replace("\u00a0", " ")
