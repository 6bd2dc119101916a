"""The worktree, its services and its setup."""

from typing import Literal

from sequantd.model.events.base import Event
from sequantd.model.hosts import Host, Refusal
from sequantd.model.reports import Mutation
from sequantd.model.results import CommandResult, Tip
from sequantd.model.value import Identifier

KeptBecause = Literal["stashed", "unreadable", "displaced", "rewritten", "untracked", "replaced", "submodules"]
KEPT: dict[KeptBecause, str] = {
    "stashed": "what the agent left in its stash, on another branch or in an unfinished rebase",
    "unreadable": "the agent's git directory, which could not be read",
    "displaced": "untracked files that were moved out of the worktree",
    "rewritten": "commits that were rewritten without an artifact or a secret",
    "untracked": "files of the worktree that git did not hold",
    "replaced": "the commits of a branch of the same name in the clone",
    "submodules": "submodules that belonged to the clone in its old place",
}


class WorktreeRequested(Event, tag="worktree_requested"):
    """The remote is about to be fetched, and the worktree made or taken up again."""

    path: Identifier
    new: bool = False


class WorktreeReady(Event, tag="worktree_ready"):
    """The worktree is on the branch. `shared`: the remote branch holds commits that we did not push.
    `by_hand`: a person has committed in the worktree since the last run."""

    path: Identifier
    base_branch: Identifier
    tip: Tip
    needs_setup: bool
    shared: bool
    mutations: tuple[Mutation, ...] = ()  # in the body of its pull request
    by_hand: bool = False
    adopted_tip: Identifier | None = None  # the head of an adopted pull request, which the branch holds


class WorktreeRecovered(Event, tag="worktree_recovered"):
    """What an interrupted step left half done was cleared away. `needs_setup`: the worktree may be new."""

    needs_setup: bool = False


class WorktreeReattached(Event, tag="worktree_reattached"):
    """The clone was moved or replaced, or the branch deleted, and the worktree is about to be attached again at `tip`.
    `lost_commits`: the clone lacks the last commits, so the files that they held are committed again."""

    tip: Tip
    lost_commits: bool = False


class BranchRenamed(Event, tag="branch_renamed"):
    """The local branch has its `new` name."""

    old: Identifier
    new: Identifier


class WorkSaved(Event, tag="work_saved"):
    """All that the branch and the worktree hold is under this ref, and the worktree is about to be removed."""

    ref: Identifier


class WorkKept(Event, tag="work_kept"):
    """What the branch does not hold is kept in `place`, a ref or a directory. `paths` names the first files."""

    why: KeptBecause
    place: Identifier
    paths: tuple[str, ...] = ()


class WorktreeRemoved(Event, tag="worktree_removed"):
    """The worktree is gone, and after `retry --fresh` or a closed pull request the local branch too."""

    with_branch: bool


class DependenciesDropped(Event, tag="dependencies_dropped"):
    """`clean` is about to remove these directories, so setup has to run again."""

    paths: tuple[str, ...]


class ServiceStarted(Event, tag="service_started"):
    """A service's `up` command is about to run. `clean`: in the clean checkout, and not in the worktree."""

    name: str
    after_setup: bool = False
    clean: bool = False


class ServiceReady(Event, tag="service_ready"):
    """The service can be used."""

    name: str
    duration: float


class ServiceLost(Event, tag="service_lost"):
    """A service that was ready no longer is. All are stopped, and started again."""

    name: str


class ServicesStopRequested(Event, tag="services_stop_requested"):
    """The `down` commands are about to run."""


class ServicesStopped(Event, tag="services_stopped"):
    """No service of the issue's runs any more. `failed` holds the `down` commands that did not succeed."""

    failed: tuple[CommandResult, ...] = ()


class NetworkRefused(Event, tag="network_refused"):
    """The allow-list refused a connection. Each host is logged once in a run. With an `address`, the name was
    allowed, but resolved to that address, which is not public."""

    host: str
    port: int
    address: str | None = None

    @property
    def refusal(self) -> Refusal:
        return Refusal(Host(self.host, self.port), self.address)


class FilesRestored(Event, tag="files_restored"):
    """What a reading step wrote was undone, and kept: edits as a patch, commits under a ref, new files aside."""

    patch: Identifier | None = None
    ref: Identifier | None = None
    files: Identifier | None = None


class SetupStarted(Event, tag="setup_started"):
    """The `setup` commands are about to run."""

    commands: tuple[str, ...]


class SetupCompleted(Event, tag="setup_completed"):
    """Every `setup` command succeeded."""

    duration: float
