"""`sequantctl dashboard`: serve a live web page."""

import contextlib
import os
import secrets
import socket
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import print_stderr, print_stdout
from sequantd import protocol as p
from sequantd.errors import UserError


def dashboard(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="Listen on this port. Default: any free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", hidden=True)] = False,
    directory: arguments.Directory = None,
) -> None:
    """Review and steer issues in a browser.

    Serves a page on 127.0.0.1 until Ctrl-C. Anyone who has the printed address can steer your issues.
    """
    Client().ask(p.PingRequest(protocol=p.PROTOCOL), p.DaemonReply)  # fail now if no daemon is running
    from sequantctl.dashboard.server import serve

    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}", "Choose another with --port."
        ) from error
    port = listening.getsockname()[1]
    token = secrets.token_urlsafe(24)
    print_stdout(f"http://127.0.0.1:{port}/?token={token}")
    if os.environ.get("SSH_CONNECTION"):
        print_stderr(f"From your own machine, first: ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}")
    else:
        print_stderr("Open that in a browser.")
    print_stderr("Ctrl-C stops the page only.")
    with listening, contextlib.suppress(KeyboardInterrupt):
        serve(listening, token)
