"""How an issue is named: its ref, and the names that are made from it."""

import hashlib
import re
import unicodedata
from typing import NewType, Self

from sequantd.model.value import Identifier, Value

TASK_PREFIX = "file:"

# Some forges number pull requests apart from issues, so the two must not be mixed up.
PullNumber = NewType("PullNumber", int)


class Repo(Value):
    """A repository on a forge."""

    host: Identifier
    owner: Identifier
    name: Identifier

    def __str__(self) -> str:
        if self.host == "github.com":
            return f"{self.owner}/{self.name}".lower()
        return f"{self.host}/{self.owner}/{self.name}".lower()


class IssueRef(str):
    """The name of an issue, and of its stream in the log.

    It is `owner/name#123`, with the host in front unless that is github.com, or `file:/path/to/task.md`. The text is
    parsed once, here. As a string it stays that text, so it can be stored, sent and compared like one.
    """

    repo: Repo | None  # None for a task file, as is `number`
    number: int | None
    path: str | None  # the task file's

    def __new__(cls, text: str) -> Self:
        ref = super().__new__(cls, text)
        if text.startswith(TASK_PREFIX):
            ref.repo = None
            ref.number = None
            ref.path = text.removeprefix(TASK_PREFIX)
        else:
            repo, _, number = text.rpartition("#")
            ref.repo = _parse_repo(repo)
            ref.number = int(number)
            ref.path = None
        return ref

    @classmethod
    def of_issue(cls, repo: Repo, number: int) -> Self:
        return cls(f"{repo}#{number}")

    @classmethod
    def of_task(cls, path: str) -> Self:
        return cls(f"{TASK_PREFIX}{path}")

    @property
    def short_name(self) -> str:
        """`#123`, or the task file's name."""
        if self.path:
            return self.path.rpartition("/")[2]
        return f"#{self.number}"

    def name_beside(self, other: "IssueRef") -> str:
        """Return the name to use when speaking of `other`: the short one, unless the repositories differ."""
        if self.path or self.repo == other.repo:
            return self.short_name
        return str(self)

    @property
    def argument(self) -> str:
        """What a user types for it in its own checkout: the number, or the task file's path."""
        return self.path or str(self.number)

    @property
    def digest(self) -> str:
        """Seven hex digits that tell it from other refs."""
        return digest(self)

    @property
    def directory_name(self) -> str:
        """A readable name for a directory, which no other ref has."""
        return directory_name(self)


def _parse_repo(text: str) -> Repo:
    *host, owner, name = text.split("/")
    if host:
        return Repo(host[0], owner, name)
    return Repo("github.com", owner, name)


def digest(text: str) -> str:
    """Return seven hex digits that tell the text from others."""
    return hashlib.sha256(text.encode()).hexdigest()[:7]


def directory_name(name: str) -> str:
    """Return a readable directory name for a ref, a repository or a path, which no other name gets."""
    last_part = name.rpartition("/")[2].removesuffix(".md")
    return f"{slug(last_part) or 'task'}-{digest(name)}"


def slug(title: str) -> str:
    """Return up to 50 characters of a title, in lower-case ASCII letters, digits and hyphens."""
    decomposed = unicodedata.normalize("NFKD", title)
    without_accents = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    hyphenated = re.sub(r"[^a-z0-9]+", "-", without_accents.casefold()).strip("-")
    return hyphenated[:50].rstrip("-")
