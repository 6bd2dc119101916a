"""Starting and stopping the daemon: through systemd where its unit is installed, else directly."""

import contextlib
import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Mapping

from sequantctl import systemd
from sequantctl.connection import Client, NoDaemon
from sequantctl.render.console import say, shorten
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.paths import Paths

START_SECONDS = 60
STOP_SECONDS = 40
POLL_SECONDS = 0.02


def ensure_running(client: Client) -> bool:
    """True if the daemon had to be started."""
    if client.ping():
        return False
    if systemd.manages(client.paths):
        systemd.systemctl("start", systemd.UNIT)
        say("Started the daemon through systemd.")
    else:
        spawn(client, dict(os.environ), detached=True)
        say(f"Started the daemon; its messages go to {shorten(client.paths.journal)}.")
    return True


def spawn(client: Client, environ: Mapping[str, str], *, detached: bool) -> subprocess.Popen[bytes]:
    """Returns once a daemon answers."""
    paths = client.paths
    paths.create()
    env = {**environ, "SEQUANTD_HOME": str(paths.state)} if environ.get("SEQUANTD_HOME") else environ
    with paths.journal.open("ab") as journal:
        start = journal.tell()
        daemon = subprocess.Popen(
            [sys.executable, "-m", "sequantd"],
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=journal,
            stderr=journal,
            start_new_session=detached,
        )
    give_up = time.monotonic() + START_SECONDS
    while not client.ping():
        # Ours also exits if another client's got there first, and that one may not be listening yet.
        if (daemon.poll() is not None and not _locked(paths)) or time.monotonic() > give_up:
            said = paths.journal.read_bytes()[start:].decode(errors="replace")
            if daemon.returncode == os.EX_TEMPFAIL:  # its own message may not have fitted on the disk either
                message = f"the daemon cannot write to {shorten(paths.state)}"
                raise UserError(message, "Make room on its disk.", "no_daemon")
            if daemon.returncode == os.EX_CONFIG:
                message, _, remedy = said.rpartition("error: ")[2].partition("\n")
                raise UserError(f"the daemon cannot start: {message}", remedy)
            raise UserError("the daemon did not start", f"See {shorten(paths.journal)}.", "no_daemon")
        time.sleep(POLL_SECONDS)
    return daemon


def stop(client: Client) -> bool:
    """True if a daemon was running. Returns once it has gone."""
    was_running = _locked(client.paths)
    if systemd.manages(client.paths):
        systemd.systemctl("stop", systemd.UNIT)
    give_up = time.monotonic() + STOP_SECONDS
    while _locked(client.paths):
        if time.monotonic() > give_up:
            message = f"the daemon has not stopped after {STOP_SECONDS} seconds"
            raise UserError(message, f"See {shorten(client.paths.journal)}.", "timeout")
        with contextlib.suppress(NoDaemon):  # it is starting, or already stopping
            client.ask(p.StopRequest(protocol=p.PROTOCOL), p.DaemonReply)
        time.sleep(POLL_SECONDS)
    return was_running


def _locked(paths: Paths) -> bool:
    try:
        with paths.lock.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def running() -> Client:
    ensure_running(client := Client())
    return client
