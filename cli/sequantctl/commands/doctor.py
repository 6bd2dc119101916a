"""`sequantctl doctor`: check that everything a run needs is there."""

import os
import re
import shutil
import subprocess
import sys
import time

import msgspec
import typer

from sequantctl import arguments, systemd
from sequantctl.app import EXIT_CODES
from sequantctl.connection import Client, NoDaemon
from sequantctl.render.console import draw, print_json, styled
from sequantctl.render.layout import cells, hanging, width_of, wrap
from sequantd import __version__
from sequantd import protocol as p
from sequantd.model import codec
from sequantd.text import one_line

SIGNS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red"), "skipped": ("-", "dim")}
PING_SECONDS = 10
FROM_HERE = "What follows was tried with this shell's environment, which may not be the daemon's"


def doctor(as_json: arguments.Json = False, directory: arguments.Directory = None) -> None:
    """Diagnose problems with the installation.

    Tries git, the forge, the agent's sign-in and the sandbox from inside the daemon, and says how to fix what fails.
    Exits 1 if something fails.
    """
    client = Client()
    request = p.DoctorRequest(arguments.cwd(), os.environ.get("PATH", ""), protocol=p.PROTOCOL)
    failure_code = EXIT_CODES["failed"]
    try:
        daemon = _check_daemon(client)
    except NoDaemon as error:
        daemon = p.Diagnosis("daemon", "failed", f"{error.message}. {FROM_HERE}", "sequantctl service start")
        failure_code = EXIT_CODES["no_daemon"]
    others = client.ask(request, p.DoctorReply).checks if daemon.status == "ok" else _check_without_daemon(request)
    checks = (daemon, *others, _check_linger(client))
    passed = all(check.status != "failed" for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": checks})
    else:
        draw(line for check in checks for line in _lines(check))
    if not passed:
        raise typer.Exit(failure_code)


def _check_daemon(client: Client) -> p.Diagnosis:
    """Check that the daemon answers, and has this client's version. Raise `NoDaemon` if there is none."""
    with_deadline = Client(client.paths, time.monotonic() + PING_SECONDS)
    try:
        reply = with_deadline.ask(p.PingRequest(protocol=p.PROTOCOL), p.DaemonReply)
    except TimeoutError:
        return p.Diagnosis("daemon", "failed", f"it does not answer. {FROM_HERE}", "End it, and start it again")
    if reply.version == __version__:
        return p.Diagnosis("daemon", "ok", f"version {reply.version}, process {reply.pid}")
    if _numbers(reply.version) < _numbers(__version__):
        age = "older"
        remedy = "sequantctl service restart --drain"
    else:
        age = "newer"
        remedy = "Upgrade"
    detail = f"version {reply.version} is {age} than this client's, {__version__}. {FROM_HERE}"
    return p.Diagnosis("daemon", "failed", detail, remedy)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]+", version)]


def _check_without_daemon(request: p.DoctorRequest) -> tuple[p.Diagnosis, ...]:
    """Run the daemon's checks in a process of their own, with this shell's environment."""
    command = [sys.executable, "-P", "-m", "sequantd", "--doctor"]
    result = subprocess.run(command, input=codec.encode(request), capture_output=True)
    if result.returncode:
        last_line = one_line(result.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        return (p.Diagnosis("install", "failed", f"sequantd does not start: {last_line}", "Install it again"),)
    return msgspec.json.decode(result.stdout, type=p.DoctorReply).checks


def _check_linger(client: Client) -> p.Diagnosis:
    """Check that systemd keeps the daemon running while the user is logged out."""
    if not systemd.manages(client.paths):
        detail = "no systemd unit is installed, so nothing starts the daemon after a reboot or a crash"
        return p.Diagnosis("linger", "warning", detail, "sequantctl service install")
    if not shutil.which("loginctl"):
        return p.Diagnosis("linger", "skipped", "loginctl is not installed")
    result = subprocess.run(["loginctl", "show-user", str(os.getuid()), "--property=Linger"], capture_output=True)
    if b"Linger=yes" in result.stdout:
        return p.Diagnosis("linger", "ok", "the service goes on while you are logged out")
    return p.Diagnosis("linger", "warning", "the service stops when you log out", "loginctl enable-linger")


def _lines(check: p.Diagnosis) -> list[str]:
    sign, colour = SIGNS[check.status]
    prefix = f"{styled(sign, colour)} {check.name:12}"
    room = width_of() - cells(prefix)
    lines = wrap(check.detail, room)
    if check.remedy:
        lines += [styled(line, "bold") for line in wrap(f"→ {check.remedy}", room)]
    return hanging(prefix, lines)
