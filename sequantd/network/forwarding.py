"""Makes some of this machine's loopback ports answer inside a namespace, under the same numbers."""

import errno
import math
from contextlib import suppress
from functools import partial

import trio

from sequantd.network.listening_ports import Ports
from sequantd.network.namespace import Namespace
from sequantd.network.outbound import Outbound, UnreachableError
from sequantd.network.streams import MAX_CONNECTIONS, serve, splice


class Forwarder:
    """The ports that are forwarded for one namespace. Its connections run in `nursery`."""

    def __init__(self, namespace: Namespace, outbound: Outbound, nursery: trio.Nursery) -> None:
        self._namespace = namespace
        self._outbound = outbound
        self._nursery = nursery
        self._ports: Ports = {}  # those that have been dealt with, also if they could not be opened
        self._open: dict[int, tuple[trio.SocketListener, trio.CancelScope]] = {}
        self._places = trio.Semaphore(MAX_CONNECTIONS)

    async def forward_only(self, ports: Ports) -> None:
        """Forward these ports, and no others. One that a program inside already listens on stays that program's."""
        for port in self._open.keys() - ports.keys():
            listener, scope = self._open.pop(port)
            scope.cancel()
            listener.socket.close()  # at once, since the port may be wanted again before its task has ended
        self._ports = {port: addresses for port, addresses in ports.items() if port in self._ports}
        for port in sorted(ports.keys() - self._ports.keys()):
            await self._start(port)
            self._ports[port] = ports[port]

    async def _start(self, port: int) -> None:
        try:
            listener = await self._namespace.listen(port)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return
            raise
        scope = trio.CancelScope()
        self._open[port] = (listener, scope)
        self._nursery.start_soon(self._serve, listener, port, scope)

    async def _serve(self, listener: trio.SocketListener, port: int, scope: trio.CancelScope) -> None:
        with scope:
            await serve(listener, partial(self._handle, port), self._places)

    async def _handle(self, port: int, client: trio.SocketStream) -> None:
        with suppress(UnreachableError):
            async with await self._outbound.open_directly(self._ports.get(port, ()), port) as server:
                await splice(client, server, idle_seconds=math.inf)  # a database's connections are idle for hours
