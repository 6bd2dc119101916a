"""The building blocks of what is posted: escaped text and hidden markers.

Text from agents, issues and commands is untrusted, and must not mention anyone, close an issue or forge a marker.
Code in it stays as it is, but for keys and for what `break_everywhere` breaks.
"""

import json
import re
from collections.abc import Sequence

import msgspec

from sequantd.markdown.commit_layout import lay_out, without_trailers
from sequantd.markdown.escape import strip_closing_keywords, without_ci_skips
from sequantd.markdown.escape_blocks import escape_blocks
from sequantd.markdown.escape_inline import break_everywhere, break_long_runs, escape_line
from sequantd.markdown.parser import MARKDOWN
from sequantd.markdown.sanitize import without_invisible
from sequantd.markdown.template import without_instructions
from sequantd.secret_patterns import KEY
from sequantd.text import clip, fenced, one_line, printable

BODY_LIMIT = 65_536
COMMIT_BODY_LIMIT = 4000

# Our part of a pull request's body is between these.
BEGIN = "<!-- sequantd:begin -->"
END = "<!-- sequantd:pr -->"

UNSAFE_IN_MARKER = re.compile(r"[<@#`]|(?<=-)[->]|(?<=:)/")


def block(text: str, limit: int) -> str:
    """Return the first `limit` characters as escaped paragraphs, which cannot swallow what follows them.

    To put them in a list or a quotation, give every line the same prefix.
    """
    return escape_blocks(clip(_masked(text).strip(), limit))


def filled_template(text: str, template: str, limit: int) -> str:
    """Return a description that fills in a pull request template, as `block` would.

    The template's comments are dropped, and folds and plain formatting tags keep working.
    """
    text = without_instructions(printable(text), printable(template))
    return escape_blocks(clip(_masked(text).strip(), limit), with_tags=True)


def line(text: str, limit: int = 1000) -> str:
    """Return text as one escaped line. Leave a space between it and a code span, and put it in no table."""
    return escape_line(one_line(_masked(text), limit))


def code(text: str) -> str:
    """Return text as a code span. It is not for a table, where a `|` would end it."""
    content = break_everywhere(break_long_runs(one_line(_masked(text)))) or " "
    longest_run = max((len(run) for run in re.findall(r"`+", content)), default=0)
    if not longest_run:
        return f"`{content}`"
    ticks = "`" * (longest_run + 1)
    return f"{ticks} {content} {ticks}"


def code_list(names: Sequence[str], limit: int) -> str:
    """Return up to `limit` names as code spans, and say so if there are more."""
    listed = ", ".join(code(name) for name in names[:limit])
    if len(names) > limit:
        return f"{listed}, and more"
    return listed


def section(heading: str, text: str) -> str:
    """Return the text under a heading, or "" if there is no text."""
    if not text.strip():
        return ""
    return f"## {heading}\n\n{text}"


def folded(summary: str, text: str) -> str:
    """Return Markdown that is hidden until its summary is clicked, or "" if there is none."""
    if not text.strip():
        return ""
    return f"<details><summary>{summary}</summary>\n\n{text.strip()}\n\n</details>"


def subject(text: str, limit: int = 200, own: int | None = None) -> str:
    """Return text as a title or a commit subject, which may close only the issue numbered `own`."""
    whole = _plain(" ".join(printable(text).split()), own)
    return _plain(one_line(whole, limit), own)  # clipping can turn `#12` into `#1`


def commit_body(text: str, own: int | None) -> str:
    """Return Markdown as the body of a commit message, which may close only the issue numbered `own`.

    It has no trailers, and no newline at either end.
    """
    text = clip(_plain(text, own).strip(), COMMIT_BODY_LIMIT)
    return without_trailers(_plain(lay_out(text), own))  # joining lines can complete a keyword


def output(text: str, limit: int) -> str:
    """Return the end of a command's output as a code block, which needs lines of its own."""
    text = _masked(text)
    if len(text) > limit:
        text = text[-limit:]
        whole_lines = text.partition("\n")[2]
        if whole_lines:
            text = whole_lines
    return fenced(break_everywhere(break_long_runs(text)))


def marker(name: str, payload: object) -> str:
    """Return JSON in an HTML comment. No text in it can end the comment, or be read as a mention or a reference."""
    text = json.dumps(msgspec.to_builtins(payload), separators=(",", ":"), ensure_ascii=False)
    escaped = UNSAFE_IN_MARKER.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return f"<!-- {name}: {escaped} -->"


def document(parts: list[str], *ending: str, limit: int = BODY_LIMIT) -> str:
    """Join the parts that are not empty, and add the ending. The parts are clipped so that the ending always fits."""
    tail = "\n".join(ending)
    body = "\n\n".join(part for part in parts if part)
    if len(body) + len(tail) + 2 > limit:
        # Whole lines, so that no code span is left open; the margin is for closing a fence and folds.
        kept = body[: limit - len(tail) - 300].rpartition("\n")[0]
        body = f"{_close_folds(_close_fence(kept))}\n\n*Clipped to fit.*"
    return f"{body}\n\n{tail}"


def signature(kind: str) -> str:
    """Return the hidden last line by which our comment of this kind is found again."""
    return f"<!-- sequantd:{kind} -->"


def kind_of(body: str | None) -> str | None:
    """Return the kind in a comment's signature, or None if it has none."""
    match = re.search(r"<!-- sequantd:([\w-]+) -->\Z", (body or "").rstrip())
    if match is None:
        return None
    return match[1]


def _masked(text: str) -> str:
    """Return the text printable and without keys. This comes before clipping, since half a key is not recognised."""
    return KEY.sub("***", printable(text))


def _plain(text: str, own: int | None) -> str:
    """Disarm text for git, with visible changes only."""
    text = _masked(without_invisible(printable(text)))
    # Dropping an `@` can complete a key, and masking that can uncover a mention.
    text = _masked(strip_closing_keywords(text, own))
    return without_ci_skips(strip_closing_keywords(text, own))


def _close_folds(markdown: str) -> str:
    """Close the folds that the text leaves open, which would hide what people write after it."""
    html = "".join(token.content for token in MARKDOWN.parse(markdown) if token.type == "html_block")
    return markdown + "\n\n</details>" * (html.count("<details>") - html.count("</details>"))


def _close_fence(markdown: str) -> str:
    """Close a code fence that the text leaves open."""
    last = MARKDOWN.parse(f"{markdown}\n\n.")[-1]
    if last.type == "fence":
        return f"{markdown}\n{last.markup}"
    return markdown
