"""Talking to the user's systemd manager."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from sequantd.errors import UserError

UNIT = "sequantd.service"
SEE_JOURNAL = "See `journalctl --user -u sequantd`."
WITHOUT_SYSTEMD = "Without systemd, `sequantctl service start` runs the daemon by itself."
INSTALL_AGAIN = "Run `sequantctl service install` again."
# The statuses with which systemd reports that it could not run a program, from systemd.exec(5).
EXIT_EXEC = 203
EXIT_CREDENTIALS = 243
ANSWER_SECONDS = 5
LIST_ITEM = re.compile(r'"((?:\\.|[^"\\])*)"|(\S+)')  # in a list that `systemctl show` prints


def run(*args: str, timeout: float | None = None) -> str:
    """Run `systemctl --user`, and return its output. Raise a `UserError` if it fails."""
    if not shutil.which("systemctl"):
        raise UserError("systemctl is not installed", WITHOUT_SYSTEMD, "failed")
    try:
        result = subprocess.run(["systemctl", "--user", *args], capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise UserError("systemd does not answer", WITHOUT_SYSTEMD, "failed") from error
    if result.returncode == 0:
        return os.fsdecode(result.stdout)
    why = result.stderr.decode(errors="replace").strip().partition("\n")[0]
    message = f"`systemctl --user {' '.join(args)}` failed: {why}"
    if args == ("daemon-reload",):  # which fails where no systemd runs
        raise UserError(message, WITHOUT_SYSTEMD, "failed")
    raise UserError(message, SEE_JOURNAL, "failed")


def unit_directory() -> Path | None:
    """Return the directory in which the manager looks for the user's units, or None if it does not say.

    That depends on the `XDG_CONFIG_HOME` with which the manager started, and not on this shell's.
    """
    try:
        search_path = run("show", "--property=UnitPath", "--value", timeout=ANSWER_SECONDS)
    except UserError:
        return None
    for quoted, bare in LIST_ITEM.findall(search_path):
        directory = bare or re.sub(r"\\(.)", r"\1", quoted)
        if directory.endswith("/systemd/user"):  # those before it are for the files that systemd itself writes
            return Path(directory)
    return None


def start() -> None:
    """Start the unit, and wait until the daemon is ready. If it fails, raise a `UserError` with the real cause."""
    try:
        run("start", UNIT)
    except UserError as job_failed:
        raise _why_it_did_not_start() or job_failed from None


def _why_it_did_not_start() -> UserError | None:
    try:
        shown = run("show", UNIT, "--property=Result,ExecMainStatus,StatusText")
    except UserError:
        return None
    unit = dict(line.split("=", 1) for line in shown.split("\n") if "=" in line)
    result = unit.get("Result")
    if result == "timeout":
        return UserError("the daemon did not get ready in the time that systemd allows", SEE_JOURNAL, "failed")
    if result in ("signal", "core-dump"):
        return UserError(
            f"the daemon was killed by signal {unit['ExecMainStatus']} as it started", SEE_JOURNAL, "failed"
        )
    if result != "exit-code":
        return None

    status = int(unit["ExecMainStatus"])
    message, _, remedy = unit["StatusText"].rpartition(" → ")  # as the daemon's `notify_error` wrote it
    if message and status == os.EX_CONFIG:
        return UserError(f"the daemon cannot start: {message}", remedy)
    if message:
        return UserError(f"the daemon cannot start: {message}", remedy, "no_daemon")
    if status == EXIT_EXEC:
        return UserError("systemd cannot run the sequantd that the unit names", INSTALL_AGAIN, "failed")
    if status == EXIT_CREDENTIALS:
        message = "systemd cannot load a credential that the unit names"
        return UserError(message, f"{INSTALL_AGAIN} It names only the files that are there.", "failed")
    return UserError(f"the daemon exited with status {status} as it started", SEE_JOURNAL, "failed")
