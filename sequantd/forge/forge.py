"""The interface to the place where branches, pull requests, reviews and CI are."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from sequantd.forge.render.pull_text import PullText
from sequantd.model.events import PrClosed
from sequantd.model.issue import Target
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.model.reports import Mutation
from sequantd.model.results import CiJob, PullRequest
from sequantd.model.review_comments import ReviewComment
from sequantd.protocol import Diagnosis


@dataclass(frozen=True)
class PullRequestDraft:
    """The pull request that a branch should have."""

    head_owner: str
    branch: str
    base: str
    text: PullText
    draft: bool
    head_repo: str | None = None
    retargets: bool = True  # if False, an existing pull request keeps the base that a person chose


@dataclass(frozen=True)
class Pull:
    """A pull request as the forge has it now."""

    number: PullNumber
    updated: datetime
    head_owner: str
    branch: str
    head: str  # the commit
    base: str
    closed: PrClosed | None

    def is_from(self, target: Target) -> bool:
        """Return whether it proposes the target's branch."""
        return self.proposes(target.head_owner or "", target.remote_branch)

    def proposes(self, owner: str, branch: str) -> bool:
        """Return whether it proposes this branch of that owner's repository."""
        return self.branch == branch and self.head_owner.lower() == owner.lower()


@dataclass(frozen=True)
class Proposal:
    """A pull request, with who opened it."""

    pull: Pull
    url: str
    author: str

    @property
    def is_merged(self) -> bool:
        return self.pull.closed is not None and self.pull.closed.merged


@dataclass(frozen=True)
class MergedPull:
    """A merged pull request, with the issues of its repository that it closed."""

    pr: PullRequest
    opened: datetime
    merged: datetime
    commit: str  # the last that it put on its base: the merge, the squashed commit, or the last rebased one
    closes: tuple[IssueRef, ...]


@dataclass(frozen=True)
class PullToAdopt:
    """What decides whether an open pull request can be adopted."""

    pr: PullRequest
    author: str
    author_is_trusted: bool
    base: str
    branch: str
    head_repo: Repo | None  # None if it was deleted
    is_default_branch: bool  # its branch is that of the repository itself
    may_push: bool  # by the token's permissions


@dataclass(frozen=True)
class Reviews:
    """What is new in a pull request's reviews."""

    comments: list[ReviewComment]
    reviewed: bool  # a trusted person has submitted a review, now or earlier


@dataclass(frozen=True)
class PlannedPush:
    """What is known of a push before the work is done. An empty text is not known, and is not judged."""

    branch: str
    signed: bool
    author_email: str = ""
    committer_email: str = ""
    message_start: str = ""  # how the message of one of the commits is sure to begin
    uses_token: bool = False  # git pushes with the daemon's token, and so not with a deploy key


@dataclass(frozen=True)
class RefusingRule:
    """A rule of the repository that will refuse a push. Neither text ends in a full stop."""

    text: str  # quotes the rule, and starts in lower case
    remedy: str
    depends_on_name: bool = False  # the remedy is to name the branch otherwise


class BaseFiles(Protocol):
    """The files of the commit that a branch is built on."""

    async def names(self, directory: str) -> list[str]: ...

    async def text(self, path: str) -> str | None: ...


