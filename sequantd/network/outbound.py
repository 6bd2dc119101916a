"""Opens connections from this machine: directly, or through the user's own proxy."""

import base64
import ipaddress
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import h11
import httpx
import trio
import truststore
from socksio import SOCKSError, socks5

from sequantd.errors import StepError
from sequantd.model.hosts import SCHEME_PORTS, Address, Host
from sequantd.network.http import Header, HttpConnection
from sequantd.network.streams import DISCONNECTED
from sequantd.network.user_proxy import Setting, proxy_for, proxy_url

CONNECT_SECONDS = 60
MAX_LOOKUPS = 16  # at once, for one issue
NEXT_ADDRESS_SECONDS = 0.25  # before the next address is tried too. A host's IPv6 address often leads nowhere
CERTIFICATE_FILES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

Resolve = Callable[[Host], Awaitable[list[Address]]]
Connect = Callable[[Address, int], Awaitable[trio.abc.Stream]]


class UnreachableError(Exception):
    """No connection could be made. The message says why, and holds no password."""


async def resolve(host: Host) -> list[Address]:
    """Return a name's addresses, the best first. There are none if it is unknown."""
    look_up = partial(socket.getaddrinfo, host.name, host.port, type=socket.SOCK_STREAM)
    own_thread = trio.CapacityLimiter(1)  # slow look-ups must not take the threads that the whole daemon shares
    found = []
    with trio.move_on_after(CONNECT_SECONDS), suppress(OSError):
        found = await trio.to_thread.run_sync(look_up, abandon_on_cancel=True, limiter=own_thread)
    return list(dict.fromkeys(ipaddress.ip_address(address[0]) for *_, address in found))


async def connect(address: Address, port: int) -> trio.abc.Stream:
    return await trio.open_tcp_stream(str(address), port)


@dataclass(frozen=True)
class Upstream:
    """A connection on which to send one HTTP request."""

    stream: trio.abc.Stream
    prefix: bytes = b""  # goes before the request's path. A proxy needs the whole URL
    headers: Sequence[Header] = ()  # for a proxy


@dataclass(frozen=True)
class Outbound:
    """Connects with the proxies and the certificates that some variables name."""

    variables: Mapping[str, str]
    resolve: Resolve = resolve
    connect: Connect = connect
    lookups: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(MAX_LOOKUPS))

    async def addresses_of(self, host: Host) -> list[Address]:
        if host.address:
            return [host.address]
        if host.loopback_addresses:
            return list(host.loopback_addresses)
        async with self.lookups:
            return await self.resolve(host)

    def may_use_proxy(self, host: Host) -> bool:
        return any(self._proxy_setting(scheme, host) for scheme in SCHEME_PORTS)

    async def open_tunnel(self, host: Host, addresses: Sequence[Address]) -> trio.abc.Stream:
        """Connect to one of a host's addresses. The user's proxy is given its name instead, as it may require."""
        return await self._within_bounds(self._open_tunnel, "https", host, addresses)

    async def open_for_request(self, scheme: str, host: Host, addresses: Sequence[Address]) -> Upstream:
        """Connect for one HTTP or HTTPS request."""
        proxy = self._proxy(scheme, host)
        if scheme == "http" and proxy and proxy.scheme in SCHEME_PORTS:  # few proxies allow a tunnel to port 80
            stream = await self._within_bounds(self._open_proxy, proxy)
            return Upstream(stream, f"http://{host}".encode(), _authorization(proxy))
        stream = await self._within_bounds(self._open_tunnel, scheme, host, addresses)
        if scheme == "https":
            stream = await self._within_bounds(self._start_tls, stream, host.name)
        return Upstream(stream)

    async def _within_bounds(self, opener: Callable[..., Awaitable[trio.abc.Stream]], *args: object) -> trio.abc.Stream:
        """Call `opener` with a time limit, and raise each way in which it can fail as `UnreachableError`."""
        try:
            with trio.move_on_after(CONNECT_SECONDS):
                return await opener(*args)
        except (OSError, h11.ProtocolError, SOCKSError, *DISCONNECTED) as error:
            raise UnreachableError(str(error.__cause__ or error)) from error
        raise UnreachableError(f"no answer in {CONNECT_SECONDS} seconds")

    def _proxy_setting(self, scheme: str, host: Host) -> Setting | None:
        if host.loopback_addresses:
            return None
        return proxy_for(scheme, host.name, host.port, self.variables)

    def _proxy(self, scheme: str, host: Host) -> httpx.URL | None:
        setting = self._proxy_setting(scheme, host)
        if setting is None:
            return None
        try:
            return proxy_url(setting)
        except StepError as error:
            raise UnreachableError(error.failure.message) from error

    async def _open_tunnel(self, scheme: str, host: Host, addresses: Sequence[Address]) -> trio.abc.Stream:
        proxy = self._proxy(scheme, host)
        if proxy is None:
            return await self.open_directly(addresses, host.port)
        stream = await self._open_proxy(proxy)
        try:
            if proxy.scheme in SCHEME_PORTS:
                return await _ask_http_proxy(stream, proxy, host)
            return await _ask_socks_proxy(stream, proxy, host)
        except BaseException:
            await trio.aclose_forcefully(stream)
            raise

    async def _open_proxy(self, proxy: httpx.URL) -> trio.abc.Stream:
        host = Host(proxy.host, proxy.port or SCHEME_PORTS[proxy.scheme])
        try:
            stream = await self.open_directly(await self.addresses_of(host), host.port)
        except UnreachableError as error:
            raise UnreachableError(f"your proxy cannot be reached: {error}") from error
        if proxy.scheme == "https":
            return await self._start_tls(stream, host.name)
        return stream

    async def open_directly(self, addresses: Sequence[Address], port: int) -> trio.abc.Stream:
        """Return a connection to the first of the addresses that answers. No name is looked up again."""
        streams: list[trio.abc.Stream] = []
        cause = "its name is unknown"

        async def attempt(address: Address, failed: trio.Event) -> None:
            nonlocal cause
            try:
                streams.append(await self.connect(address, port))
                nursery.cancel_scope.cancel()
            except OSError as error:
                cause = str(error)
                failed.set()

        try:
            async with trio.open_nursery() as nursery:
                for address in addresses:
                    failed = trio.Event()
                    nursery.start_soon(attempt, address, failed)
                    with trio.move_on_after(NEXT_ADDRESS_SECONDS):
                        await failed.wait()
            if not streams:
                raise UnreachableError(cause)
            return streams.pop(0)
        finally:
            for unused in streams:
                await trio.aclose_forcefully(unused)

    async def _start_tls(self, stream: trio.abc.Stream, name: str) -> trio.abc.Stream:
        try:
            context = await trio.to_thread.run_sync(self._tls_context)
            secured = trio.SSLStream(stream, context, server_hostname=name, https_compatible=True)
            await secured.do_handshake()
        except BaseException:
            await trio.aclose_forcefully(stream)
            raise
        return secured

    def _tls_context(self) -> ssl.SSLContext:
        """Trust the system's certificates, and those that the variables name."""
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for name in CERTIFICATE_FILES:
            if self.variables.get(name):
                context.load_verify_locations(cafile=self.variables[name])
        if self.variables.get("SSL_CERT_DIR"):
            context.load_verify_locations(capath=self.variables["SSL_CERT_DIR"])
        return context


