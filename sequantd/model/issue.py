"""What is to be done, and where."""

from datetime import datetime

from msgspec import field
from msgspec.structs import replace

from sequantd.model.forge_words import ForgeWords
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.results import PullRequest
from sequantd.model.value import Identifier, Value


class Criterion(Value):
    """One acceptance criterion."""

    id: str
    description: str
    evidence: str = ""  # the proof that the author asks for


class Comment(Value):
    """A comment on the issue that counts: a trusted person's, or the reporter's."""

    author: str
    body: str
    by_reporter: bool = False  # the issue's author, who has no write access
    is_command: bool = False  # it holds a `/sequant` command, which is carried out by itself


class LinkedIssue(Value):
    """An issue or a pull request that the issue's text names, in brief."""

    ref: IssueRef
    is_pull: bool
    state: str  # open, closed or merged
    title: str
    body: str
    comments: tuple[Comment, ...] = ()  # the last few


class Attachment(Value):
    """An image or a file that was uploaded to the issue."""

    url: Identifier
    name: str  # as the text calls it
    comment_id: Identifier | None = None  # None if it is in the issue's own text


class Download(Value):
    """What became of an attachment: it is in the file named `file`, or `error` says why not."""

    attachment: Attachment
    file: Identifier | None = None
    error: str = ""


class Background(Value):
    """What comes with an issue's text."""

    linked: tuple[LinkedIssue, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    left_out: tuple[str, ...] = ()  # what the agent does not get, and why
    reporter_trusted_until: datetime | None = None  # the time of the reporter's last comment that counts


class Issue(Value):
    """The text of an issue or a task file, as it was when a run opened."""

    title: str
    body: str
    criteria: tuple[Criterion, ...] = ()
    labels: tuple[str, ...] = ()
    comments: tuple[Comment, ...] = ()
    url: Identifier | None = None
    non_goals: tuple[str, ...] = ()
    blocked_by: tuple[IssueRef, ...] = ()  # from the tracker's own links
    evidence_is_trusted: bool = False  # a criterion has evidence, and no outsider can have written it
    deleted: bool = False  # the tracker no longer has it, so this is an earlier run's text
    criteria_are_partial: bool = False  # their section says more than could be read as criteria
    is_pull: bool = False  # it is the text of an adopted pull request
    background: Background = Background()

    def asks_the_same_as(self, other: "Issue") -> bool:
        """Return whether a review or a session for the one holds for the other. The background may differ."""
        return replace(self, background=other.background) == other

    @property
    def folded_labels(self) -> list[str]:
        """The labels in lower case and in order, since their case is ignored."""
        return sorted({label.lower() for label in self.labels if label})


class Https(Value):
    """Tells git to reach a host over HTTPS, with the daemon's token."""

    host: Identifier
    instead_of: tuple[tuple[Identifier, Identifier], ...]  # an address's start, and what takes its place
    url: Identifier | None = None  # the server's address, unless that is `https://` and the host


class AdoptedPull(Value):
    """A pull request that a person opened, and that the daemon looks after."""

    pr: PullRequest
    branch: Identifier  # on the remote. The local branch has another name, since the user may have this one


class Target(Value):
    """The clone, the branch and the remotes of a run: where the work starts, and where it goes."""

    checkout: Identifier
    git_dir: Identifier  # the one that all worktrees of the clone share
    branch: Identifier
    remote: Identifier | None = None  # holds the base; None in a repository without remotes
    push_remote: Identifier | None = None
    repo: Repo | None = None  # None for a task file
    head_owner: Identifier | None = None  # who owns the repository behind `push_remote`
    head_repo: Identifier | None = None  # its name, if it is a fork with the same owner
    project: Identifier = ""  # the same for every issue that shares the repository's `slots`
    has_push_url: bool = False  # `push_remote` is pushed to at another address than it is fetched from
    https: Https | None = None
    hooks: Identifier | None = None  # `core.hooksPath`
    signs: bool = False
    gpg: Identifier | None = None  # the program that signs, if it is GnuPG
    # The filters and merge drivers in git's config.
    git_drivers: tuple[tuple[Identifier, Identifier], ...] = field(default=(), name="drivers")
    worktree: Identifier | None = None  # one that was imported and stays where it is, or triage's checkout
    adopted: AdoptedPull | None = None
    forge: ForgeWords = ForgeWords()  # those of `repo`'s forge
    origin: Identifier | None = None  # the user's checkout, if `checkout` is a backtest's private clone of it
    hidden: tuple[Identifier, ...] = ()  # then the git directory and the worktrees of the user's clone

    @property
    def remote_branch(self) -> str:
        """The name that the branch has on the remote."""
        if self.adopted:
            return self.adopted.branch
        return self.branch
