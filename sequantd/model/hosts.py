"""Hosts on the network, and the allow-list's rules for which of them a sandbox may reach."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from urllib.parse import urlsplit

from sequantd.model.value import Value

Address = IPv4Address | IPv6Address
AddressRange = IPv4Network | IPv6Network

SCHEME_PORTS = {"http": 80, "https": 443}
WEB_PORTS = tuple(SCHEME_PORTS.values())  # what an entry without a port allows
LOCALHOST = "localhost"
LOCALHOST_ADDRESSES = (IPv4Address("127.0.0.1"), IPv6Address("::1"))
MAX_NAME_LENGTH = 253
NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
NUMBER = re.compile(r"\d+|0x[0-9a-f]*")  # as the last part of a name, a resolver reads it as an address: 127.1
WITH_PORT = re.compile(r"(?P<host>\[[^\]]*\]|[^:]*)(:(?P<port>[0-9]{1,5}))?")
# IPv6 addresses whose last 32 bits are an IPv4 address: mapped, compatible, and NAT64's.
HOLDS_IPV4 = (IPv6Network("::ffff:0:0/96"), IPv6Network("::/96"), IPv6Network("64:ff9b::/96"))


class Host(Value, order=True):
    """A name in lower case, or an IP address, with a port."""

    name: str
    port: int

    def __str__(self) -> str:
        if ":" in self.name:
            return f"[{self.name}]:{self.port}"
        return f"{self.name}:{self.port}"

    @property
    def entry(self) -> str:
        """The entry of `sandbox.allowHosts` that allows it."""
        if self.port in WEB_PORTS:
            return self.name
        return str(self)

    @property
    def address(self) -> Address | None:
        """The IP address, unless this is a name."""
        try:
            return ipaddress.ip_address(self.name)
        except ValueError:
            return None

    @property
    def loopback_addresses(self) -> tuple[Address, ...]:
        """Its addresses if it is `localhost` or a loopback address, and otherwise none."""
        if self.name == LOCALHOST:
            return LOCALHOST_ADDRESSES
        if self.address and self.address.is_loopback:
            return (self.address,)
        return ()


class Refusal(Value):
    """A host that was not allowed. With an `address`, its name was allowed, but led to that private address."""

    host: Host
    address: str | None = None

    def __str__(self) -> str:
        if self.address:
            return f"{self.host.entry} (its address, {self.address}, is not public)"
        return self.host.entry

    @property
    def entry(self) -> str:
        """The entry of `sandbox.allowHosts` that would allow it."""
        if self.address:
            return Host(self.address, self.host.port).entry
        return self.host.entry


def parse_host(text: str, default_port: int | None = None) -> Host:
    """Parse `name:port`, where an IPv6 address is in brackets. Raises `ValueError`."""
    name, port = _split_port(text)
    port = port or default_port
    if port is None:
        raise ValueError("it has no port")
    return Host(_normal_name(name), port)


def host_of(url: str) -> Host:
    """Return the host of an HTTP or HTTPS URL. Raises `ValueError`."""
    parts = urlsplit(url)
    if parts.scheme not in SCHEME_PORTS:
        raise ValueError("it is not an HTTP or HTTPS URL")
    return parse_host(parts.netloc.rpartition("@")[2], SCHEME_PORTS[parts.scheme])


def is_public(address: Address) -> bool:
    """Return whether an address is one of the internet's, and not loopback, private, link-local or reserved."""
    address = _as_ipv4(address)
    if isinstance(address, IPv6Address) and address.is_site_local:
        return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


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
        target, port = _split_port(entry)
        ports: tuple[int, ...] = WEB_PORTS
        if port:
            ports = (port,)
        if target.startswith("*."):
            return cls("*." + _normal_name(target.removeprefix("*.")), ports)
        try:
            return cls(ipaddress.ip_network(target, strict=False), ports)
        except ValueError:
            return cls(_normal_name(target), ports)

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

    @classmethod
    def of(cls, entries: Iterable[str], configured: Iterable[Host] = ()) -> "AllowList":
        return cls(tuple(map(Rule.parse, entries)), frozenset(configured))

    def lists_name(self, host: Host) -> bool:
        return host in self.configured or any(rule.names(host) for rule in self.rules)

    def allows_name(self, host: Host) -> bool:
        """Return whether the host may be looked up. Even a look-up sends its name out."""
        return self.any_public_host or self.lists_name(host)

    def allows_address(self, host: Host, address: Address) -> bool:
        """Return whether an allowed name may be reached at this address."""
        if is_public(address) or any(rule.lists(address, host.port) for rule in self.rules):
            return True
        return host in self.configured and not _as_ipv4(address).is_link_local  # where a cloud's metadata service is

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
            if host.loopback_addresses:
                ports[host.port] = ports.get(host.port, ()) + host.loopback_addresses
        return ports


def _split_port(text: str) -> tuple[str, int | None]:
    """Split a port off, if there is one, and remove the brackets around an IPv6 address."""
    found = WITH_PORT.fullmatch(text)
    if found is None and text.count(":") > 1:
        return text, None  # an IPv6 address without brackets
    if found is None or (found["port"] and not 0 < int(found["port"]) <= 65535):
        raise ValueError("its port is not a number from 1 to 65535")
    name = found["host"].removeprefix("[").removesuffix("]")
    if found["port"]:
        return name, int(found["port"])
    return name, None


def _normal_name(name: str) -> str:
    """Return the one spelling of a name or an address. Raises `ValueError` if it is neither."""
    if not name.isascii():
        raise ValueError("it is not ASCII, so write an international name in its xn-- form")
    name = name.lower()
    if ":" in name and "%" not in name:
        try:
            return str(IPv6Address(name))
        except ValueError:
            raise ValueError("it is not an IPv6 address") from None
    name = name.removesuffix(".")
    if len(name) > MAX_NAME_LENGTH or not NAME.fullmatch(name):
        raise ValueError("it is not a host's name")
    if NUMBER.fullmatch(name.rpartition(".")[2]):
        try:
            return str(IPv4Address(name))
        except ValueError:
            raise ValueError("it is not an IPv4 address of four decimal numbers") from None
    return name


def _as_ipv4(address: Address) -> Address:
    """Return the IPv4 address that an IPv6 address leads to, if there is one, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if any(address in prefix for prefix in HOLDS_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address