class Forge(Protocol):
    """The branches and pull requests of one repository.

    A method returns None for a pull request that the forge does not show, which may exist all the same.

    A request that fails raises one of these, and never an error of the HTTP library:

    - `Outage` if it may work later. The step waits, and is then repeated. A `ServerError` is an outage of one
      request only, so a poll goes on with its others.
    - `HttpError` if it was refused, and the method names no other error for that.
    - `StepError` of the category `auth` if the token is missing or invalid.
    """

    async def diagnose(self, name: str) -> Diagnosis:
        """Check that the daemon's token has the access that it needs, and report that under `name`."""

    async def is_public(self) -> bool:
        """Return whether anyone can read the repository, and so write an issue. Raises no `HttpError`."""

    async def has_branch(self, branch: str) -> bool: ...

    async def renamed_branch(self, branch: str) -> str | None:
        """Return the branch's new name, if it was renamed on the forge."""

    async def refusing_rules(self, push: PlannedPush) -> list[RefusingRule]:
        """Return the rules that are sure to refuse a push to this repository. Raises no `HttpError`."""

    def pull_ref(self, number: PullNumber) -> str:
        """Return the git ref that holds a pull request's commits, even after its branch is deleted."""

    def closing_line(self, ref: IssueRef) -> str:
        """Return the line of a pull request's body that closes the issue when it is merged."""

    async def pull_template(self, files: BaseFiles) -> str:
        """Return the repository's pull request template, or "" if it has none."""

    async def put_pull_request(self, draft: PullRequestDraft) -> PullRequest:
        """Open the branch's pull request, or update the one that is open. What people have edited there stays.

        It is safe to repeat. Raises `StepError` if the pull request is refused.
        """

    async def put_comment(self, number: PullNumber, kind: str, body: str) -> str:
        """Create or update our comment of this kind on a pull request, and return its URL.

        It is safe to repeat. Raises `StepError` if the comment is refused.
        """

    async def reply_in_thread(self, number: PullNumber, thread: str, kind: str, body: str) -> str:
        """Reply in a review's thread, unless it has our reply of this kind. Return the reply's URL."""

    async def add_labels(self, number: PullNumber, labels: Sequence[str]) -> None:
        """Put labels on a pull request. It is safe to repeat."""

    async def request_review(self, number: PullNumber, reviewer: str) -> None:
        """Ask a person, or a team such as `acme/backend`, for a review. It is safe to repeat."""

    async def pull_to_adopt(self, number: PullNumber) -> PullToAdopt:
        """Raise `UserError` unless there is such a pull request, and it is open."""

    async def pull(self, number: PullNumber) -> Pull | None: ...

    async def last_pull(self, target: Target) -> Pull | None:
        """Return the newest pull request from the target's branch, even if it is closed.

        One that an outsider opened counts only if it was merged.
        """

    async def list_pulls(self, page: str | None) -> tuple[list[Pull], str | None]:
        """Return a page of pull requests, the latest updated first, and the address of the next page."""

    async def closing_pulls(self, ref: IssueRef) -> list[Proposal]:
        """Return this repository's open and merged pull requests that close the issue, oldest first.

        Anyone's counts. One that only mentions the issue is left out. So is one that was merged before the issue was
        last reopened, and one into a branch where a merge closes nothing. An issue that is gone has none.
        """

    async def open_pulls(self, limit: int) -> list[Proposal]:
        """Return up to `limit` open pull requests, the latest updated first."""

    async def merged_pulls(self, limit: int) -> list[MergedPull]:
        """Return up to `limit` recently merged pull requests, the latest merged first, even if they closed no issue."""

    async def changed_files(self, number: PullNumber) -> list[str]:
        """Return every path that a pull request changes. A renamed file has both of its paths."""

    async def commit_subjects(self, number: PullNumber) -> list[str]:
        """Return the first line of each of a pull request's own commits, even after it was merged."""

    async def mutations(self, target: Target) -> tuple[Mutation, ...]:
        """Return the mutations that are recorded in the body of the branch's open pull request."""

    async def reviews(self, number: PullNumber, known: Container[str]) -> Reviews:
        """Return the reviews and the threads that ask for something, except those whose ids are `known`.

        Reviews that are unsent, dismissed or superseded by an approval are left out, and so are resolved threads.
        """

    async def resolved_threads(self, number: PullNumber) -> set[str]:
        """Return the ids of the pull request's threads that are resolved."""

    async def ci_jobs(self, commit: str) -> list[CiJob]:
        """Return a commit's CI jobs that count, without their logs. What was due and never ran is one too."""

    async def explain_jobs(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        """Return the jobs, with the output of those that failed.

        A failed job becomes `not_run` if its output shows that it never started.
        """
