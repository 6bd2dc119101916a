"""Find the MCP servers that an agent gets: all of the user's checkout, and those of Claude Desktop that are allowed."""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from sequantd.errors import UserError
from sequantd.settings.files import parse
from sequantd.variables import secrets_in

DESKTOP_FILE = "Claude/claude_desktop_config.json"
OPTION = re.compile(r"([A-Za-z][\w-]*)(?=[= ]([^\s&-][^\s&]*))")  # `--api-key X`, `token=X`
VARIABLE = re.compile(r"\$\{(\w+)\}")
ALWAYS_SET = ("SEQUANT_", "CLAUDE_", "ANTHROPIC_")  # prefixes of variables that the daemon passes on itself
Servers = dict[str, dict[str, Any]]


def mcp_servers(checkout: Path, config_home: Path, allowlist: tuple[str, ...], notes: list[str]) -> Servers:
    """Return the servers by name, and add to `notes` whatever is wrong with their files."""
    servers = {}
    if allowlist:
        desktop = _read(config_home / DESKTOP_FILE, notes)
        for name in allowlist:
            if name in desktop:
                servers[name] = desktop[name]
            else:
                notes.append(f"run.mcpAllowlist names {name}, which Claude Desktop lacks")
    return servers | _read(checkout / ".mcp.json", notes)


def secrets_of(servers: Servers) -> Iterator[str]:
    """Yield the secrets that are written into the servers' settings."""
    for server in servers.values():
        for _, secret in (*_secrets_in_tables(server), *_secrets_in_command_line(server)):
            if "${" not in secret:  # which only names a variable
                yield secret


def unset_variables(servers: Servers, known: Container[str]) -> list[str]:
    """Return a note for each `${NAME}` in the servers' settings that the agent's environment will lack."""
    notes = []
    for name, server in sorted(servers.items()):
        for variable in sorted(set(VARIABLE.findall(str(server)))):
            if variable not in known and not variable.startswith(ALWAYS_SET):
                notes.append(
                    f'the MCP server {name} wants ${{{variable}}}, which the agent will not have; see "passEnv"'
                )
    return notes


def _secrets_in_tables(server: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key in ("env", "headers"):
        table = server.get(key)
        if isinstance(table, dict):
            values = {name: str(value).removeprefix("Bearer ") for name, value in table.items()}
            yield from secrets_in(values, suspect=True)


def _secrets_in_command_line(server: dict[str, Any]) -> Iterator[tuple[str, str]]:
    words = [server.get("url", "")]
    if isinstance(server.get("args"), list):
        words += server["args"]
    line = " ".join(map(str, words))
    # Options are renamed to look like variables, whose names show whether they are secret.
    values = {name.replace("-", "_").replace("apikey", "api_key"): value for name, value in OPTION.findall(line)}
    values["line"] = f" {line}"  # for a secret that only its form gives away, such as a password in a URL
    yield from secrets_in(values)


def _read(path: Path, notes: list[str]) -> Servers:
    if not path.exists():
        return {}
    try:
        servers = parse(path).get("mcpServers", {})
    except UserError as error:
        notes.append(f"{error.message}; its MCP servers are left out")
        return {}
    if isinstance(servers, dict) and all(isinstance(server, dict) for server in servers.values()):
        return servers
    notes.append(f"{path}: mcpServers is not an object of objects; its MCP servers are left out")
    return {}
