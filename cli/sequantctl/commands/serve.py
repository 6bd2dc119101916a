"""`sequantctl serve`: run the MCP server."""

import signal
from typing import Annotated, Literal

from typer import Option

from sequantctl import arguments


def serve(
    transport: Annotated[Literal["stdio"], Option(hidden=True, case_sensitive=False)] = "stdio",
    directory: arguments.Directory = None,
) -> None:
    """Run an MCP server for other agents.

    It speaks over stdin and stdout, and lets another agent run, watch and steer issues.
    """
    from sequantctl.mcp_server.tools import server

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the thread that reads stdin would outlast an exception
    server.run(transport)
