"""Starting and stopping the daemon: through systemd where its unit is installed, else directly."""

import contextlib
import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Mapping

from sequantctl import systemctl, systemd
from sequantctl.connection import Client, NoDaemon
from sequantctl.render.console import print_stderr, short_path
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.home import Home

START_SECONDS = 60
STOP_SECONDS = 40
POLL_SECONDS = 0.02


def ensure_running(client: Client) -> bool:
    """Start the daemon unless it is running. Return whether it had to be started."""
    if client.ping():
        return False
    if systemd.manages(client.paths):
        systemctl.start()
        print_stderr("Started the daemon through systemd.")
    else:
        spawn(client, dict(os.environ), detached=True)
        print_stderr(f"Started the daemon; its messages go to {short_path(client.paths.journal)}.")
    return True


def spawn(client: Client, environ: Mapping[str, str], *, detached: bool) -> subprocess.Popen[bytes]:
    """Start the daemon without systemd, and wait until it answers."""
    paths = client.paths
    paths.create()
    env = dict(environ)
    if env.get("SEQUANTD_HOME"):
        env["SEQUANTD_HOME"] = str(paths.state)  # it may be relative, and the daemon runs in /
    with paths.journal.open("ab") as journal:
        journal_offset = journal.tell()
        daemon = subprocess.Popen(
            [sys.executable, "-m", "sequantd"],
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=journal,
            stderr=journal,
            start_new_session=detached,
        )
    deadline = time.monotonic() + START_SECONDS
    while not client.ping():
        # Ours also exits if another client's got there first, and that one may not be listening yet.
        has_failed = daemon.poll() is not None and not _is_locked(paths)
        if has_failed or time.monotonic() > deadline:
            output = paths.journal.read_bytes()[journal_offset:].decode(errors="replace")
            raise _start_error(paths, daemon.returncode, output)
        time.sleep(POLL_SECONDS)
    return daemon


def _start_error(paths: Home, exit_code: int | None, output: str) -> UserError:
    if exit_code == os.EX_TEMPFAIL:  # its own message may not have fitted on the disk either
        return UserError(
            f"the daemon cannot write to {short_path(paths.state)}", "Free some space on its disk.", "no_daemon"
        )
    if exit_code == os.EX_CONFIG:  # it has no socket yet, so its error can only come from its output
        message, _, remedy = output.rpartition("error: ")[2].partition("\n")
        return UserError(f"the daemon cannot start: {message}", remedy)
    return UserError("the daemon did not start", f"See {short_path(paths.journal)}.", "no_daemon")


def stop(client: Client) -> bool:
    """Stop the daemon, and wait until it has gone. Return whether one was running."""
    was_running = _is_locked(client.paths)
    if systemd.manages(client.paths):
        systemctl.run("stop", systemctl.UNIT)
    deadline = time.monotonic() + STOP_SECONDS
    while _is_locked(client.paths):
        if time.monotonic() > deadline:
            message = f"the daemon has not stopped after {STOP_SECONDS} seconds"
            raise UserError(message, f"See {short_path(client.paths.journal)}.", "timeout")
        with contextlib.suppress(NoDaemon):  # it is starting, or already stopping
            client.ask(p.StopRequest(protocol=p.PROTOCOL), p.DaemonReply)
        time.sleep(POLL_SECONDS)
    return was_running


def _is_locked(paths: Home) -> bool:
    """Return whether a daemon holds the lock, as it does from before it listens until it exits."""
    try:
        with paths.lock.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def started_client() -> Client:
    """Return a client, after starting the daemon unless it is running."""
    client = Client()
    ensure_running(client)
    return client
