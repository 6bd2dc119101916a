"""Keeps a service that runs outside the sandbox reachable from an issue's private network.

The settings do not list a service's ports, so they are found out. A port is the service's if one of its own processes
listens on it. Docker listens for a container instead. So a port also counts if it opened while the service started,
and its number is in the service's commands or in `env`. Either of those alone could expose some other program.
"""

import re
from dataclasses import dataclass

import trio

from sequantd.engine.workplace import Workplace
from sequantd.model.options import Service
from sequantd.network.listening_ports import Listener, listeners, listeners_below
from sequantd.network.private_network import OutsideService, PrivateNetwork
from sequantd.process.environment import Environment
from sequantd.process.runner import Background

SHELL_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


@dataclass(frozen=True)
class ServicePorts:
    """What was known before a service started."""

    network: PrivateNetwork
    named: set[int]  # the numbers in its settings
    earlier: set[Listener]

    @classmethod
    async def before_start(cls, workplace: Workplace, service: Service, env: Environment) -> "ServicePorts | None":
        """Return None if nothing has to be forwarded: the network is open, or the service runs in it."""
        network = workplace.isolation.network
        if network is None or env.sandbox:
            return None
        commands = f"{service.up} {service.ready or ''}"
        texts = [SHELL_VARIABLE.sub(lambda variable: env.variables.get(variable[1], ""), commands)]
        texts += [env.variables[name] for name in workplace.options.env if name in env.variables]
        named = {int(number) for number in re.findall(r"\b[0-9]{1,5}\b", " ".join(texts))}
        return cls(network, named, await trio.to_thread.run_sync(listeners))

    async def forward(self, process: Background) -> list[str]:
        """Forward the ready service's ports. If it seems to have none, return a note on each candidate."""
        new = await trio.to_thread.run_sync(listeners) - self.earlier
        own = await trio.to_thread.run_sync(listeners_below, process.pid)
        published = {listener for listener in new - own if listener.port in self.named}
        await self.network.add_service(OutsideService(process, published))

        if own or published:
            return []
        unclaimed = sorted({listener.port for listener in new} - self.network.allow_list.loopback_ports().keys())
        return [
            f'port {port} opened while the service started. If it is the service\'s, add "localhost:{port}" to'
            " sandbox.allowHosts"
            for port in unclaimed
        ]
