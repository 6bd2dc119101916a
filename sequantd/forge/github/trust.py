"""Deciding whose text may reach an agent.

That is the text of people with write access, of those whom the settings name, and of the daemon's own user.
"""

from sequantd.errors import HttpError
from sequantd.forge.github.identity import identify
from sequantd.forge.github.replies import BOT_SUFFIX, CommentReply, IssueReply, Permission, PullReply, User
from sequantd.forge.github.rest import Rest
from sequantd.forge.render.markup import BEGIN, kind_of
from sequantd.model.options import WRITE_ACCESS_ONLY, TrustOptions

Authored = CommentReply | IssueReply | PullReply


class Trust:
    """Asks GitHub about each person once. Make a new one for each read, since permissions change."""

    def __init__(self, rest: Rest, repo_path: str, options: TrustOptions = WRITE_ACCESS_ONLY) -> None:
        self.options = options
        self._rest = rest
        self._path = repo_path
        self._trusted: dict[str, bool] = {}  # by login

    async def is_by_trusted_person(self, comment: CommentReply) -> bool:
        """Return whether the author is trusted, and the daemon did not write the comment.

        The token is often a person's own, so the daemon's comments are told from theirs by the signature.
        """
        if kind_of(comment.body) and await self.is_ours(comment):
            return False
        return await self.is_trusted(comment)

    async def is_trusted(self, item: Authored) -> bool:
        """Return whether the author is a trusted person, or is the daemon's user.

        That user is trusted without write access, or else could not answer the daemon's questions. Other programs
        may post under an App's name, and quote anyone, so of that only what has the daemon's signature is trusted.
        """
        if item.user is None:
            return False
        login = item.user.login
        if login not in self._trusted:
            self._trusted[login] = await self.trusts(item.user, item.author_association)
        if self._trusted[login]:
            return True
        identity = await identify(self._rest)
        is_signed = kind_of(item.body) is not None or (isinstance(item, PullReply) and BEGIN in (item.body or ""))
        return login == identity.login and (is_signed or not identity.is_app)

    async def trusts(self, user: User, association: str = "") -> bool:
        """Return whether the user is a person who has write access, or whom the settings name."""
        if user.is_bot:
            return False
        if user.login.casefold() in map(str.casefold, self.options.users):
            return True
        return await self.can_write(user.login, association)

    def trusts_bot(self, user: User | None) -> bool:
        """Return whether the user is a bot that the settings name. A person may have the same name, without `[bot]`."""
        if user is None or not user.is_bot:
            return False
        return _bot_name(user.login) in map(_bot_name, self.options.bots)

    async def we_can_write(self) -> bool:
        """Return whether the daemon's user has write access. An App is no collaborator, and is taken to have it."""
        identity = await identify(self._rest)
        if identity.is_app or identity.login is None:
            return True
        return await self.can_write(identity.login)

    async def can_write(self, login: str, association: str = "") -> bool:
        """Return whether the user has write access to the repository."""
        try:
            reply = await self._rest.get(f"{self._path}/collaborators/{login}/permission", Permission)
        except HttpError as error:
            # Only those with write access may ask. To the others, GitHub says no more than who belongs to the project.
            return error.status == 403 and association in ("OWNER", "MEMBER", "COLLABORATOR")
        return reply.permission in ("admin", "maintain", "write")

    async def is_ours(self, item: Authored) -> bool:
        """Return whether the daemon may have posted it. For an App whose name is unknown, any App's post may be."""
        if item.user is None:
            return False
        identity = await identify(self._rest)
        if identity.login is None:
            return item.user.login.endswith(BOT_SUFFIX)
        return item.user.login == identity.login


def _bot_name(login: str) -> str:
    return login.casefold().removesuffix(BOT_SUFFIX)
