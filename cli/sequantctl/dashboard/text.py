"""Prepares other people's text for the page, which only ever adds it as text."""

import re

from sequantd.failure_lines import first_failure

# Control characters, and those that Unicode calls default ignorable: they show nothing, or reorder what is shown.
INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b\u200e\u200f"
    r"\u2028-\u202e\u2060-\u206f\u3164\ufe00-\ufe0e\ufeff\uffa0\ufff0-\ufff8"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
    r"|(?<![^\x00-\x7f])[\u200c\u200d\ufe0f]"  # emoji and some scripts need these, but never after ASCII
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