def _authorization(proxy: httpx.URL) -> list[Header]:
    if not proxy.userinfo:
        return []
    credentials = base64.b64encode(f"{proxy.username}:{proxy.password}".encode())
    return [(b"Proxy-Authorization", b"Basic " + credentials)]


async def _ask_http_proxy(stream: trio.abc.Stream, proxy: httpx.URL, host: Host) -> trio.abc.Stream:
    """Turn a connection to an HTTP proxy into a tunnel to the host."""
    connection = HttpConnection(stream, h11.CLIENT)
    headers = [(b"Host", str(host).encode()), *_authorization(proxy)]
    await connection.send(h11.Request(method="CONNECT", target=str(host), headers=headers))
    await connection.send(h11.EndOfMessage())
    # One byte at a time, so that none of the host's own is read: an ssh server speaks first.
    response = await connection.receive(max_bytes=1)
    if not isinstance(response, h11.Response):
        raise UnreachableError("your proxy did not answer")
    if not 200 <= response.status_code < 300:
        raise UnreachableError(f"your proxy answered {response.status_code}")
    return stream


async def _ask_socks_proxy(stream: trio.abc.Stream, proxy: httpx.URL, host: Host) -> trio.abc.Stream:
    """Turn a connection to a SOCKS5 proxy into a tunnel to the host."""
    connection = socks5.SOCKS5Connection()

    async def ask(request: Any) -> object:
        connection.send(request)
        await stream.send_all(connection.data_to_send())
        return connection.receive_data(bytes(await stream.receive_some()))

    method = socks5.SOCKS5AuthMethod.NO_AUTH_REQUIRED
    if proxy.userinfo:
        method = socks5.SOCKS5AuthMethod.USERNAME_PASSWORD
    if await ask(socks5.SOCKS5AuthMethodsRequest([method])) != socks5.SOCKS5AuthReply(method):
        raise UnreachableError("your proxy wants another way of signing in")
    if proxy.userinfo:
        login = socks5.SOCKS5UsernamePasswordRequest(proxy.username.encode(), proxy.password.encode())
        if await ask(login) != socks5.SOCKS5UsernamePasswordReply(success=True):
            raise UnreachableError("your proxy refused its user name or password")
    reply = await ask(socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host.name, host.port)))
    if not isinstance(reply, socks5.SOCKS5Reply) or reply.reply_code != socks5.SOCKS5ReplyCode.SUCCEEDED:
        raise UnreachableError("your proxy refused the connection")
    return stream
