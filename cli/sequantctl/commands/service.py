"""`sequantctl service`: install, start and stop the daemon."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

import typer

from sequantctl import install_report, lifecycle, systemctl, systemd
from sequantctl.connection import Client
from sequantctl.examples import epilog
from sequantctl.help_format import Command
from sequantctl.render.console import print_stderr, short_path
from sequantd.errors import UserError

app = typer.Typer(
    help="Start, stop or install the daemon.\n\nTo see whether it is running and healthy, use `sequantctl doctor`.",
    no_args_is_help=True,
)


@app.command(cls=Command, epilog=epilog("service install"))
def install() -> None:
    """Install and start the systemd user service.

    The service gets this shell's PATH and variables, but no secrets. Run it again after those change.
    """
    client = Client()
    unit = systemd.unit_path()
    if unit.exists() and not systemd.is_for(client.paths, unit):
        message = f"{short_path(unit)} exists, and is not this daemon's"
        raise UserError(message, "Remove it, or set SEQUANTD_HOME as it was when that was installed.")
    systemctl.run("daemon-reload")  # so that nothing is written where no systemd runs
    earlier_units = systemd.written_units(client.paths)
    report = install_report.lines(client.paths, os.environ, earlier_units)  # bad settings end it here

    _write(unit, systemd.render(client.paths, os.environ))
    for earlier in earlier_units:
        if earlier != unit:
            _remove(earlier)
    systemctl.run("daemon-reload")
    systemctl.run("enable", "--force", systemctl.UNIT)  # the link may lead to an earlier unit
    print_stderr("\n".join(report))  # before the start, which may fail for what it reports

    lifecycle.stop(client)
    systemctl.start()
    client.ping()  # which lends the daemon this shell's ssh agent
    print_stderr(f"Installed, enabled and started {short_path(unit)}.")
    print_stderr("To keep it running while you are logged out: loginctl enable-linger")
    print_stderr("To see whether it can sign in to the forge and the agent, run `sequantctl doctor` in a clone.")


@app.command(cls=Command, epilog=epilog("service uninstall"))
def uninstall() -> None:
    """Stop the daemon, and remove the service.

    The event log and the worktrees stay.
    """
    paths = Client().paths
    units = systemd.written_units(paths)
    if not units:
        print_stderr("No unit is installed for this daemon.")
        return
    if systemd.manages(paths):
        systemctl.run("stop", systemctl.UNIT)
        with contextlib.suppress(UserError):  # the manager may have forgotten the unit already
            systemctl.run("reset-failed", systemctl.UNIT)  # or one that has failed stays in its list
        systemctl.run("disable", systemctl.UNIT)
    for unit in units:
        _remove(unit)
    systemctl.run("daemon-reload")


@app.command(cls=Command, epilog=epilog("service start"))
def start() -> None:
    """Start the daemon."""
    if not lifecycle.ensure_running(Client()):
        print_stderr("The daemon is already running.")


@app.command(cls=Command, epilog=epilog("service stop"))
def stop() -> None:
    """Stop the daemon.

    Running agents are interrupted, and continue after the next start.
    """
    if lifecycle.stop(Client()):
        print_stderr("Stopped the daemon.")
    else:
        print_stderr("No daemon was running.")


@app.command(cls=Command, epilog=epilog("service restart"))
def restart(
    drain: Annotated[bool, typer.Option("--drain", help="Let running phases and checks finish first.")] = False,
) -> None:
    """Restart the daemon."""
    client = Client()
    with contextlib.ExitStack() as stack:
        if drain and client.ping():
            print_stderr("Waiting for running steps to finish. Ctrl-C cancels the restart.")
            stack.enter_context(client.drained())
        lifecycle.stop(client)
    lifecycle.ensure_running(client)


def _write(unit: Path, text: str) -> None:
    """Replace the unit in one step. Half of one would no longer be recognised as ours."""
    draft = unit.with_name(f".{unit.name}.new")
    try:
        unit.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8")
        draft.replace(unit)
    except OSError as error:
        message = f"cannot write {short_path(unit)}: {error.strerror}"
        raise UserError(message, "Check its directory's owner, and the free space on its disk.", "failed") from error


def _remove(unit: Path) -> None:
    try:
        unit.unlink(missing_ok=True)  # `disable` has removed it, if it was a link
    except OSError as error:
        message = f"cannot remove {short_path(unit)}: {error.strerror}"
        raise UserError(message, "Check its directory's owner.", "failed") from error
    print_stderr(f"Removed {short_path(unit)}.")
