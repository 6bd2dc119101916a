"""The user's own proxy: which addresses go through it, and where it is. The variables are read as curl reads them."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass

import httpx

from sequantd.errors import StepError

PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
DEFAULT_PROXY_PORT = 1080  # curl's, for every scheme but https
THEN_RESTART = "and restart the daemon if it is a variable"


@dataclass(frozen=True)
class Setting:
    """A value, and the variable or the key of git's config that gave it."""

    name: str
    value: str


def proxy_for(
    scheme: str, host: str, port: int | None, environ: Mapping[str, str], preferred: Setting | None = None
) -> Setting | None:
    """Return the proxy for a host, if it has one. `preferred` comes before the variables, but not before NO_PROXY."""
    exceptions = _first(environ, "no_proxy", "NO_PROXY")
    if exceptions and _is_listed(host, port, exceptions.value):
        return None
    return preferred or _first(environ, f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")


def proxy_url(proxy: Setting) -> httpx.URL:
    """Return a proxy's address, with the scheme and the port that git assumes. No error quotes it, for its password."""
    address = proxy.value
    if "://" not in address:
        address = f"http://{address}"
    unusable = StepError(
        "environment",
        f"{proxy.name} is not the address of an HTTP, HTTPS or SOCKS5 proxy.",
        f"Set it to one such as http://proxy.example:3128, {THEN_RESTART}",
    )
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        raise unusable from None
    if url.scheme not in PROXY_SCHEMES or not url.host or (url.port or 0) > 65535:
        raise unusable
    has_port = url.port is not None or re.search(r":\d+/?$", address)  # httpx drops a scheme's usual port
    if has_port or url.scheme == "https":
        return url
    return url.copy_with(port=DEFAULT_PROXY_PORT)


def _first(environ: Mapping[str, str], *names: str) -> Setting | None:
    for name in names:
        if environ.get(name):
            return Setting(name, environ[name].strip())
    return None


def _is_listed(host: str, port: int | None, no_proxy: str) -> bool:
    """Return whether `NO_PROXY` names the host, a domain above it, or a network that holds its address."""
    host = host.rstrip(".")
    for entry in re.split(r"[,\s]+", no_proxy.lower()):
        domain = entry.removeprefix("*.").strip(".")
        if entry == "*" or domain in (host, f"{host}:{port}") or _is_in_network(host, entry):
            return True
        if domain and host.endswith(f".{domain}"):
            return True
    return False


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(re.sub(r"[\[\]]", "", network), strict=False)
    except ValueError:  # one of them is a name
        return False
