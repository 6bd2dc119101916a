import os
import re
import shutil
import subprocess
import sys
import time

import msgspec
import typer

from sequantctl import arguments, systemd
from sequantctl.connection import Client, NoDaemon
from sequantctl.render.console import draw, paint, show_json
from sequantctl.render.layout import hanging, width_of, wrap
from sequantd import __version__
from sequantd import protocol as p
from sequantd.model import codec
from sequantd.text import one_line

SIGNS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red"), "skipped": ("-", "dim")}
PING_SECONDS = 10
FROM_HERE = "What follows was tried with this shell's environment, which may not be the daemon's"


def doctor(as_json: arguments.Json = False, directory: arguments.Directory = None) -> None:
    """Try what a run needs, and say how to fix it. It looks from inside the daemon. Exits 1 if something fails."""
    client, request = Client(), p.DoctorRequest(arguments.here(), os.environ.get("PATH", ""), protocol=p.PROTOCOL)
    daemon, code = _daemon(client)
    inside = client.ask(request, p.DoctorReply).checks if daemon.status == "ok" else _without_daemon(request)
    checks = (daemon, *inside, _linger(client))
    passed = all(check.status != "failed" for check in checks)
    if as_json:
        show_json({"passed": passed, "checks": checks})
    else:
        draw(line for check in checks for line in _lines(check))
    raise typer.Exit(code or int(not passed))


def _daemon(client: Client) -> tuple[p.Diagnosis, int]:
    """With the exit code, if that is settled by this."""
    try:
        reply = Client(client.paths, time.monotonic() + PING_SECONDS).ask(
            p.PingRequest(protocol=p.PROTOCOL), p.DaemonReply
        )
    except NoDaemon as absent:
        return p.Diagnosis("daemon", "failed", f"{absent.message}. {FROM_HERE}", "sequantctl service start"), 3
    except TimeoutError:
        return p.Diagnosis("daemon", "failed", f"it does not answer. {FROM_HERE}", "End it, and start it again"), 0
    if reply.version == __version__:
        return p.Diagnosis("daemon", "ok", f"version {reply.version}, process {reply.pid}"), 0
    older = _numbers(reply.version) < _numbers(__version__)
    detail = (
        f"version {reply.version} is {'older' if older else 'newer'} than this client's, {__version__}. {FROM_HERE}"
    )
    return p.Diagnosis("daemon", "failed", detail, "sequantctl service restart --drain" if older else "Upgrade"), 0


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]+", version)]


def _without_daemon(request: p.DoctorRequest) -> tuple[p.Diagnosis, ...]:
    command = [sys.executable, "-P", "-m", "sequantd", "--doctor"]
    done = subprocess.run(command, input=codec.encode(request), capture_output=True)
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        return (p.Diagnosis("install", "failed", f"sequantd does not start: {said}", "Install it again"),)
    return msgspec.json.decode(done.stdout, type=p.DoctorReply).checks


def _linger(client: Client) -> p.Diagnosis:
    if not systemd.manages(client.paths):
        detail = "no systemd unit is installed, so nothing starts the daemon after a reboot or a crash"
        return p.Diagnosis("linger", "warning", detail, "sequantctl service install")
    if not shutil.which("loginctl"):
        return p.Diagnosis("linger", "skipped", "loginctl is not installed")
    said = subprocess.run(["loginctl", "show-user", str(os.getuid()), "--property=Linger"], capture_output=True)
    if b"Linger=yes" in said.stdout:
        return p.Diagnosis("linger", "ok", "the service goes on while you are logged out")
    return p.Diagnosis("linger", "warning", "the service stops when you log out", "loginctl enable-linger")


def _lines(check: p.Diagnosis) -> list[str]:
    sign, colour = SIGNS[check.status]
    room = width_of() - 14
    remedy = [paint(line, "bold") for line in wrap(f"→ {check.remedy}", room)] if check.remedy else []
    return hanging(f"{paint(sign, colour)} {check.name:12}", [*wrap(check.detail, room), *remedy])
