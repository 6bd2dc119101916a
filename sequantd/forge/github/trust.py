"""Whose word counts."""

from sequantd.errors import HttpError
from sequantd.forge.github.replies import CommentReply, IssueReply, Permission, PullReply
from sequantd.forge.github.rest import Rest
from sequantd.forge.render.markup import kind_of

Authored = CommentReply | IssueReply | PullReply


class Trust:
    """For one reading of GitHub, in which each person is asked about once."""

    def __init__(self, rest: Rest, path: str) -> None:
        self._rest, self._path = rest, path
        self._known: dict[str, bool] = {}

    async def me(self) -> str:
        return await self._rest.login()

    async def counts(self, comment: CommentReply) -> bool:
        """A trusted person's own words. The token is often theirs, so what we wrote is told by its marker."""
        return not (kind_of(comment.body) and await self.is_ours(comment)) and await self.is_trusted(comment)

    async def is_trusted(self, comment: Authored) -> bool:
        """Without write access, the daemon's own user could otherwise answer none of its questions."""
        if (by := comment.user) is None:
            return False
        if by.login not in self._known:
            can_write = await self.can_write(by.login, comment.author_association)
            self._known[by.login] = can_write or await self.is_ours(comment)
        return self._known[by.login]

    async def can_write(self, login: str, association: str = "") -> bool:
        try:
            reply = await self._rest.get(f"{self._path}/collaborators/{login}/permission", Permission)
        except HttpError as error:
            # Only those with write access may ask. To the others, GitHub says no more than who belongs to the project.
            return error.status == 403 and association in ("OWNER", "MEMBER", "COLLABORATOR")
        return reply.permission in ("admin", "maintain", "write")

    async def is_ours(self, comment: Authored) -> bool:
        return bool(comment.user and comment.user.login == await self.me())
