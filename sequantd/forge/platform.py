"""The interface to a kind of server, such as GitHub."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import httpx

from sequantd.forge.forge import Forge
from sequantd.forge.tracker import Tracker
from sequantd.model.forge_words import ForgeWords
from sequantd.model.options import TrustOptions
from sequantd.model.refs import Repo
from sequantd.model.servers import Server

# Requests a path below a server's address, with no token.
Probe = Callable[[str], Awaitable[httpx.Response]]


class Platform(Protocol):
    """Makes the trackers and forges of the servers of some kinds."""

    kinds: tuple[str, ...]  # as the setting `forges` spells them

    def words(self, server: Server) -> ForgeWords: ...

    async def recognise(self, probe: Probe) -> str | None:
        """Return the server's kind, if it answers as one of this platform's does."""

    async def token(self, server: Server) -> str:
        """Return the password for git to use with the server over HTTP. Raises `StepError` if there is none."""

    def tracker(self, server: Server, repo: Repo, trust: TrustOptions) -> Tracker: ...

    def forge(self, server: Server, repo: Repo, trust: TrustOptions) -> Forge: ...

    async def aclose(self) -> None: ...
