"""What the workflow needs of a forge."""

from dataclasses import dataclass
from typing import Protocol

from sequantd.workflow.events import CommentKind
from sequantd.workflow.issue import Issue, Target
from sequantd.workflow.reports import Mutation, SpecReport
from sequantd.workflow.results import PullRequest


@dataclass(frozen=True)
class Proposal:
    head_owner: str
    branch: str
    base: str
    title: str
    body: str
    draft: bool
    template: str = ""  # the repository's, for a pull request that is new
    head_repo: str | None = None

    @property
    def head(self) -> str:
        return f"{self.head_owner}:{self.branch}"


class Tracker(Protocol):
    """One repository's issues and pull requests. A `put` looks first, so it is safe to repeat."""

    async def read_issue(self, number: int) -> Issue:
        """Raises `Refusal` unless it is an open issue."""

    async def posted_plan(self, number: int) -> SpecReport | None:
        """The last trusted comment with a `SEQUANT_SPEC` marker. It has no `phases` if that cannot be read."""

    async def mutations(self, target: Target) -> tuple[Mutation, ...]:
        """Those in the body of the branch's open pull request."""

    async def may_write(self) -> bool:
        """Whether the token's user has write access."""

    async def put_comment(self, number: int, kind: CommentKind, body: str) -> str:
        """Make ours of this kind say `body`, and return its URL."""

    async def put_pull_request(self, proposal: Proposal) -> PullRequest: ...
