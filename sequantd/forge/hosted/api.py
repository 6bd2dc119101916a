"""The requests that a repository's tracker and its forge both make."""

from typing import Protocol

from sequantd.forge.hosted.records import CommentRecord, Identity, IssueRecord, User
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Site


class Api(Protocol):
    """The people, issues and comments of a repository. A `ref` may name a pull request, or be in another repository.

    A request raises as those of a `Forge` do, and `HttpError` with the status 404 for what the server does not show.
    """

    repo: Repo
    site: Site

    async def identity(self) -> Identity: ...

    async def we_can_write(self) -> bool:
        """Return whether the token's user has write access."""

    async def can_write(self, user: User) -> bool:
        """Return whether the user has write access. False if the server does not say."""

    async def issue(self, ref: IssueRef) -> IssueRecord: ...

    async def comments(self, ref: IssueRef) -> list[CommentRecord]:
        """Return everyone's comments in the conversation, the oldest first."""

    async def add_comment(self, ref: IssueRef, body: str) -> str:
        """Return the new comment's URL."""

    async def edit_comment(self, ref: IssueRef, id: int, body: str) -> None: ...
