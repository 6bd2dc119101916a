"""Choosing the tracker for an issue, and the forge for a repository."""

from collections.abc import Sequence
from typing import Protocol

from sequantd.forge.forge import Forge
from sequantd.forge.taskfile import TaskFiles
from sequantd.forge.tracker import Tracker
from sequantd.model.options import WRITE_ACCESS_ONLY, TrustOptions
from sequantd.model.refs import IssueRef, Repo


class Platform(Protocol):
    """A kind of server that hosts repositories, such as GitHub."""

    def serves(self, host: str) -> bool:
        """Return whether the host runs this platform."""

    async def token(self, host: str) -> str:
        """Return the password for git to use with the host over HTTPS. Raises `StepError` if there is none."""

    def tracker(self, repo: Repo, trust: TrustOptions = WRITE_ACCESS_ONLY) -> Tracker: ...

    def forge(self, repo: Repo, trust: TrustOptions = WRITE_ACCESS_ONLY) -> Forge: ...

    async def aclose(self) -> None: ...


class Hosts:
    """The platforms that the daemon can talk to. A host belongs to the first one that serves it.

    Whoever reads people's text passes `trust`, which says whose counts.
    """

    def __init__(self, platforms: Sequence[Platform]) -> None:
        self._platforms = platforms

    def tracker(self, ref: IssueRef, trust: TrustOptions = WRITE_ACCESS_ONLY) -> Tracker:
        """Return the tracker that holds the issue."""
        if ref.repo is None:
            return TaskFiles()
        return self.tracker_of(ref.repo, trust)

    def tracker_of(self, repo: Repo, trust: TrustOptions = WRITE_ACCESS_ONLY) -> Tracker:
        """Return the tracker that holds a repository's issues."""
        return self._platform(repo.host).tracker(repo, trust)

    def forge(self, repo: Repo, trust: TrustOptions = WRITE_ACCESS_ONLY) -> Forge:
        return self._platform(repo.host).forge(repo, trust)

    async def token(self, host: str) -> str:
        """Return the host's token, from the platform that serves it."""
        return await self._platform(host).token(host)

    async def aclose(self) -> None:
        for platform in self._platforms:
            await platform.aclose()

    def _platform(self, host: str) -> Platform:
        return next(platform for platform in self._platforms if platform.serves(host))
