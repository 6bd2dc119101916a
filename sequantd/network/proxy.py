"""The HTTP proxy through which a sandbox reaches the hosts of its allow-list.

It takes `CONNECT host:port`, which is how HTTPS arrives, and requests for an `http://` URL. It follows no redirect:
the client asks again, and that request is judged by itself.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import h11
import trio

from sequantd.model.allow_list import AllowList
from sequantd.model.hosts import SCHEME_PORTS, Address, Host, Refusal, parse_host
from sequantd.network.http import HttpConnection, RequestError, answer, passed_on, relay
from sequantd.network.outbound import Outbound, UnreachableError
from sequantd.network.streams import splice

# A user's name in front of the host is not taken, since parsers disagree on where it ends.
HTTP_URL = re.compile(r"http://(?P<host>[^/?#@\\]+)(?P<path>[/?][^#]*)?", re.I)


@dataclass(frozen=True)
class Proxy:
    """Serves one sandbox's requests. The allow-list is asked for each time, since an agent's own hosts come and go."""

    allow_list: Callable[[], AllowList]
    outbound: Outbound
    on_allowed: Callable[[Host], None]
    on_refused: Callable[[Refusal], None]

    async def handle(self, stream: trio.abc.Stream) -> None:
        await answer(stream, self._handle_request)

    async def _handle_request(self, client: HttpConnection, request: h11.Request) -> None:
        host, path = _destination(request)
        addresses = await self._allowed_addresses(host)
        try:
            if request.method == b"CONNECT":
                await self._tunnel(client, host, addresses)
            else:
                await self._forward(client, request, host, path, addresses)
        except UnreachableError as error:
            raise RequestError(502, f"{host} is allowed, but cannot be reached: {error}") from error

    async def _allowed_addresses(self, host: Host) -> list[Address]:
        """Return the addresses at which a host may be reached, or refuse it.

        A name that is unknown here has none, and is not refused: the user's own proxy may know it.
        """
        allow_list = self.allow_list()
        if not allow_list.allows_name(host):
            raise self._refuse(Refusal(host))
        found = await self.outbound.addresses_of(host)
        refused = [address for address in found if not allow_list.allows_address(host, address)]
        allowed = [address for address in found if address not in refused]
        # The user's proxy picks an address by itself, so then every one has to be allowed.
        if refused and (not allowed or self.outbound.may_use_proxy(host)):
            raise self._refuse(Refusal(host, str(refused[0])))
        self.on_allowed(host)
        return allowed

    def _refuse(self, refusal: Refusal) -> RequestError:
        self.on_refused(refusal)
        return RequestError(403, f"{refusal} is not allowed. It needs {refusal.entry} in sandbox.allowHosts")

    async def _tunnel(self, client: HttpConnection, host: Host, addresses: list[Address]) -> None:
        if not isinstance(client.protocol.next_event(), h11.EndOfMessage):
            raise RequestError(400, "CONNECT takes no body")
        async with await self.outbound.open_tunnel(host, addresses) as server:
            await client.send(h11.Response(status_code=200, reason="Connected", headers=[]))
            sent_early, _ = client.protocol.trailing_data
            await server.send_all(sent_early)
            await splice(client.stream, server)

    async def _forward(
        self, client: HttpConnection, request: h11.Request, host: Host, path: str, addresses: list[Address]
    ) -> None:
        # The client's own Host header could name another site that the same server has.
        authority = str(host).removesuffix(f":{SCHEME_PORTS['http']}")
        headers = [(b"Host", authority.encode()), *passed_on(request.headers.raw_items(), without=[b"host"])]
        upstream = await self.outbound.open_for_request("http", host, addresses)
        async with upstream.stream:
            target = upstream.prefix + path.encode()
            await relay(client, upstream.stream, request.method, target, [*headers, *upstream.headers])


def _destination(request: h11.Request) -> tuple[Host, str]:
    """Return the host that a request is for, and its path there."""
    target = request.target.decode("ascii")  # h11 has checked that
    try:
        if request.method == b"CONNECT":
            return parse_host(target), ""
        url = HTTP_URL.fullmatch(target)
        if url is None:
            raise RequestError(400, "This is a proxy. It takes CONNECT, or a request for an http:// URL")
        path = "/" + (url["path"] or "").removeprefix("/")
        return parse_host(url["host"], SCHEME_PORTS["http"]), path
    except ValueError as error:
        raise RequestError(400, f"The host is not valid: {error}") from error
