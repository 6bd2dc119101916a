"""Reaching a host as git does: through the same proxy, and trusting the same certificates.

httpx's own reading of the environment differs from git's, and fails on an IPv6 network in `NO_PROXY`.
"""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx
import socksio
import trio
import truststore

from sequantd.errors import StepError
from sequantd.network.user_proxy import THEN_RESTART, Setting, proxy_for, proxy_url
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.variables import EVERY_CHILD, GIT, select

SECONDS_TO_ANSWER = 90  # httpx has no timeout for a SOCKS handshake


@dataclass(frozen=True)
class Route:
    """How an address is reached. The certificates are trusted besides the system's."""

    proxy: Setting | None
    ca_file: Setting | None
    ca_directory: Setting | None


class Network(httpx.AsyncBaseTransport):
    """The connections for the API and the downloads of the server at `url`."""

    def __init__(self, environ: Mapping[str, str], url: str) -> None:
        self._environ = environ
        self._url = url
        self._config: dict[str, str] | None = None
        self._transports: dict[Route, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        config = self._config
        if config is None:
            config = self._config = await self._read_git_config()
        route = route_to(request.url, self._environ, config)
        try:
            return await self._send(request, route)
        except (httpx.TransportError, StepError):
            self._config = None  # so that a fix to git's config needs no restart
            raise

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    async def _send(self, request: httpx.Request, route: Route) -> httpx.Response:
        if route not in self._transports:
            home = self._environ.get("HOME", "/")
            self._transports[route] = _transport(route, home)
        try:
            with trio.move_on_after(SECONDS_TO_ANSWER):
                return await self._transports[route].handle_async_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, socksio.SOCKSError) as error:
            raise httpx.ConnectError(_why_not_connected(error, route)) from error
        raise httpx.ConnectTimeout(_why_not_connected(TimeoutError("no answer"), route))

    async def _read_git_config(self) -> dict[str, str]:
        """Return the user's and the system's `http.*` settings for the server. The keys are in lower case."""
        command = ["git", "config", "--null", "--get-urlmatch", "http", f"{self._url}/"]
        environment = Environment(select(self._environ, EVERY_CHILD, GIT))
        done = await runner.capture(command, Path("/"), environment, read_only=True)
        entries = (entry.partition("\n") for entry in done.stdout.decode(errors="surrogateescape").split("\0"))
        return {key: value for key, _, value in entries}


def route_to(url: httpx.URL, environ: Mapping[str, str], config: Mapping[str, str]) -> Route:
    """Return the route that git would take. `config` holds its `http.*` settings."""

    def first(*names: str) -> Setting | None:
        for name in names:
            value = environ.get(name) or config.get(name.lower())
            if value:
                return Setting(name, value.strip())
        return None

    proxy = proxy_for(url.scheme, url.host, url.port, environ, preferred=first("http.proxy"))
    if config.get("http.proxy") == "":  # which turns it off
        proxy = None
    return Route(
        proxy=proxy,
        ca_file=first("GIT_SSL_CAINFO", "http.sslCAInfo", "SSL_CERT_FILE", "CURL_CA_BUNDLE"),
        ca_directory=first("GIT_SSL_CAPATH", "http.sslCAPath", "SSL_CERT_DIR"),
    )


def _transport(route: Route, home: str) -> httpx.AsyncHTTPTransport:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for keyword, setting in (("cafile", route.ca_file), ("capath", route.ca_directory)):
        if setting is None:
            continue
        path = setting.value
        if path.startswith("~/"):
            path = home + path[1:]
        try:
            context.load_verify_locations(**{keyword: path})
        except OSError as error:
            message = f"The certificates in {setting.name} cannot be read: {error.strerror}."
            remedy = f"Have {setting.name} name a PEM file, which {path} is not, {THEN_RESTART}"
            raise StepError("environment", message, remedy) from error

    proxy = None
    if route.proxy:
        url = proxy_url(route.proxy)
        proxy = httpx.Proxy(url, ssl_context=context if url.scheme == "https" else None)
    return httpx.AsyncHTTPTransport(verify=context, proxy=proxy, trust_env=False)


def _why_not_connected(error: Exception, route: Route) -> str:
    """Return the first text among the error's causes. Under trio, httpx's own errors have none."""
    cause: BaseException | None = error
    while cause and not str(cause):
        cause = cause.__cause__ or cause.__context__
    why = str(cause or type(error).__name__)
    if route.proxy:
        why += f", through the proxy in {route.proxy.name}"
    if "CERTIFICATE_VERIFY_FAILED" in why:
        why += "; install its authority on this machine, or name it with `git config --global http.sslCAInfo FILE`"
    return why
