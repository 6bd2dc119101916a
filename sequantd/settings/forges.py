"""Turning the setting `forges` into servers."""

import re
from collections.abc import Mapping

from sequantd.errors import UserError
from sequantd.model.servers import Server
from sequantd.settings.schema import ForgeSettings
from sequantd.text import one_line

HOST = r"(?P<hostname>\w[\w.-]*)(?::(?P<port>[1-9]\d{0,4}))?"
URL = re.compile(rf"(?P<scheme>https?)://{HOST}(?P<path>(?:/\w[\w.~-]*)*)/?", re.I | re.ASCII)
API_PATH = re.compile(r"/api/v\d$")
DEFAULT_PORTS = {"http": 80, "https": 443}
MAX_PORT = 65_535


def servers_in(entries: Mapping[str, ForgeSettings], source: str) -> list[Server]:
    """Return the server of each entry. `source` says where they are, for errors."""
    servers = []
    for host, entry in entries.items():
        if not re.fullmatch(HOST, host, re.ASCII):
            remedy = "It must be a host as your remotes have it, such as git.example.com or git.example.com:3000."
            raise UserError(f"{source}: forges cannot have the key {one_line(host, 60)!r}", remedy)
        url = _normalised(entry.url or f"https://{host}")
        if url is None:  # it is not shown, since it may hold a password
            remedy = "It must be that of the server's web pages, such as https://git.example.com, with no password."
            raise UserError(f'{source}: the url of forges."{host}" is not valid', remedy)
        servers.append(Server(host.lower(), entry.kind, url, entry.token_env))
    return servers


def _normalised(url: str) -> str | None:
    """Return one spelling for a server's address. People paste that of its API too."""
    match = URL.fullmatch(url.strip())
    if match is None:
        return None
    scheme = match["scheme"].lower()
    host = match["hostname"].lower()
    port = int(match["port"] or DEFAULT_PORTS[scheme])
    if port > MAX_PORT:
        return None
    if port != DEFAULT_PORTS[scheme]:
        host += f":{port}"
    return f"{scheme}://{host}{API_PATH.sub('', match['path'])}"
