"""Keeping the text that we post from acting on GitLab, in the ways in which it could not on other forges.

GitLab runs a line such as `/merge` as a command, a quick action, in the name of whoever saves the text. That is us for
the whole of a description, also for what a stranger has put in it. So every text is escaped as it is sent, and
unescaped as it is read. Digests and comparisons then see the text as it was written.
"""

import re

from sequantd.markdown import escape
from sequantd.markdown.escape_inline import BREAK

# What is code is not spared, since GitLab's idea of that has changed between versions. A path such as `/usr/bin` is.
# GitLab drops each carriage return before it looks. A line that has a break gets another, so that none is ever lost.
START_OF_LINE = r"^([^\S\n]*/)"
COMMAND = rf"(?=[{BREAK}\r]*\w[\w\r-]*(?!\S))"
QUICK_ACTION = re.compile(START_OF_LINE + COMMAND, re.M)
ESCAPED_QUICK_ACTION = re.compile(START_OF_LINE + BREAK + COMMAND, re.M)

# GitLab has more closing keywords than GitHub, and lets "issue" stand between one and the number.
CLOSING_KEYWORD = re.compile(
    r"\b(c(?=los(?:e[sd]?|ing)\b)|f(?=ix(?:e[sd]|ing)?\b)|r(?=esolv(?:e[sd]?|ing)\b)|i(?=mplement(?:s|ed|ing)?\b))"
    r"(?=\w+:? +(?:issues? +)?(?:[\w./-]{0,200}#\d|GL-\d|\[issue:|https?://\S{1,300}/(?:issues|work_items)/\d))",
    re.I,
)
ISSUE_REFERENCE = re.compile(r"#\d|GL-\d|\[issue:|/(?:issues|work_items)/\d", re.I)


def escape_quick_actions(text: str) -> str:
    """Put an invisible character after the slash of each line that GitLab might run."""
    return QUICK_ACTION.sub(rf"\1{BREAK}", text)


def may_hold_quick_action(text: str) -> bool:
    """Return whether the text has a line that GitLab might run."""
    return QUICK_ACTION.search(text) is not None


def unescape_quick_actions(text: str) -> str:
    """Return the text that `escape_quick_actions` was given."""
    return ESCAPED_QUICK_ACTION.sub(r"\1", text)


def break_closing_keywords(text: str) -> str:
    """Put an invisible character in each word with which the text would close an issue."""
    return CLOSING_KEYWORD.sub(rf"\1{BREAK}", text)


def break_closing_keywords_in_title(title: str) -> str:
    """Do the same for a title. If that still has one of the common keywords, it is about its own issue."""
    names_one_issue = len(ISSUE_REFERENCE.findall(title)) == 1
    if names_one_issue and escape.CLOSING_KEYWORD.search(title):
        return title
    return break_closing_keywords(title)
