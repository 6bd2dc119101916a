"""Lays Markdown out as the body of a commit message, in which git finds no comment and no trailer."""

import re
import textwrap

from markdown_it.token import Token

from sequantd.markdown.parser import WITHOUT_HTML

WIDTH = 72
MAX_WIDTH = 100  # commitlint refuses a longer line
GLUE = "\0"  # a space at which no line is broken
SPACE_BEFORE_REFERENCE = re.compile(r" (?=#)")
SHORT_SPAN = re.compile(r"`[^`]{1,50}`")
# git takes these for a comment, for scissors, or for the start of a patch.
SPECIAL_TO_GIT = re.compile(r"^(?=[#;]|---|diff -|Index: )", re.M)
# Some tools find these in any paragraph.
KNOWN_TRAILER = re.compile(r"^([ \t]*(?:[\w-]+-by|skip-checks|change-id))[ \t]*:[ \t]*", re.I | re.M)
TRAILER = re.compile(r"^([A-Za-z0-9-]+)[ \t]*:(?!//) ?", re.M)


def lay_out(markdown: str) -> str:
    """Wraps the prose, indents the code, and makes plain lines of headings. It must have no control characters.

    Code and tables are not wrapped, but a line that is longer than `MAX_WIDTH` is cut, unless it has an address.
    """
    lines = markdown.split("\n")
    tokens = WITHOUT_HTML.parse(markdown)
    written = []
    position = 0
    for index, token in enumerate(tokens):
        if token.type not in ("paragraph_open", "heading_open", "fence", "hr") or not token.map:
            continue
        start, end = token.map
        written += lines[position:start]
        position = end
        if token.type == "paragraph_open":
            written += _paragraph(lines[start:end], tokens[index + 1].content)
        elif token.type == "heading_open":
            written += ["", *_wrap(tokens[index + 1].content, "", ""), ""]
        elif token.type == "fence":
            written += ["", *_indented(token), ""]
        else:
            written.append("")
    written += lines[position:]
    text = SPECIAL_TO_GIT.sub(" ", "\n".join(line.rstrip() for line in written))
    text = "\n".join(map(_cut, text.split("\n")))
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")


def without_trailers(body: str) -> str:
    """Replaces the colon of each line that would be read as a trailer. git looks in the last paragraph."""
    before, gap, last = KNOWN_TRAILER.sub(r"\1 ", body).rpartition("\n\n")
    body = before + gap + TRAILER.sub(r"\1, ", last)
    return "\n".join(_cut(line.rstrip()) for line in body.split("\n"))


def _paragraph(lines: list[str], content: str) -> list[str]:
    """Wraps a paragraph under its list's mark. If its lines are short enough, its author's line breaks stay."""
    if max(map(len, lines)) <= WIDTH:
        return lines
    first_words = content.partition("\n")[0].strip()
    mark = lines[0].rstrip().removesuffix(first_words)[: WIDTH // 2]
    return _wrap(content, mark, re.sub(r"[^>\t]", " ", mark))


def _wrap(text: str, first_prefix: str, prefix: str) -> list[str]:
    text = SPACE_BEFORE_REFERENCE.sub(GLUE, " ".join(text.split()))
    text = SHORT_SPAN.sub(lambda span: span[0].replace(" ", GLUE), text)
    wrapper = textwrap.TextWrapper(
        WIDTH, initial_indent=first_prefix, subsequent_indent=prefix, break_long_words=False, break_on_hyphens=False
    )
    lines = []
    for line in wrapper.wrap(text):
        line = line.replace(GLUE, " ")
        if _is_too_long(line):  # such as Chinese, which has no spaces
            lines += textwrap.wrap(line, WIDTH, subsequent_indent=prefix)
        else:
            lines.append(line)
    return lines


def _indented(fence: Token) -> list[str]:
    return [f"    {line}" for line in fence.content.removesuffix("\n").split("\n")]


def _cut(line: str) -> str:
    if _is_too_long(line):
        return line[: MAX_WIDTH - 1] + "…"
    return line


def _is_too_long(line: str) -> bool:
    return len(line) > MAX_WIDTH and "://" not in line
