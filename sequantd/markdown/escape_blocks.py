"""Escapes untrusted Markdown of many lines, and leaves its code blocks as they are.

Our parser only says what the author meant as code. Each such block is written out again with a fence that nothing in
it can close, and with the same prefix on every line, so it is code in whichever list or quotation GitHub finds it.
No other line can open a fence. The text must have no control characters.
"""

import re
from itertools import pairwise

from markdown_it.token import Token

from sequantd.markdown.escape_inline import (
    BACKTICKS,
    BREAK,
    break_everywhere,
    break_long_runs,
    code_spans,
    escape_around_spans,
    escape_prose,
    is_table_rule,
)
from sequantd.markdown.parser import WITHOUT_HTML
from sequantd.markdown.tags import FOLD_LINE, Folds, escape_but_formatting, tidy_line_end

LANGUAGE = re.compile(r"[\w+#.-]{0,40}")
LINE_BREAK = re.compile(r"\n[ \t>]*")
CODE_INDENT = "    "


def escape_blocks(markdown: str, *, with_tags: bool = False) -> str:
    """Returns Markdown that mentions nobody, closes no issue and leaves nothing open.

    It holds no HTML, or only the harmless tags if `with_tags` is set. A code block at either end has a line break
    beyond it, so that text on the same line cannot undo its fence.
    """
    folds = Folds() if with_tags else None
    lines = break_long_runs(markdown).split("\n")
    written: list[str] = []
    prose: list[str] = []
    position = 0
    for token in WITHOUT_HTML.parse("\n".join(lines)):
        if token.type not in ("paragraph_open", "fence", "code_block") or not token.map:
            continue
        start, end = token.map
        prose += lines[position:start]
        position = end
        if token.type == "paragraph_open":
            prose += _with_spans_joined("\n".join(lines[start:end])).split("\n")
        else:
            written += _escape_lines(prose, folds)
            if not written:
                written.append("")
            written += _code_block(token, lines[start])
            prose = []
    written += _escape_lines(prose + lines[position:], folds) or [""]
    if folds:
        written += folds.closing_lines()
    return break_everywhere("\n".join(written))


def _with_spans_joined(paragraph: str) -> str:
    """Puts each code span on one line, as it is shown. Clipping between lines then cuts none."""
    parts = []
    position = 0
    for start, end in code_spans(paragraph):
        parts += [paragraph[position:start], LINE_BREAK.sub(" ", paragraph[start:end])]
        position = end
    return "".join(parts) + paragraph[position:]


def _escape_lines(lines: list[str], folds: Folds | None) -> list[str]:
    escape = escape_prose
    if folds:
        escape = escape_but_formatting
        lines = [part for line in lines for part in tidy_line_end(line)]
    escaped = []
    in_table = False
    for line, following in pairwise([*lines, "what follows"]):
        if not line.strip(" \t"):
            in_table = False
        in_table = in_table or is_table_rule(following)
        if folds and FOLD_LINE.match(line):
            escaped.append(folds.escape(line))
            if following and not FOLD_LINE.match(following):
                escaped.append("")  # GitHub reads no Markdown, and so no code, until a blank line
        else:
            escaped.append(escape_around_spans(line, escape, in_table=in_table))
    return escaped


def _code_block(token: Token, first_line: str) -> list[str]:
    content = token.content.removesuffix("\n").split("\n")
    if token.type == "fence":
        opening = first_line.partition(token.markup)[0].expandtabs(4)
    else:
        opening = first_line.removesuffix(content[0]).expandtabs(4).removesuffix(CODE_INDENT)
    prefix = re.sub(r">(?! )", "> ", re.sub(r"[^>]", " ", opening))
    lines = []
    if opening.strip("> "):  # the mark of a list item, which GitHub may take for text
        lines.append(escape_prose(opening) + BREAK)
    if CODE_INDENT in prefix:  # too deep for a fence if GitHub sees no list, but then it is indented code
        lines.append("")
    longest_run = max(map(len, BACKTICKS.findall(token.content)), default=0)
    fence = "`" * max(3, longest_run + 1)
    language = LANGUAGE.findall(token.info.strip())[0]
    return lines + [prefix + line if line else prefix.rstrip() for line in (fence + language, *content, fence)]
