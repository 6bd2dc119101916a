"""GitHub as a platform: the connections to github.com and to Enterprise servers."""

import time
from collections.abc import Callable, Mapping

import httpx
import trio

from sequantd.forge.github.forge import GitHubForge
from sequantd.forge.github.network import Network
from sequantd.forge.github.offload import Offload
from sequantd.forge.github.rest import Rest
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.github.tracker import GitHubTracker
from sequantd.model.options import WRITE_ACCESS_ONLY, TrustOptions
from sequantd.model.refs import Repo


class GitHub:
    """Makes the trackers and forges of GitHub repositories. Those on one host share its rate limit and ETags."""

    def __init__(
        self,
        environ: Mapping[str, str],
        tokens: Tokens,
        write_spacing: float,
        *,
        transport: httpx.AsyncBaseTransport | None = None,
        clock: Callable[[], float] = time.time,
        offload: Offload = trio.to_thread.run_sync,
    ) -> None:
        self._environ = environ
        self._offload = offload
        self._api = environ.get("GITHUB_API_URL")
        self._tokens = tokens
        self._write_spacing = write_spacing
        self._transport = transport
        self._clock = clock
        self._clients: list[httpx.AsyncClient] = []
        self._hosts: dict[str, Rest] = {}

    def serves(self, host: str) -> bool:
        """Return True, since an Enterprise server can have any name. So GitHub comes last among the platforms."""
        return True

    async def token(self, host: str) -> str:
        return await self._tokens.get(host)

    def tracker(self, repo: Repo, trust: TrustOptions = WRITE_ACCESS_ONLY) -> GitHubTracker:
        return GitHubTracker(self._rest(repo.host), repo, trust, self._offload)

    def forge(self, repo: Repo, trust: TrustOptions = WRITE_ACCESS_ONLY) -> GitHubForge:
        return GitHubForge(self._rest(repo.host), repo, trust, self._offload)

    async def aclose(self) -> None:
        for client in self._clients:
            await client.aclose()

    def _rest(self, host: str) -> Rest:
        if host not in self._hosts:
            transport = self._transport or Network(self._environ, host)
            client = httpx.AsyncClient(timeout=30, transport=transport, trust_env=False)
            self._clients.append(client)
            self._hosts[host] = Rest(
                client,
                self._tokens,
                host=host,
                api=self._api or api_address(host),
                write_spacing=self._write_spacing,
                clock=self._clock,
            )
        return self._hosts[host]


def api_address(host: str) -> str:
    """Return where a host's REST API is."""
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}"
    return f"https://{host}/api/v3"
