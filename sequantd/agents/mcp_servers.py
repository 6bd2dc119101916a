"""Reads the MCP servers of `.mcp.json`, which is in Claude Code's format, for an agent that has another."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from sequantd.errors import StepError

VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")


@dataclass(frozen=True)
class McpServer:
    """A server that is started with `command`, or else reached at `url`."""

    type: Literal["stdio", "http", "sse"] | None = None
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)


def read_servers(servers: Mapping[str, Mapping[str, Any]], variables: Mapping[str, str]) -> dict[str, McpServer]:
    """Return the servers by name, with each `${NAME}` and `${NAME:-default}` filled in. Raises `StepError`."""
    found = {}
    for name, settings in servers.items():
        try:
            found[name] = msgspec.convert(_expanded(settings, variables), McpServer)
        except msgspec.ValidationError as error:
            raise StepError("environment", f"The MCP server {name} is not valid: {error}.", "Correct it") from error
        if not (found[name].command or found[name].url):
            raise StepError("environment", f"The MCP server {name} has no command and no url.", "Correct it")
    return found


def _expanded(value: object, variables: Mapping[str, str]) -> object:
    def replacement(match: re.Match[str]) -> str:
        if match["default"] is None:
            return variables.get(match["name"], match[0])
        return variables.get(match["name"]) or match["default"]

    if isinstance(value, str):
        return VARIABLE.sub(replacement, value)
    if isinstance(value, list):
        return [_expanded(item, variables) for item in value]
    if isinstance(value, Mapping):
        return {key: _expanded(item, variables) for key, item in value.items()}
    return value
