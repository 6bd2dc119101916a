"""The part of a `Platform` that is the same for every kind of server."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import httpx
import trio

from sequantd.forge.hosted.network import Network
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.rest import Rest, Token
from sequantd.forge.platform import Platform
from sequantd.model.servers import Server

R = TypeVar("R", bound=Rest)
REQUEST_SECONDS = 30


class HostedPlatform(Platform, ABC, Generic[R]):
    """Keeps one connection to each server, so that its repositories share a rate limit and their ETags."""

    rest_class: type[R]

    def __init__(
        self,
        environ: Mapping[str, str],
        write_spacing: float,
        *,
        transport: httpx.AsyncBaseTransport | None = None,
        clock: Callable[[], float] = time.time,
        offload: Offload = trio.to_thread.run_sync,
    ) -> None:
        self._environ = environ
        self._write_spacing = write_spacing
        self._transport = transport
        self._clock = clock
        self._offload = offload
        self._clients: list[httpx.AsyncClient] = []
        self._connections: dict[Server, R] = {}

    async def token(self, server: Server) -> str:
        return await self._token_for(server).get()

    async def aclose(self) -> None:
        for client in self._clients:
            await client.aclose()

    @abstractmethod
    def _token_for(self, server: Server) -> Token: ...

    @abstractmethod
    def _api_address(self, server: Server) -> str: ...

    def _rest(self, server: Server) -> R:
        if server not in self._connections:
            transport = self._transport or Network(self._environ, server.url)
            client = httpx.AsyncClient(timeout=REQUEST_SECONDS, transport=transport, trust_env=False)
            self._clients.append(client)
            self._connections[server] = self.rest_class(
                client,
                self._token_for(server),
                name=self.words(server).name,
                url=server.url,
                api=self._api_address(server),
                write_spacing=self._write_spacing,
                clock=self._clock,
            )
        return self._connections[server]
