"""Starts `codex app-server`, and says hello to it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from sequantd import __version__
from sequantd.agents import json_rpc
from sequantd.process.environment import Environment

HELLO = {
    "clientInfo": {"name": "sequantd", "version": __version__},
    "capabilities": {"experimentalApi": True},  # for handing it a ChatGPT login's token
}


@asynccontextmanager
async def app_server(
    command: Sequence[str],
    cwd: Path,
    environment: Environment,
    handler: json_rpc.Handler,
    *,
    pinned: Mapping[str, str | None],
) -> AsyncIterator[json_rpc.Connection]:
    """Yield the connection to a server that is ready for requests."""
    async with json_rpc.connected(command, cwd, environment, handler, pinned=pinned) as connection:
        await connection.request("initialize", HELLO)
        connection.notify("initialized", {})
        yield connection
