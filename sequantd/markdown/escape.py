"""Disarms the words that have an effect on GitHub: closing keywords, mentions and requests to skip CI."""

import re

# A keyword such as `fixes`, where a reference to an issue follows it.
CLOSING_KEYWORD = re.compile(
    r"(?<![A-Za-z0-9])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)"
    r"(?=(?:[\s:*_\\]|</?\w{1,6}>){1,20}(?:"
    r"[\w./-]{0,200}#\d"  # `#1` or `owner/repo#1`
    r"|GH-\d"
    r"|https?://\S{1,200}/issues/\d"
    r"))",
    re.I,
)
MENTION = re.compile(r"(?<![A-Za-z0-9@])@+(?=\w)")  # only the `@`, and not that of an email address
CI_NAME = r"(?:ci|actions|azp|azure-?pipelines|pipelines|appveyor|travis(?:[ -]?ci)?|circle(?:ci)?|netlify)"
SKIP_CI = re.compile(
    rf"\[(\s{{0,9}}(?:(?:skip|no)[\s_-]{{1,9}}{CI_NAME}|{CI_NAME}[\s_-]{{1,9}}skip)\s{{0,9}})\]|\*\*\*(NO_CI)\*\*\*",
    re.I,
)


def without_ci_skips(message: str) -> str:
    """Puts each request such as `[skip ci]` in round brackets, where it has no effect."""
    return SKIP_CI.sub(r"(\1\2)", message)


def strip_closing_keywords(message: str, own: int | None) -> str:
    """Replaces each closing keyword with `refs`, unless it closes issue `own`, and drops the `@` of each mention.

    This is for commit messages and titles, where escaping with an invisible character would do harm.
    """
    message = MENTION.sub("", message)
    own_reference = re.compile(rf":? #{own}\b")

    def replacement(keyword: re.Match[str]) -> str:
        if own and own_reference.match(message, keyword.end()):
            return keyword[0]
        return "refs"

    return CLOSING_KEYWORD.sub(replacement, message)
