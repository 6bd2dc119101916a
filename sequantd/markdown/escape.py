"""Disarms the words that have an effect on a forge: closing keywords, mentions and requests to skip CI."""

import re

# The words of GitHub, Gitea and GitLab together, since a commit may be mirrored from one forge to another.
CLOSES = r"clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?"
REOPENS = r"reopen(?:s|ed)?"
# A key such as `ABC-1` is left out. It closes only in an external tracker, and `Fix UTF-8` is an ordinary subject.
REFERENCE = (
    r"(?:issues? ++)?(?:"
    r"[\w./-]{0,200}#\d"  # `#1` or `owner/repo#1`
    r"|(?:[\w.-]{1,100}/[\w.-]{1,100})?!\d"  # `!1` or `owner/repo!1`
    r"|G[HL]-\d"
    r"|\[(?:issue|work_item):"
    r"|https?://\S{1,200}/(?:issues|issues/incident|work_items|pulls)/\d"
    r")"
)
# A keyword such as `fixes`, where a reference to an issue follows it.
CLOSING_KEYWORD = re.compile(
    rf"(?<![A-Za-z0-9])(?:{CLOSES}|(?P<reopens>{REOPENS}))(?=(?:[\s:*_\\]|</?\w{{1,6}}>){{1,20}} *+{REFERENCE})", re.I
)
# GitLab closes every issue of a list such as `#1, #2 and #3`.
NEXT_IN_LIST = rf" *+,? *+(?:and ++)?{REFERENCE}"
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
    """Replaces each closing keyword with `refs`, unless it closes only issue `own`, and drops each mention's `@`.

    This is for commit messages and titles, where escaping with an invisible character would do harm.
    """
    message = MENTION.sub("", message)
    only_own = re.compile(rf":? (?:issue )?#{own}\b(?!{NEXT_IN_LIST})", re.I)

    def replacement(keyword: re.Match[str]) -> str:
        if own and not keyword["reopens"] and only_own.match(message, keyword.end()):
            return keyword[0]
        return "refs"

    return CLOSING_KEYWORD.sub(replacement, message)
