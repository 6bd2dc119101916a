"""The MCP servers that an agent gets: those of the user's checkout, and of Claude Desktop only those named."""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from sequantd.errors import UserError
from sequantd.settings.files import parse
from sequantd.variables import secrets_in

DESKTOP_FILE = "Claude/claude_desktop_config.json"
OPTION = re.compile(r"([A-Za-z][\w-]*)(?=[= ]([^\s&-][^\s&]*))")  # `--api-key X`, `token=X`
GIVEN_ANYWAY = ("SEQUANT_", "CLAUDE_", "ANTHROPIC_")
Servers = dict[str, dict[str, Any]]


def mcp_servers(checkout: Path, config_home: Path, allowlist: tuple[str, ...], notes: list[str]) -> Servers:
    desktop = _read(config_home / DESKTOP_FILE, notes) if allowlist else {}
    notes += [f"run.mcpAllowlist names {name}, which Claude Desktop lacks" for name in allowlist if name not in desktop]
    return {name: desktop[name] for name in allowlist if name in desktop} | _read(checkout / ".mcp.json", notes)


def secrets_of(servers: Servers) -> Iterator[str]:
    for server in servers.values():
        for table in (table for table in (server.get("env"), server.get("headers")) if isinstance(table, dict)):
            values = {name: str(value).removeprefix("Bearer ") for name, value in table.items()}
            yield from (secret for _, secret in secrets_in(values, suspect=True) if "${" not in secret)
        line = " ".join(
            map(str, [server.get("url", ""), *(args if isinstance(args := server.get("args"), list) else ())])
        )
        named = {name.replace("-", "_").replace("apikey", "api_key"): value for name, value in OPTION.findall(line)}
        yield from (secret for _, secret in secrets_in(named | {"line": f" {line}"}) if "${" not in secret)


def unset_variables(servers: Servers, known: Container[str]) -> list[str]:
    """Claude Code fills these in from the agent's environment, which is not the user's shell's."""
    wanted = {(name, each) for name, server in servers.items() for each in re.findall(r"\$\{(\w+)\}", str(server))}
    unset = sorted((name, each) for name, each in wanted if each not in known and not each.startswith(GIVEN_ANYWAY))
    return [
        f'the MCP server {name} wants ${{{each}}}, which the agent will not have; see "passEnv"' for name, each in unset
    ]


def _read(path: Path, notes: list[str]) -> Servers:
    try:
        servers = parse(path).get("mcpServers", {}) if path.exists() else {}
    except UserError as refusal:
        notes.append(f"{refusal.message}; its MCP servers are left out")
        return {}
    if isinstance(servers, dict) and all(isinstance(server, dict) for server in servers.values()):
        return servers
    notes.append(f"{path}: mcpServers is not an object of objects; its MCP servers are left out")
    return {}
