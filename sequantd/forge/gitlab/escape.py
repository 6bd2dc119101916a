"""Keeping the text that we post from running as a quick action.

GitLab runs a line such as `/merge` as a command, in the name of whoever saves the text. That is us for
the whole of a description, also for what a stranger has put in it. So every text is escaped as it is sent, and
unescaped as it is read. Digests and comparisons then see the text as it was written.
"""

import re

from sequantd.markdown.escape_inline import BREAK

# What is code is not spared, since GitLab's idea of that has changed between versions. A path such as `/usr/bin` is.
# GitLab drops each carriage return before it looks. A line that has a break gets another, so that none is ever lost.
START_OF_LINE = r"^([^\S\n]*/)"
COMMAND = rf"(?=[{BREAK}\r]*\w[\w\r-]*(?!\S))"
QUICK_ACTION = re.compile(START_OF_LINE + COMMAND, re.M)
ESCAPED_QUICK_ACTION = re.compile(START_OF_LINE + BREAK + COMMAND, re.M)


def escape_quick_actions(text: str) -> str:
    """Put an invisible character after the slash of each line that GitLab might run."""
    return QUICK_ACTION.sub(rf"\1{BREAK}", text)


def may_hold_quick_action(text: str) -> bool:
    """Return whether the text has a line that GitLab might run."""
    return QUICK_ACTION.search(text) is not None


def unescape_quick_actions(text: str) -> str:
    """Return the text that `escape_quick_actions` was given."""
    return ESCAPED_QUICK_ACTION.sub(r"\1", text)
