"""Choosing the tracker for an issue, and the forge for a repository."""

from collections.abc import Sequence

from sequantd.forge.addresses import Address
from sequantd.forge.forge import Forge
from sequantd.forge.platform import Platform
from sequantd.forge.recognition import Recogniser
from sequantd.forge.servers import Servers
from sequantd.forge.taskfile import TaskFiles
from sequantd.forge.tracker import Tracker
from sequantd.model.forge_words import ForgeWords
from sequantd.model.options import WRITE_ACCESS_ONLY, TrustOptions
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Server


class Hosts:
    """The servers that the daemon can talk to, each through the platform of its kind.

    Whoever reads people's text passes `trust`, which says whose counts.
    """

    def __init__(
        self, platforms: Sequence[Platform], servers: Servers | None = None, recogniser: Recogniser | None = None
    ) -> None:
        self.servers = servers or Servers()
        self._platforms = platforms
        self._recogniser = recogniser

    def tracker(self, ref: IssueRef, trust: TrustOptions = WRITE_ACCESS_ONLY) -> Tracker:
        """Return the tracker that holds the issue."""
        if ref.repo is None:
            return TaskFiles()
        return self.tracker_of(ref.repo, trust)

    def tracker_of(self, repo: Repo, trust: TrustOptions = WRITE_ACCESS_ONLY) -> Tracker:
        """Return the tracker that holds a repository's issues."""
        server = self.servers.named(repo.host)
        return self._platform(server).tracker(server, repo, trust)

    def forge(self, repo: Repo, trust: TrustOptions = WRITE_ACCESS_ONLY) -> Forge:
        server = self.servers.named(repo.host)
        return self._platform(server).forge(server, repo, trust)

    def words(self, repo: Repo) -> ForgeWords:
        """Return the words that messages use for a repository's forge."""
        server = self.servers.named(repo.host)
        return self._platform(server).words(server)

    async def token(self, host: str) -> str:
        """Return the host's token, from the platform of its kind."""
        server = self.servers.named(host)
        return await self._platform(server).token(server)

    async def recognise(self, address: Address) -> None:
        """Find out what kind of server an address is on, unless that is known."""
        if self._recogniser:
            await self._recogniser.recognise(address)

    async def aclose(self) -> None:
        for platform in self._platforms:
            await platform.aclose()

    def _platform(self, server: Server) -> Platform:
        return next(platform for platform in self._platforms if server.kind in platform.kinds)
