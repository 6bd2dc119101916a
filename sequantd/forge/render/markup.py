"""The building blocks of what is posted: escaped text, hidden markers, and our part of a pull request's body.

Text from agents, issues and commands is untrusted, and must not mention anyone, close an issue or forge a marker.
"""

import json
import re
from collections.abc import Sequence

import msgspec

from sequantd.markdown.escape import CLOSING_KEYWORD, strip_closing_keywords
from sequantd.markdown.parser import MARKDOWN
from sequantd.secret_patterns import KEY
from sequantd.text import clip, fenced, one_line, printable

BODY_LIMIT = 65_536
TEMPLATE_LIMIT = 20_000
MIN_ROOM = 1000  # if people's text leaves less of a body than this, our part is not written

# Our part of a pull request's body is between these.
BEGIN = "<!-- sequantd:begin -->"
END = "<!-- sequantd:pr -->"

BREAK = "\u200b"  # invisible, and ends what GitHub would have parsed
# The first character of an HTML tag, of a mention, or of an entity that could spell `@` or `#`.
ACTIVE = re.compile(r"<(?=[!?/A-Za-z])|(?<![A-Za-z0-9])@(?=\w)|&(?=#\w+;|commat;|num;)")
UNSAFE_IN_MARKER = re.compile(r"[<@#`]|(?<=-)[->]|(?<=:)/")


def escape_markdown(text: str) -> str:
    """Return Markdown that mentions nobody, closes no issue, and holds no key, no HTML and so no marker."""
    text = KEY.sub("***", printable(text))
    text = ACTIVE.sub(rf"\g<0>{BREAK}", text)
    return CLOSING_KEYWORD.sub(_break_word, text)


def block(text: str, limit: int) -> str:
    """Return text as escaped paragraphs, which cannot swallow what follows them."""
    return _close_fence(clip(escape_markdown(text).strip(), limit))


def line(text: str, limit: int = 1000) -> str:
    """Return text as one escaped line."""
    return escape_markdown(one_line(text, limit))


def code(text: str) -> str:
    """Return text as a code span."""
    content = one_line(text).replace("<!--", f"<{BREAK}!--")
    longest_run = max((len(run) for run in re.findall(r"`+", text)), default=0)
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
    return strip_closing_keywords(one_line(text, limit), own)


def output(text: str, limit: int) -> str:
    """Return the end of a command's output as a code block."""
    if len(text) > limit:
        text = text[-limit:]
        whole_lines = text.partition("\n")[2]
        if whole_lines:
            text = whole_lines
    return fenced(escape_markdown(text))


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
        # Whole lines, so that no code span is left open; the margin is for closing a fence.
        kept = body[: limit - len(tail) - 300].rpartition("\n")[0]
        body = f"{_close_fence(kept)}\n\n*Clipped to fit.*"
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


def with_template(ours: str, template: str) -> str:
    """Return a new pull request's body: our part, and then the repository's template.

    The template comes last, where a comment or a fence that it leaves open hides nothing of ours.
    """
    if not template.strip():
        return ours
    return splice(f"{BEGIN}{END}\n\n{clip(template.strip(), TEMPLATE_LIMIT)}", ours)


def splice(existing: str, ours: str) -> str:
    """Return a pull request's body with our part replaced. What people wrote around that stays."""
    before, _, rest = existing.partition(BEGIN)
    after = rest.partition(END)[2]
    before = before.rstrip()
    if before:
        before += "\n\n"
    room = BODY_LIMIT - len(before) - len(after)
    if room < MIN_ROOM:
        return existing
    if len(ours) > room:
        ours = document([ours.removesuffix(END)], END, limit=room)
    return before + ours + after


def _break_word(match: re.Match[str]) -> str:
    word = match[0]
    return f"{word[0]}{BREAK}{word[1:]}"


def _close_fence(markdown: str) -> str:
    """Close a code fence that the text leaves open."""
    last = MARKDOWN.parse(f"{markdown}\n\n.")[-1]
    if last.type == "fence":
        return f"{markdown}\n{last.markup}"
    return markdown
