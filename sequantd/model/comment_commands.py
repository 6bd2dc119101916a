"""The commands that people give in comments."""

from datetime import datetime
from typing import Literal

from sequantd.model.refs import IssueRef, PullNumber
from sequantd.model.value import Identifier, Value

# `unclear` is a comment that addresses the daemon, and gives no command or several.
CommandName = Literal["run", "retry", "cancel", "approve", "request", "unclear"]


class Command(Value):
    """What a comment asks for."""

    name: CommandName
    text: str = ""  # the whole comment, without the word that addresses the daemon
    phases: tuple[str, ...] = ()  # of `run`


class CommandComment(Value):
    """A comment that holds a command. It is either on the issue `issue` or on the pull request `pull`."""

    id: Identifier
    author: str
    written: datetime  # by the forge's clock
    issue: IssueRef | None = None
    pull: PullNumber | None = None
