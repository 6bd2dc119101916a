"""Finds the ports on this machine's loopback that programs listen on. These functions read /proc, and may block."""

import ipaddress
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sequantd.model.hosts import LOCALHOST_ADDRESSES, Address

LISTEN = "0A"  # the state's number in /proc/net/tcp

Ports = dict[int, tuple[Address, ...]]  # each with the loopback addresses at which it answers


class Listener(NamedTuple):
    """A listening socket."""

    inode: int
    port: int
    addresses: tuple[Address, ...]


def listeners() -> set[Listener]:
    """Return every TCP socket that can be reached on loopback."""
    found = set()
    for table in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")):
        if not table.exists():  # IPv6 may be off
            continue
        for line in table.read_text().splitlines()[1:]:
            fields = line.split()
            address_text, _, port_text = fields[1].partition(":")
            addresses = _loopback_addresses(address_text)
            if fields[3] == LISTEN and addresses:
                found.add(Listener(inode=int(fields[9]), port=int(port_text, 16), addresses=addresses))
    return found


def listeners_below(pid: int) -> set[Listener]:
    """Return those that belong to a process or its descendants."""
    open_files = set()
    for process in _tree(pid):
        with suppress(OSError):  # it has ended, or became another user
            for descriptor in Path(f"/proc/{process}/fd").iterdir():
                with suppress(OSError):
                    open_files.add(str(descriptor.readlink()))
    return {listener for listener in listeners() if f"socket:[{listener.inode}]" in open_files}


def ports_of(found: Iterable[Listener]) -> Ports:
    ports: Ports = {}
    for listener in found:
        ports[listener.port] = ports.get(listener.port, ()) + listener.addresses
    return ports


def _tree(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):  # it has ended
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                yield from _tree(int(child))


def _loopback_addresses(text: str) -> tuple[Address, ...]:
    """Decode an address of /proc/net/tcp, which is 32-bit words in the machine's byte order."""
    words = [int(text[start : start + 8], 16) for start in range(0, len(text), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    if isinstance(address, ipaddress.IPv6Address):
        address = address.ipv4_mapped or address  # as Java has it
    if address.is_loopback:
        return (address,)
    if address.is_unspecified and address.version == 4:
        return LOCALHOST_ADDRESSES[:1]
    if address.is_unspecified:
        return LOCALHOST_ADDRESSES
    return ()
