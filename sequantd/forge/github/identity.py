"""Finding out whose token the daemon has."""

from msgspec import Struct

from sequantd.errors import HttpError
from sequantd.forge.github.replies import UserReply
from sequantd.forge.github.rest import GitHubRest
from sequantd.forge.hosted.records import Identity
from sequantd.forge.hosted.trust import BOT_SUFFIX


class _Viewer(Struct):
    viewer: UserReply | None = None


class _ViewerReply(Struct):
    data: _Viewer | None = None


async def identify(rest: GitHubRest) -> Identity:
    """Return whose the token is. GitHub is asked once for each token."""
    return await rest.once_per_token(_ask)


async def _ask(rest: GitHubRest) -> Identity:
    try:
        return Identity((await rest.get("/user", UserReply)).login)
    except HttpError as error:
        if error.status != 403 or "integration" not in str(error):
            raise
    # The REST API tells an App's name only to the holder of its private key.
    try:
        reply = await rest.query("query { viewer { login } }", _ViewerReply)
    except HttpError:
        return Identity(None, is_app=True)
    if reply.data is None or reply.data.viewer is None:
        return Identity(None, is_app=True)
    return Identity(reply.data.viewer.login.removesuffix(BOT_SUFFIX) + BOT_SUFFIX, is_app=True)
