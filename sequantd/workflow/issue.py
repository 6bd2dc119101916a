"""What is to be done, and where."""

from sequantd.workflow.value import Value


class Criterion(Value):
    id: str
    description: str
    evidence: str = ""  # the proof that the author asks for


class Comment(Value):
    author: str
    body: str


class Issue(Value):
    """The text of a GitHub issue or a task file, as it was when a run opened."""

    title: str
    body: str
    criteria: tuple[Criterion, ...] = ()
    labels: tuple[str, ...] = ()
    comments: tuple[Comment, ...] = ()
    url: str | None = None
    non_goals: tuple[str, ...] = ()
    blocked_by: tuple[str, ...] = ()  # the refs in GitHub's own links

    @property
    def folded_labels(self) -> list[str]:
        """GitHub's labels ignore case."""
        return sorted({label.lower() for label in self.labels if label})


class Repo(Value):
    host: str
    owner: str
    name: str

    def __str__(self) -> str:
        prefix = "" if self.host == "github.com" else f"{self.host}/"
        return f"{prefix}{self.owner}/{self.name}".lower()


class Https(Value):
    """git is to reach this host over HTTPS, with the daemon's token."""

    host: str
    instead_of: tuple[tuple[str, str], ...]  # an address's start, and what takes its place


class Target(Value):
    """Where the work starts and where it goes."""

    checkout: str
    git_dir: str  # the one that all worktrees of the clone share
    branch: str
    remote: str | None = None  # holds the base; None in a repository without remotes
    push_remote: str | None = None
    repo: Repo | None = None  # None for a task file
    head_owner: str | None = None  # who owns the repository behind `push_remote`
    head_repo: str | None = None  # its name, if it is a fork with the same owner
    project: str = ""  # the same for every issue that shares the repository's `slots`
    has_push_url: bool = False  # `push_remote` is pushed to at another address than it is fetched from
    https: Https | None = None
    hooks: str | None = None  # `core.hooksPath`
    signs: bool = False
    gpg: str | None = None  # the program that signs, if it is GnuPG
    drivers: tuple[tuple[str, str], ...] = ()  # the filters and merge drivers in git's config, which attributes choose
    worktree: str | None = None  # one that was imported, and stays where it is
