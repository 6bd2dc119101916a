"""Markers, and keeping other people's text from acting on GitHub."""

import json
import re

import msgspec

from sequantd.closing_keywords import CLOSING, strip_closing_keywords
from sequantd.markdown.criteria import MARKDOWN
from sequantd.secret_patterns import KEY
from sequantd.text import clip, fenced, one_line, printable

BODY_LIMIT = 65_536
TEMPLATE_LIMIT = 20_000
BEGIN, END = "<!-- sequantd:begin -->", "<!-- sequantd:pr -->"
BREAK = "\u200b"  # invisible, and ends what GitHub would have parsed
ACTIVE = re.compile(r"<(?=[!?/A-Za-z])|(?<![A-Za-z0-9])@(?=\w)|&(?=#\w+;|commat;|num;)")
IN_A_MARKER, ESCAPE = re.compile(r"[<@#`]|(?<=-)[->]|(?<=:)/"), r"\u%04x"


def escape_markdown(text: str) -> str:
    """Markdown that mentions nobody, closes no issue, and holds no key, no HTML and so no marker."""
    text = ACTIVE.sub(rf"\g<0>{BREAK}", KEY.sub("***", printable(text)))
    return CLOSING.sub(lambda word: f"{word[0][0]}{BREAK}{word[0][1:]}", text)


def block(text: str, limit: int) -> str:
    """Inert paragraphs, which cannot swallow what follows them."""
    return _closed(clip(escape_markdown(text).strip(), limit))


def line(text: str, limit: int = 1000) -> str:
    return escape_markdown(one_line(text, limit))


def code(text: str) -> str:
    ticks = "`" * max([1, *(len(run) + 1 for run in re.findall(r"`+", text))])
    padding = " " if len(ticks) > 1 else ""
    return f"{ticks}{padding}{one_line(text).replace('<!--', f'<{BREAK}!--')}{padding}{ticks}"


def subject(text: str, limit: int = 200, own: int | None = None) -> str:
    return strip_closing_keywords(one_line(text, limit), own)


def output(text: str, limit: int) -> str:
    """The end of a command's output, as a code block."""
    return fenced(escape_markdown(text[-limit:].partition("\n")[2] or text[-limit:] if len(text) > limit else text))


def marker(name: str, payload: object) -> str:
    """No text in it can end the comment, or be read by GitHub as a mention or a reference."""
    text = json.dumps(msgspec.to_builtins(payload), separators=(",", ":"), ensure_ascii=False)
    return f"<!-- {name}: {IN_A_MARKER.sub(lambda found: ESCAPE % ord(found[0]), text)} -->"


def document(parts: list[str], *ending: str, limit: int = BODY_LIMIT) -> str:
    """The parts, clipped if they must be so that the ending always fits."""
    tail = "\n".join(ending)
    body = "\n\n".join(filter(None, parts))
    if len(body) + len(tail) + 2 > limit:
        # Whole lines, so that no code span is left open; the margin is for closing a fence.
        kept = body[: limit - len(tail) - 300].rpartition("\n")[0]
        body = f"{_closed(kept)}\n\n*Clipped to fit.*"
    return f"{body}\n\n{tail}"


def signature(kind: str) -> str:
    return f"<!-- sequantd:{kind} -->"


def kind_of(body: str | None) -> str | None:
    match = re.search(r"<!-- sequantd:([\w-]+) -->\Z", (body or "").rstrip())
    return match[1] if match else None


def with_template(ours: str, template: str) -> str:
    """The repository's template comes last, where a comment or a fence that it leaves open hides nothing of ours."""
    return splice(f"{BEGIN}{END}\n\n{clip(template.strip(), TEMPLATE_LIMIT)}", ours) if template.strip() else ours


def splice(existing: str, ours: str) -> str:
    """Our part of a pull request's body, in place of its last version. What people wrote around it stays."""
    before, _, rest = existing.partition(BEGIN)
    after = rest.partition(END)[2]
    before = f"{before.rstrip()}\n\n" if before.strip() else ""
    room = BODY_LIMIT - len(before) - len(after)
    if room < 1000:
        return existing
    return before + (ours if len(ours) <= room else document([ours.removesuffix(END)], END, limit=room)) + after


def _closed(markdown: str) -> str:
    last = MARKDOWN.parse(f"{markdown}\n\n.")[-1]
    return f"{markdown}\n{last.markup}" if last.type == "fence" else markdown
