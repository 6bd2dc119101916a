"""Words that act on GitHub: they close an issue, or mention someone."""

import re

CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?=[\s:*_]{1,20}(?:[\w./-]{0,200}#\d|GH-\d|https?://\S{1,200}/issues/\d))",
    re.I,
)
MENTION = re.compile(r"(?<![A-Za-z0-9@])@+(?=\w)")


def strip_closing_keywords(message: str, own: int | None) -> str:
    """For a commit or a title, where an invisible character would do harm. It may close only issue `own`."""
    message, is_own = MENTION.sub("", message), re.compile(rf":? #{own or ''}\b(?<!#)")
    return CLOSING.sub(lambda word: word[0] if is_own.match(message, word.end()) else "refs", message)
