"""Finding out what kind of server an unknown host is. No request here carries a token."""

from collections.abc import Mapping, Sequence

import httpx
import trio

from sequantd.errors import Outage, UserError
from sequantd.forge.addresses import Address
from sequantd.forge.hosted.network import Network
from sequantd.forge.hosted.rest import USER_AGENT
from sequantd.forge.platform import Platform
from sequantd.forge.servers import GITHUB, Servers, entry_for
from sequantd.model.servers import Server

PROBE_SECONDS = 10
MAX_SUB_PATH_PARTS = 3


class Recogniser:
    """Asks a server for the addresses that each platform's API answers at, and has `Servers` remember the result."""

    def __init__(self, environ: Mapping[str, str], platforms: Sequence[Platform], servers: Servers) -> None:
        self._environ = environ
        self._platforms = platforms
        self._servers = servers

    async def recognise(self, address: Address) -> None:
        """Remember the server that a repository's address is on. One that answers as no platform does stays unknown.

        Raises `UserError` if it cannot be reached, unless `GITHUB_API_URL` says where to ask instead.
        """
        if self._servers.is_settled(address) or address.hostname == self._environ.get("GH_HOST", "").lower():
            return
        outages = []
        origins = _possible_origins(address)
        for origin in origins:
            try:
                if await self._try_each(_possible_urls(origin, address)):
                    return
            except Outage as outage:
                outages.append(outage)
        if len(outages) == len(origins) and not self._environ.get("GITHUB_API_URL"):
            entry = entry_for(Server(address.host, "gitea", address.origin))
            remedy = f"Check the network. If its web pages are at another address, add its kind and that as {entry}."
            raise UserError(f"what kind of forge {address.host} is cannot be found out: {outages[0]}", remedy, "failed")

    async def is_github(self, host: str) -> bool:
        """Return whether a token for GitHub Enterprise may go to the host. Raises `Outage` if it does not answer."""
        if self._environ.get("GITHUB_API_URL"):  # which gets the requests in its place
            return True
        url = f"https://{host}"
        if not self._servers.knows(host) and await self._kind_at(url) == GITHUB:
            self._servers.remember(GITHUB, url)
        return self._servers.knows(host) and self._servers.named(host).kind == GITHUB

    async def _try_each(self, urls: Sequence[str]) -> bool:
        for url in urls:
            kind = await self._kind_at(url)
            if kind:
                self._servers.remember(kind, url)
                return True
        return False

    async def _kind_at(self, url: str) -> str | None:
        transport = Network(self._environ, url)
        async with httpx.AsyncClient(transport=transport, trust_env=False, headers={"User-Agent": USER_AGENT}) as http:

            async def probe(path: str) -> httpx.Response:
                try:
                    with trio.fail_after(PROBE_SECONDS):
                        return await http.get(url + path, timeout=None)
                except trio.TooSlowError as error:
                    raise Outage(f"{url} did not answer in {PROBE_SECONDS} seconds") from error
                except httpx.RequestError as error:
                    raise Outage(f"{url} cannot be reached: {str(error) or type(error).__name__}") from error

            for platform in self._platforms:
                kind = await platform.recognise(probe)
                if kind:
                    return kind
        return None


def _possible_origins(address: Address) -> list[str]:
    """Return the schemes and ports to try. A server that has HTTPS beside plain HTTP is reached with HTTPS."""
    usual = f"https://{address.hostname}"
    if address.origin == usual:
        return [usual]
    if address.port is None:
        return [usual, address.origin]
    return [address.origin, usual]


def _possible_urls(origin: str, address: Address) -> list[str]:
    """Return where the server may be. The start of a long path is either its sub-path, or a repository's groups."""
    urls = [origin]
    if address.is_web:
        for part in address.path[:-2][:MAX_SUB_PATH_PARTS]:
            urls.append(f"{urls[-1]}/{part}")
    return urls
