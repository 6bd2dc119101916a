"""Hosts on the network: how they are written, and which addresses are public."""

import ipaddress
import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, IPv6Network
from urllib.parse import urlsplit

from sequantd.model.value import Value

Address = IPv4Address | IPv6Address

SCHEME_PORTS = {"http": 80, "https": 443}
WEB_PORTS = tuple(SCHEME_PORTS.values())  # what an entry without a port allows
LOCALHOST = "localhost"
LOCALHOST_ADDRESSES = (IPv4Address("127.0.0.1"), IPv6Address("::1"))
MAX_HOSTS = 100  # that are remembered as refused, and as many as allowed. An agent can make up any number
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


def how_to_allow(entries: Iterable[str]) -> str:
    """Return the sentence that tells a user to add these entries to the allow-list."""
    quoted = ", ".join(f'"{entry}"' for entry in dict.fromkeys(entries))
    return f'If that is needed, add {quoted} to sandbox.allowHosts, under "repos" in your own settings.'


def parse_host(text: str, default_port: int | None = None) -> Host:
    """Parse `name:port`, where an IPv6 address is in brackets. Raises `ValueError`."""
    name, port = split_port(text)
    port = port or default_port
    if port is None:
        raise ValueError("it has no port")
    return Host(normal_name(name), port)


def host_of(url: str) -> Host:
    """Return the host of an HTTP or HTTPS URL. Raises `ValueError`."""
    parts = urlsplit(url)
    if parts.scheme not in SCHEME_PORTS:
        raise ValueError("it is not an HTTP or HTTPS URL")
    return parse_host(parts.netloc.rpartition("@")[2], SCHEME_PORTS[parts.scheme])


def is_public(address: Address) -> bool:
    """Return whether an address is one of the internet's, and not loopback, private, link-local or reserved."""
    address = as_ipv4(address)
    if isinstance(address, IPv6Address) and address.is_site_local:
        return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def split_port(text: str) -> tuple[str, int | None]:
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


def normal_name(name: str) -> str:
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


def as_ipv4(address: Address) -> Address:
    """Return the IPv4 address that an IPv6 address leads to, if there is one, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if any(address in prefix for prefix in HOLDS_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address
