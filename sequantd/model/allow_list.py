"""The rules for which hosts a sandbox with the network allow-list may reach."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass

from sequantd.model.hosts import (
    LOCALHOST,
    LOCALHOST_ADDRESSES,
    WEB_PORTS,
    Address,
    Host,
    as_ipv4,
    is_public,
    normal_name,
    split_port,
)

AddressRange = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class Rule:
    """One entry of `sandbox.allowHosts`."""

    target: str | AddressRange  # a name, which may start with `*.`, or addresses
    ports: tuple[int, ...]

    @classmethod
    def parse(cls, entry: str) -> "Rule":
        """Parse an entry. Raises `ValueError`, whose text says what is wrong with it."""
        entry = entry.strip()
        if "://" in entry:
            raise ValueError("it is a URL, so write only its host")
        target, port = split_port(entry)
        ports: tuple[int, ...] = WEB_PORTS
        if port:
            ports = (port,)
        if target.startswith("*."):
            return cls("*." + normal_name(target.removeprefix("*.")), ports)
        try:
            return cls(ipaddress.ip_network(target, strict=False), ports)
        except ValueError:
            return cls(normal_name(target), ports)

    def names(self, host: Host) -> bool:
        """Return whether this matches the host as it was asked for."""
        if host.port not in self.ports:
            return False
        if host.address:
            return self.lists(host.address, host.port)
        if not isinstance(self.target, str):
            return host.name == LOCALHOST and any(self.lists(each, host.port) for each in LOCALHOST_ADDRESSES)
        if self.target.startswith("*."):
            return host.name.endswith(self.target.removeprefix("*"))
        return host.name == self.target

    def lists(self, address: Address, port: int) -> bool:
        """Return whether this lists the address itself."""
        if port not in self.ports:
            return False
        if isinstance(self.target, str):
            return self.target == LOCALHOST and address in LOCALHOST_ADDRESSES
        return address in self.target


@dataclass(frozen=True)
class AllowList:
    """What a sandbox may reach.

    A host must be allowed twice: by its name, and then by the address that the name resolves to. Otherwise whoever
    controls a name under an allowed pattern could point it at this machine, or at its network.
    """

    rules: tuple[Rule, ...] = ()
    # The hosts that the user's own tools are configured for. A company's mirror is often at a private address.
    configured: frozenset[Host] = frozenset()
    any_public_host: bool = False
    refused: tuple[Rule, ...] = ()  # whatever the rest says

    @classmethod
    def of(cls, entries: Iterable[str], configured: Iterable[Host] = (), refused: Iterable[str] = ()) -> "AllowList":
        return cls(tuple(map(Rule.parse, entries)), frozenset(configured), refused=tuple(map(Rule.parse, refused)))

    def refuses(self, host: Host) -> bool:
        return any(rule.names(host) for rule in self.refused)

    def lists_name(self, host: Host) -> bool:
        return host in self.configured or any(rule.names(host) for rule in self.rules)

    def allows_name(self, host: Host) -> bool:
        """Return whether the host may be looked up. Even a look-up sends its name out."""
        if self.refuses(host):
            return False
        return self.any_public_host or self.lists_name(host)

    def allows_address(self, host: Host, address: Address) -> bool:
        """Return whether an allowed name may be reached at this address."""
        if is_public(address) or any(rule.lists(address, host.port) for rule in self.rules):
            return True
        return host in self.configured and not as_ipv4(address).is_link_local  # where a cloud's metadata service is

    def loopback_ports(self) -> dict[int, tuple[Address, ...]]:
        """Return the allowed ports of this machine, each with its addresses. No client uses a proxy for those."""
        hosts = list(self.configured)
        for rule in self.rules:
            name = rule.target
            if not isinstance(name, str):
                name = str(next(iter(name.hosts())))
            hosts += [Host(name, port) for port in rule.ports]
        ports: dict[int, tuple[Address, ...]] = {}
        for host in hosts:
            if host.loopback_addresses and not self.refuses(host):
                ports[host.port] = ports.get(host.port, ()) + host.loopback_addresses
        return ports
