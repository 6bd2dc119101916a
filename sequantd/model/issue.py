"""What is to be done, and where."""

from msgspec import field

from sequantd.model.refs import IssueRef, Repo
from sequantd.model.value import Identifier, Value


class Criterion(Value):
    """One acceptance criterion."""

    id: str
    description: str
    evidence: str = ""  # the proof that the author asks for


class Comment(Value):
    """A trusted person's comment on the issue."""

    author: str
    body: str


class Issue(Value):
    """The text of a GitHub issue or a task file, as it was when a run opened."""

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

    @property
    def folded_labels(self) -> list[str]:
        """The labels in lower case and in order, since GitHub's labels ignore case."""
        return sorted({label.lower() for label in self.labels if label})


class Https(Value):
    """Tells git to reach a host over HTTPS, with the daemon's token."""

    host: Identifier
    instead_of: tuple[tuple[Identifier, Identifier], ...]  # an address's start, and what takes its place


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
    worktree: Identifier | None = None  # one that was imported, and stays where it is
