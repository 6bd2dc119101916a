"""Prepares other people's text for the page, which only ever adds it as text."""

import re

from sequantd.failure_lines import first_failure

# Control characters, and those that take no room or change the direction of text.
INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """Spell out the characters that a reviewer could not see, or that would reorder what they read."""
    return INVISIBLE.sub(_spelled, text)


def _spelled(found: re.Match[str]) -> str:
    if found[0] == "\r":
        return "␍"
    return f"<U+{ord(found[0]):04X}>"


def output_with_failure(text: str) -> dict[str, object] | None:
    """Return an output's lines, and the index of the one where its first failure starts. None if it is empty."""
    if not text:
        return None
    lines = text.split("\n")
    return {"lines": lines, "failure": first_failure(lines)}
