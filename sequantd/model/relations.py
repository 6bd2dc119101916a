"""How an issue relates to others: what it waits for, its group, and the branch that it is built on."""

from typing import Literal

from msgspec import field

from sequantd.model.refs import IssueRef
from sequantd.model.value import Identifier, Value

# What has to become of the other issue:
#   merged   for one that the issue says it depends on
#   ready    for the parent in a chain
#   passed   for the issue before in `--sequential`
#   stopped  in any way, for the issues of an earlier `--batch`
Until = Literal["merged", "ready", "passed", "stopped"]


class Dependency(Value):
    """Another issue that this one waits for."""

    ref: IssueRef
    until: Until


class StackParent(Value):
    """The issue before this one in a chain. Until it is merged, its branch takes the place of the base."""

    ref: IssueRef
    branch: Identifier
    stacked: bool = False  # the pull request targets that branch too


class Relations(Value, omit_defaults=True):
    """All that relates one run to other issues."""

    dependencies: tuple[Dependency, ...] = field(default=(), name="edges")
    group: Identifier = ""  # the name of the issues that share `limit`
    limit: int | None = None  # how many of the group may work at once
    parent: StackParent | None = field(default=None, name="link")
    stack: tuple[IssueRef, ...] = ()  # every member, for the pull request to name
    label: Identifier | None = None  # by which an intake queued it
