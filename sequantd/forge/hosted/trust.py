"""Deciding whose text may reach an agent.

That is the text of people with write access, of those whom the settings name, and of the daemon's own user.
"""

from sequantd.forge.hosted.api import Api
from sequantd.forge.hosted.records import Post, PullRecord, User
from sequantd.forge.render.markup import BEGIN, kind_of
from sequantd.model.options import WRITE_ACCESS_ONLY, TrustOptions

BOT_SUFFIX = "[bot]"  # GitHub's, which the settings may leave out


class Trust:
    """Asks the server about each person once. Make a new one for each read, since permissions change."""

    def __init__(self, api: Api, options: TrustOptions = WRITE_ACCESS_ONLY) -> None:
        self.options = options
        self._api = api
        self._trusted: dict[User, bool] = {}

    async def is_by_trusted_person(self, comment: Post) -> bool:
        """Return whether the author is trusted, and the daemon did not write the comment.

        The token is often a person's own, so the daemon's comments are told from theirs by the signature.
        """
        if kind_of(comment.body) and await self.is_ours(comment):
            return False
        return await self.is_trusted(comment)

    async def is_trusted(self, post: Post) -> bool:
        """Return whether the author and each editor are trusted."""
        for user in (post.author, *post.editors):
            if not await self._trusts_with(post, user):
                return False
        return True

    async def _trusts_with(self, post: Post, author: User | None) -> bool:
        """Return whether an author of the post is a trusted person, or is the daemon's user.

        That user is trusted without write access, or else could not answer the daemon's questions. Other programs
        may post under an App's name, and quote anyone, so of that only what has the daemon's signature is trusted.
        """
        if author is None:
            return False
        if author not in self._trusted:
            self._trusted[author] = await self.trusts(author)
        if self._trusted[author]:
            return True
        identity = await self._api.identity()
        is_signed = kind_of(post.body) is not None or (isinstance(post, PullRecord) and BEGIN in post.body)
        return author.login == identity.login and (is_signed or not identity.is_app)

    async def trusts(self, user: User) -> bool:
        """Return whether the user is a person who has write access, or whom the settings name."""
        if user.is_bot:
            return False
        if user.login.casefold() in map(str.casefold, self.options.users):
            return True
        return await self._api.can_write(user)

    def trusts_bot(self, user: User | None) -> bool:
        """Return whether the user is a bot that the settings name. A person may have the same name, without `[bot]`."""
        if user is None or not user.is_bot:
            return False
        return _bot_name(user.login) in map(_bot_name, self.options.bots)

    async def is_ours(self, post: Post) -> bool:
        """Return whether the daemon may have posted it. For an App whose name is unknown, any App's post may be."""
        if post.author is None:
            return False
        identity = await self._api.identity()
        if identity.login is None:
            return post.author.login.endswith(BOT_SUFFIX)
        return post.author.login == identity.login


def _bot_name(login: str) -> str:
    return login.casefold().removesuffix(BOT_SUFFIX)
