import signal
from typing import Annotated

from typer import Option

from sequantctl import arguments


def serve(
    transport: Annotated[str, Option(hidden=True)] = "stdio",
    directory: arguments.Directory = None,
) -> None:
    """Be an MCP server on stdin and stdout. Another agent can then run, watch and steer issues."""
    from sequantctl.mcp_server.tools import server

    arguments.one_of("--transport", transport, ("stdio",))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the thread that reads stdin would outlast an exception
    server.run("stdio")
