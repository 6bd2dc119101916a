import contextlib
import os
import secrets
import socket
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import say, show
from sequantd import protocol as p
from sequantd.errors import UserError

PORT = arguments.whole_number("--port", "a port up to 65535", least=0, most=65535)


def dashboard(
    port: Annotated[int, Option(metavar="N", parser=PORT, help="Listen on this port. Default: any free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", hidden=True)] = False,
    directory: arguments.Directory = None,
) -> None:
    """Serve a live page on 127.0.0.1, until Ctrl-C. Whoever has the address that it prints can steer your issues."""
    Client().ask(p.PingRequest(protocol=p.PROTOCOL), p.DaemonReply)
    from sequantctl.dashboard.server import serve

    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}", "Give another --port."
        ) from error
    port, token = listening.getsockname()[1], secrets.token_urlsafe(24)
    show(f"http://127.0.0.1:{port}/?token={token}")
    tunnel = f"From your own machine, first: ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}"
    say(f"{tunnel if os.environ.get('SSH_CONNECTION') else 'Open that in a browser.'}\nCtrl-C stops the page only.")
    with listening, contextlib.suppress(KeyboardInterrupt):
        serve(listening, token)
