"""How an issue and a repository are named."""

import re
import shlex
from typing import Literal, NewType, Self

from sequantd.model.forge_words import ForgeWords
from sequantd.model.value import Identifier, Value

TASK_PREFIX = "file:"
NUMBERED = re.compile(r"(?P<repo>.*)(?P<sign>[#!])(?P<number>\d+)")
SIDE_RUN = re.compile(r"(?P<name>triage|backtest-[\w.-]+)@(?P<subject>.+)", re.DOTALL)

# What a side run is for. It works on an issue in a stream of its own, publishes nothing, and is not listed by `status`.
Purpose = Literal["triage", "backtest"]

# Some forges number pull requests apart from issues, so the two must not be mixed up.
PullNumber = NewType("PullNumber", int)


class Repo(Value):
    """A repository on a forge."""

    host: Identifier  # it may have a port
    owner: Identifier  # a user or a group. Nested groups have slashes between them
    name: Identifier

    def __str__(self) -> str:
        if self.host == "github.com":
            return f"{self.owner}/{self.name}".lower()
        return f"{self.host}/{self.owner}/{self.name}".lower()


class IssueRef(str):
    """The name of an issue, and of its stream in the log.

    It is `owner/name#123`, with the host in front unless that is github.com, or `file:/path/to/task.md`. On a forge
    that numbers pull requests apart from issues, that of a pull request is `host/owner/name!123`.

    A side run's ref has a prefix, as in `triage@owner/name#123` and `backtest-NAME@owner/name#123`. Its repository,
    number and path are those of its subject, which is the issue that it is about.

    The text is parsed once, here. As a string it stays that text, so it can be stored, sent and compared like one.
    """

    repo: Repo | None  # None for a task file, as is `number`
    number: int | None
    path: str | None  # the task file's
    is_numbered_apart: bool  # it names a pull request, and an issue may have the same number
    purpose: Purpose | None  # None unless it names a side run

    def __new__(cls, text: str) -> Self:
        ref = super().__new__(cls, text)
        ref.purpose = None
        side_run = SIDE_RUN.fullmatch(text)
        if side_run:
            ref.purpose = "triage" if side_run["name"] == "triage" else "backtest"
            text = side_run["subject"]
        if text.startswith(TASK_PREFIX):
            ref.repo = None
            ref.number = None
            ref.path = text.removeprefix(TASK_PREFIX)
            ref.is_numbered_apart = False
        else:
            match = NUMBERED.fullmatch(text)
            if match is None:
                raise ValueError(f"{text!r} names no issue")
            ref.repo = _parse_repo(match["repo"])
            ref.number = int(match["number"])
            ref.path = None
            ref.is_numbered_apart = match["sign"] == "!"
        return ref

    @classmethod
    def of_issue(cls, repo: Repo, number: int) -> Self:
        return cls(f"{repo}#{number}")

    @classmethod
    def of_pull(cls, repo: Repo, number: PullNumber, forge: ForgeWords) -> Self:
        """Return the ref of a pull request."""
        return cls(f"{repo}{forge.pull_sign}{number}")

    def moved_to(self, repo: Repo) -> Self:
        """Return the ref with the same number in another repository."""
        return type(self)(f"{repo}{self.short_name}")

    @property
    def as_pull_number(self) -> PullNumber | None:
        """The number of the pull request that it names, if it names one at all."""
        if self.number is None:
            return None
        return PullNumber(self.number)

    @classmethod
    def of_task(cls, path: str) -> Self:
        return cls(f"{TASK_PREFIX}{path}")

    def for_triage(self) -> Self:
        """Return the ref under which the issue is triaged."""
        return type(self)(f"triage@{self}")

    def for_backtest(self, name: str) -> Self:
        """Return the ref of the issue's run in a backtest. `name` tells its runs apart, and is one word."""
        return type(self)(f"backtest-{name}@{self}")

    def is_of_backtest(self, name: str) -> bool:
        """Return whether this names a run whose own name begins with `name` and a hyphen."""
        return self.startswith(f"backtest-{name}-")

    @property
    def subject(self) -> Self:
        """The issue that a side run is about. Any other ref is its own subject."""
        if self.purpose is None:
            return self
        return type(self)(self.partition("@")[2])

    @property
    def short_name(self) -> str:
        """`#123`, `!123`, or the task file's name."""
        if self.path:
            return self.path.rpartition("/")[2]
        if self.is_numbered_apart:
            return f"!{self.number}"
        return f"#{self.number}"

    def name_beside(self, other: "IssueRef") -> str:
        """Return the name to use when speaking of `other`: the short one, unless the repositories differ."""
        if self.path or self.repo == other.repo:
            return self.short_name
        return str(self)

    @property
    def argument(self) -> str:
        """What a user types for it in its own checkout: the number, `!123`, or the task file's path."""
        if self.is_numbered_apart:
            return self.short_name
        return self.path or str(self.number)

    @property
    def shell_argument(self) -> str:
        """The `argument`, quoted for a command that a message tells the user to run."""
        return shlex.quote(self.argument)

    @property
    def full_name(self) -> str:
        """What a user can type for it anywhere: the ref with its repository, or the task file's path."""
        if self.path and not self.purpose:
            return self.path
        return str(self)

    @property
    def shell_name(self) -> str:
        """The `full_name`, quoted if a shell would act on it. A `#` within a word is safe, and a `!` is not."""
        if self.is_task or self.is_numbered_apart:
            return shlex.quote(self.full_name)
        return self.full_name

    @property
    def issue_number(self) -> int | None:
        """The number that `#` names it by. A task file has none, nor has a pull request that is numbered apart."""
        if self.is_numbered_apart:
            return None
        return self.number

    @property
    def bare_name(self) -> str:
        """`123`, `!123`, or the task file's name."""
        return self.short_name.lstrip("#")

    @property
    def is_task(self) -> bool:
        return self.path is not None


def _parse_repo(text: str) -> Repo:
    first, *groups, name = text.split("/")
    if groups:
        return Repo(first, "/".join(groups), name)
    return Repo("github.com", first, name)
