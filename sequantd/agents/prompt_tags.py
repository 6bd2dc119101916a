"""Wraps each part of a prompt in a tag, and fits the built-in texts to the parts that a prompt has.

To add a part, put its name in `TAGS`, and add `tag(name, text)` to the list in `prompt.py`. Then explain it in a file
in `prompts/`, in a passage between double brackets. A passage is kept only if the prompt has every part that it names:

    Read the code.[[ A <plan> was written from reading alone.]]
    Run [[the <checks>||the tests]].

What follows `||` is used otherwise. A passage may span lines and hold other passages.
"""

import re
from collections.abc import Iterable, Set

TAGS = (
    "attachments",
    "base-tests",
    "check",
    "checks",
    "claims",
    "comment",
    "conflicts",
    "criteria",
    "diff",
    "evidence-commands",
    "findings",
    "guides",
    "hunks",
    "instructions",
    "issue",
    "left-out",
    "linked",
    "logs",
    "messages",
    "more-instructions",
    "mutations",
    "non-goals",
    "note",
    "output",
    "output-on-base",
    "phases",
    "plan",
    "pr-template",
    "pull-request",
    "related",
    "report",
    "review",
    "setup",
    "size-limits",
    "tests-on-old-source",
    "unmet-before",
)
CLOSING_TAG = re.compile(rf"<(?=/(?:{'|'.join(TAGS)})\s*>)", re.IGNORECASE)
OPENING_TAG = re.compile(r"<([a-z-]+)[ >]")
INNERMOST_PASSAGE = re.compile(r"\[\[((?:(?!\[\[).)*?)\]\]", re.DOTALL)
DROPPED = "\0"  # marks where a passage was, until the lines that held nothing else are removed


def tag(name: str, text: str, source: str = "", *, applies_to: str = "") -> str:
    """Wrap a text in a tag, or return nothing if it is blank."""
    assert name in TAGS, f"<{name}> has to be in TAGS, or a text could close it"
    if not text.strip():
        return ""
    opening = name
    if source:
        opening += f" from={source!r}"
    if applies_to:
        opening += f" applies-to={applies_to!r}"
    return f"<{_defused(opening)}>\n{_defused(text)}\n</{name}>"


def _defused(text: str) -> str:
    """Break the closing tags in a text, since what followed one could pass for the daemon's own words."""
    return CLOSING_TAG.sub(r"<\\", text.strip("\n"))


def names_of(parts: Iterable[str]) -> frozenset[str]:
    """Return the names of the parts that `tag` made. Whatever tags their texts hold do not count."""
    openings = (OPENING_TAG.match(part) for part in parts)
    return frozenset(opening[1] for opening in openings if opening)


def fitted(text: str, present: Set[str]) -> str:
    """Return a built-in text without the passages that name a part which is not present."""

    def choose(passage: re.Match[str]) -> str:
        wanted, _, otherwise = passage[1].partition("||")
        if set(OPENING_TAG.findall(wanted)) <= present:
            return wanted
        return otherwise or DROPPED

    while INNERMOST_PASSAGE.search(text):
        text = INNERMOST_PASSAGE.sub(choose, text)
    text = re.sub(rf"^ *{DROPPED}+\n", "", text, flags=re.MULTILINE).replace(DROPPED, "")
    return re.sub(r"\n{3,}", "\n\n", text).strip()
