"""The network that one issue's sandboxes share, with the proxy and the other ways out of it."""

import logging
import resource
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import trio

from sequantd.background import background_nursery, background_task
from sequantd.errors import StepError
from sequantd.model.allow_list import AllowList
from sequantd.model.hosts import MAX_HOSTS, Host, Refusal
from sequantd.network.forwarding import Forwarder
from sequantd.network.listening_ports import Listener, listeners_below, ports_of
from sequantd.network.model_endpoint import ModelApi, ModelEndpoint
from sequantd.network.namespace import Namespace, open_namespace
from sequantd.network.outbound import Outbound
from sequantd.network.proxy import Proxy
from sequantd.network.streams import serve
from sequantd.process.runner import Background

logger = logging.getLogger(__name__)

PROXY_PORT = 63128  # above the ports that the kernel hands out, and none that a project is likely to want
SERVICE_POLL_SECONDS = 0.5
OPEN_FILES = 65536  # each connection takes two, and systemd allows a service 1,024 unless it asks for more


@dataclass(frozen=True)
class OutsideService:
    """A service that runs outside the sandbox."""

    process: Background
    published: Collection[Listener]  # by another program on its behalf, as Docker does for a container


class PrivateNetwork:
    """An open network. `open_private_network` makes one."""

    def __init__(
        self,
        namespace: Namespace,
        nursery: trio.Nursery,
        allow_list: AllowList,
        outbound: Outbound,
        on_refused: Callable[[Refusal], None],
    ) -> None:
        self.enter = namespace.enter
        self.proxy_port = PROXY_PORT
        self.allow_list = allow_list
        self.reached: set[Host] = set()
        self._namespace = namespace
        self._nursery = nursery
        self._outbound = outbound
        self._on_refused = on_refused
        self._refused_at: dict[Refusal, float] = {}  # the last time, by `time.monotonic`
        self._services: list[OutsideService] = []
        self._forwarder = Forwarder(namespace, outbound, nursery)
        self._updating = trio.Lock()

    async def start(self) -> None:
        proxy = Proxy(lambda: self.allow_list, self._outbound, self._note_allowed, self._note_refused)
        self._nursery.start_soon(serve, await self._namespace.listen(PROXY_PORT), proxy.handle)
        await self.update_forwards()

    # What was asked for

    def refused_since(self, since: float) -> list[Refusal]:
        """Return the refusals since a time of `time.monotonic`."""
        return [refusal for refusal, last in self._refused_at.items() if last >= since]

    def _note_allowed(self, host: Host) -> None:
        if len(self.reached) < MAX_HOSTS:
            self.reached.add(host)

    def _note_refused(self, refusal: Refusal) -> None:
        is_new = refusal not in self._refused_at
        if is_new and len(self._refused_at) >= MAX_HOSTS:
            return
        self._refused_at[refusal] = time.monotonic()
        if is_new:
            self._on_refused(refusal)

    # While an agent works

    @asynccontextmanager
    async def model_endpoint(self, api: ModelApi) -> AsyncIterator[str]:
        """Serve a model's API inside for as long as the block lasts, and yield its base URL there."""
        endpoint = ModelEndpoint(api, replace(self._outbound, variables=api.variables))
        async with (
            await self._namespace.listen(0) as listener,
            background_task(lambda: serve(listener, endpoint.handle)),
        ):
            yield f"http://127.0.0.1:{listener.socket.getsockname()[1]}"

    @asynccontextmanager
    async def allowing(self, hosts: Iterable[Host]) -> AsyncIterator[None]:
        """Allow more hosts for as long as the block lasts, for an agent whose sign-in cannot be kept outside."""
        before = self.allow_list
        self.allow_list = replace(before, configured=before.configured | set(hosts))
        try:
            await self.update_forwards()
            yield
        finally:
            self.allow_list = before
            with trio.CancelScope(shield=True):
                await self.update_forwards()

    # Ports of this machine

    async def add_service(self, service: OutsideService) -> None:
        """Forward a service's ports for as long as it runs, also those that it opens later."""
        self._services.append(service)
        await self.update_forwards()
        self._nursery.start_soon(self._follow, service)

    async def _follow(self, service: OutsideService) -> None:
        while service in self._services:
            await trio.sleep(SERVICE_POLL_SECONDS)
            try:
                await self.update_forwards()
            except (OSError, StepError) as error:
                logger.warning("a service's port could not be forwarded into the sandbox: %s", error)

    async def update_forwards(self) -> None:
        """Forward the allowed ports of this machine, and those of the services that still run."""
        async with self._updating:
            self._services = [service for service in self._services if service.process.failure is None]
            found: set[Listener] = set()
            for service in self._services:
                found.update(service.published)
                found |= await trio.to_thread.run_sync(listeners_below, service.process.pid)
            await self._forwarder.forward_only(ports_of(found) | self.allow_list.loopback_ports())


@asynccontextmanager
async def open_private_network(
    bwrap: str, variables: Mapping[str, str], allow_list: AllowList, on_refused: Callable[[Refusal], None]
) -> AsyncIterator[PrivateNetwork]:
    """Make a network, or raise `StepError`. `variables` are the daemon's. `on_refused` hears of each host once."""
    _allow_more_open_files()
    async with open_namespace(bwrap, variables) as namespace, background_nursery() as nursery:
        network = PrivateNetwork(namespace, nursery, allow_list, Outbound(variables), on_refused)
        await network.start()
        yield network


def _allow_more_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
