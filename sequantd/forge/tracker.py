"""What the workflow needs of a forge."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from sequantd.model.events import PrClosed
from sequantd.model.issue import Issue, Target
from sequantd.model.refs import IssueRef
from sequantd.model.reports import Mutation, SpecReport
from sequantd.model.results import CiJob, PullRequest, ReviewComment
from sequantd.protocol import Diagnosis
from sequantd.workflow.watch import Watch


@dataclass(frozen=True)
class PullRequestDraft:
    head_owner: str
    branch: str
    base: str
    title: str
    body: str
    draft: bool
    template: str = ""  # the repository's, for a pull request that is new
    head_repo: str | None = None
    retargets: bool = True  # or else a base that a person has chosen stays

    @property
    def head(self) -> str:
        return f"{self.head_owner}:{self.branch}"


@dataclass(frozen=True)
class IssueSummary:
    """How an issue stands. A pull request has one too, since it can be depended on."""

    number: int
    updated: datetime
    state: Literal["open", "completed", "dropped"]
    labels: tuple[str, ...] = ()
    is_pull: bool = False
    digest: str = ""  # of its title and body

    def carries(self, label: str) -> bool:
        return label.casefold() in map(str.casefold, self.labels)


@dataclass(frozen=True)
class Pull:
    number: int
    updated: datetime
    source: str  # `owner:branch`, with the owner in lower case
    head: str
    base: str
    closed: PrClosed | None


@dataclass(frozen=True)
class Labelling:
    by: str
    trusted: bool
    at: datetime


class Activity(Protocol):
    """What people and CI do in a repository. None stands for what GitHub does not show, which may yet exist."""

    async def issues(self, page: str | None) -> tuple[list[IssueSummary], str | None]:
        """A page of them, the latest updated first, and the next page's address."""

    async def pulls(self, page: str | None) -> tuple[list[Pull], str | None]: ...

    async def issue(self, number: int) -> IssueSummary | None: ...

    async def pull(self, number: int) -> Pull | None: ...

    async def last_pull(self, target: Target) -> Pull | None:
        """From the branch, whoever opened it."""

    async def as_dependency(self, number: int) -> tuple[IssueSummary, tuple[IssueRef, ...]] | None:
        """With what it depends on in turn."""

    async def labelled(self, label: str) -> list[IssueSummary]:
        """The open ones."""

    async def labeller(self, number: int, label: str) -> Labelling | None:
        """Who last put the label there."""

    async def outsider_can_edit(self, number: int) -> bool:
        """Its author can. GitHub's REST API does not say who did, or when."""

    async def remarks(self, number: int, known: Container[str]) -> list[ReviewComment]:
        """The new ones by trusted people, in submitted reviews that still stand."""

    async def has_branch(self, branch: str) -> bool: ...

    async def ci(self, commit: str) -> list[CiJob]: ...

    async def explained(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        """Those that still count, with the output of those that failed. Only that tells whether one ever started."""


class Tracker(Protocol):
    """One repository's issues and pull requests. A `put` is safe to repeat: it looks first."""

    @property
    def activity(self) -> Activity: ...

    async def read_issue(self, number: int, digest: str | None = None) -> Issue:
        """Raises `UserError` unless it is an open issue, whose text has that digest."""

    async def posted_plan(self, number: int) -> SpecReport | None:
        """The last trusted comment with a `SEQUANT_SPEC` marker. It has no `phases` if that cannot be read."""

    async def mutations(self, target: Target) -> tuple[Mutation, ...]:
        """Those in the body of the branch's open pull request."""

    async def may_write(self) -> bool:
        """Whether the token's user has write access."""

    async def diagnose(self, name: str) -> Diagnosis:
        """Whether the token will do."""

    async def put_comment(self, number: int, kind: str, body: str) -> str:
        """On an issue or a pull request, make ours of this kind say `body`, and return its URL."""

    async def put_pull_request(self, proposal: PullRequestDraft) -> PullRequest: ...


async def pull_of(activity: Activity, watch: Watch) -> Pull | None:
    return await (activity.pull(watch.pr) if watch.pr else activity.last_pull(watch.target))
