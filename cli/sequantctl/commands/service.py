"""`sequantctl service`: install, start and stop the daemon."""

import contextlib
import os
from typing import Annotated

import typer

from sequantctl import lifecycle, systemd
from sequantctl.connection import Client
from sequantctl.examples import epilog
from sequantctl.render.console import print_stderr, short_path
from sequantd.errors import UserError
from sequantd.home import Home
from sequantd.variables import CREDENTIALS

app = typer.Typer(help="Run the daemon, through systemd where its unit is installed.", no_args_is_help=True)


@app.command(epilog=epilog("service install"))
def install() -> None:
    """Write, enable and start the systemd user unit. It gets this shell's PATH."""
    client = Client()
    unit = systemd.unit_path()
    if unit.exists() and not systemd.manages(client.paths):
        message = f"{short_path(unit)} exists, and is not this daemon's"
        raise UserError(message, "Remove it, or set SEQUANTD_HOME as it was when that was installed.")
    systemd.systemctl("daemon-reload")  # so that nothing is written where no systemd runs
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text(systemd.render(client.paths, os.environ))
    systemd.systemctl("daemon-reload")
    systemd.systemctl("enable", systemd.UNIT)
    lifecycle.stop(client)
    systemd.systemctl("start", systemd.UNIT)
    print_stderr(f"Installed, enabled and started {short_path(unit)}.")
    print_stderr(_about_credentials(client.paths))
    print_stderr("To keep it running while you are logged out: loginctl enable-linger")


@app.command(epilog=epilog("service uninstall"))
def uninstall() -> None:
    """Stop the daemon and remove its unit. The log and the worktrees stay."""
    if not systemd.manages(Client().paths):
        print_stderr("No unit is installed for this daemon.")
        return
    systemd.systemctl("disable", "--now", systemd.UNIT)
    systemd.unit_path().unlink()
    systemd.systemctl("daemon-reload")
    print_stderr(f"Removed {short_path(systemd.unit_path())}.")


@app.command(epilog=epilog("service start"))
def start() -> None:
    """Start the daemon."""
    if not lifecycle.ensure_running(Client()):
        print_stderr("The daemon is already running.")


@app.command(epilog=epilog("service stop"))
def stop() -> None:
    """Stop the daemon. Its agents are interrupted, and go on after the next start."""
    if lifecycle.stop(Client()):
        print_stderr("Stopped the daemon.")
    else:
        print_stderr("No daemon was running.")


@app.command(epilog=epilog("service restart"))
def restart(
    drain: Annotated[bool, typer.Option("--drain", help="First let the phases and checks under way finish.")] = False,
) -> None:
    """Stop the daemon and start it again."""
    client = Client()
    with contextlib.ExitStack() as stack:
        if drain and client.ping():
            print_stderr("Waiting for the steps under way to finish. Ctrl-C lets the daemon go on instead.")
            stack.enter_context(client.drained())
        lifecycle.stop(client)
    lifecycle.ensure_running(client)


def _about_credentials(paths: Home) -> str:
    loaded = [file.name for file in systemd.credentials(paths)]
    not_passed_on = [name for name in CREDENTIALS if os.environ.get(name) and name not in loaded]
    lines = [
        "The service uses your stored logins (`gh auth login`, `claude`), and sees no token from this shell.",
        f"To give it one, save it with mode 600 in {short_path(systemd.credentials_directory(paths))}/,",
        "in a file named like the variable (GH_TOKEN, ANTHROPIC_API_KEY), and install again.",
    ]
    if loaded:
        lines.append(f"Loaded as systemd credentials: {', '.join(loaded)}.")
    if not_passed_on:
        lines.append(f"Set in this shell, but not passed on: {', '.join(not_passed_on)}.")
    return "\n".join(lines)
