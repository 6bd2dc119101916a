"""Issues, comments, reviews and pull requests as a server has them, before anything is judged or left out."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from sequantd.forge.forge import Pull
from sequantd.forge.tracker import IssueState
from sequantd.model.refs import IssueRef

LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
GHOST_LOGIN = "ghost"  # stands for an account that is gone

ReviewState = Literal["approved", "changes_requested", "commented", "pending", "dismissed"]


@dataclass(frozen=True)
class User:
    """A person or a bot."""

    login: str
    is_bot: bool = False
    # What the platform needs besides the login, to find out whether they have write access.
    id: int = field(default=0, compare=False)
    association: str = field(default="", compare=False)


@dataclass(frozen=True)
class Identity:
    """Whose the daemon's token is: a person's, or that of an App, under whose name other programs may post too."""

    login: str | None  # None for an App whose name the server does not tell
    is_app: bool = False


@dataclass(frozen=True)
class AttachedFile:
    """A file that the server lists with an issue or a comment. The text need not link to it."""

    url: str
    name: str
    added: datetime


@dataclass(frozen=True, kw_only=True)
class Post:
    """Something that a user wrote."""

    author: User | None  # None if the account is gone
    body: str = ""
    url: str = ""
    updated: datetime = LONG_AGO
    files: tuple[AttachedFile, ...] = ()
    editors: tuple[User, ...] = ()  # who has edited it, on a server that lets people without write access do so


@dataclass(frozen=True, kw_only=True)
class IssueRecord(Post):
    """An issue, or a pull request seen as one."""

    ref: IssueRef  # as the server names it now
    title: str
    state: IssueState
    created: datetime = LONG_AGO
    labels: tuple[str, ...] = ()
    is_pull: bool = False
    may_be_blocked: bool = True  # False if the server says that it is linked to no blocker
    deleted: bool = False
    is_confidential: bool = False  # not everyone who can read the repository can read it

    @property
    def digest(self) -> str:
        """A hash of the title and the body, which tells whether they were edited."""
        return hashlib.sha256(repr((self.title, self.body)).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class CommentRecord(Post):
    """A comment under an issue or a pull request."""

    id: int
    created: datetime = LONG_AGO


@dataclass(frozen=True, kw_only=True)
class ReviewRecord(CommentRecord):
    """A review, with its own text. A `pending` one has not been sent."""

    state: ReviewState


@dataclass(frozen=True, kw_only=True)
class ThreadRecord(CommentRecord):
    """A comment in a review's thread. The place in the diff is read from the thread's first comment."""

    thread: int  # the id of the thread's first comment
    review: int | None = None
    path: str = ""
    first_line: int | None = None  # if it is about several
    line: int | None = None  # the last that it is about; None for a whole file
    on_old_side: bool = False
    outdated: bool = False
    diff_hunk: str = ""  # it ends at `line`


@dataclass(frozen=True, kw_only=True)
class PullRecord(Post):
    """A pull request, with its text."""

    pull: Pull
    title: str


@dataclass(frozen=True)
class LabelEvent:
    """A label was added to an issue, or removed."""

    label: str
    added: bool
    by: User | None
    at: datetime
