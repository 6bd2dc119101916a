"""How an issue is tied to others: what it waits for, its group, and the branch that it is built on."""

from typing import Literal

from msgspec import field

from sequantd.model.refs import IssueRef
from sequantd.model.value import Identifier, Value

# A dependency has to be `merged`. A chain's link has to be `ready`, the issue before in a sequence to have `passed`,
# and the batch before to have `stopped` in any way.
Until = Literal["merged", "ready", "passed", "stopped"]


class Dependency(Value):
    ref: IssueRef
    until: Until


class StackParent(Value):
    """The predecessor in a chain. Until it is merged, its branch takes the place of the base."""

    ref: IssueRef
    branch: Identifier
    stacked: bool = False  # the pull request targets that branch too


class Relations(Value, omit_defaults=True):
    dependencies: tuple[Dependency, ...] = field(default=(), name="edges")
    group: Identifier = ""
    limit: int | None = None  # how many of the group may work at once
    parent: StackParent | None = field(default=None, name="link")
    stack: tuple[IssueRef, ...] = ()  # every member, for the pull request to name
    label: Identifier | None = None  # by which an intake queued it
