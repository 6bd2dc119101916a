"""Running a program through the launcher."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import trio

LAUNCHER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")))
KEEP, START = "SEQUANTD_KEEP", "SEQUANTD_START"
CONFINED, BOUNDED = "SEQUANTD_SANDBOX", "SEQUANTD_BOUNDED"  # which the launcher explains
ORPHAN_SECONDS = 10


def launched(command: Sequence[str]) -> list[str]:
    """The command line that runs `command` under the launcher, with whatever environment it is given."""
    return [*LAUNCHER, str(os.getpid()), "*", *command]


def write_wrapper(path: Path, program: Path) -> None:
    """An executable that stands for `program`, for a library that starts it with our whole environment.

    Only the variables that `KEEP` names reach the program. `START` is the shell command that runs it, as "$@".
    """
    launcher = shlex.join([*LAUNCHER, str(os.getpid())])
    path.write_text(f'#!/bin/sh\nexec {launcher} "${KEEP}" /bin/sh -c "${START}" sh {shlex.quote(str(program))} "$@"\n')
    path.chmod(0o700)


async def capture(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: bytes | IO[bytes] = b""
) -> subprocess.CompletedProcess[bytes]:
    return await trio.run_process(
        command, cwd=cwd, env=env, stdin=stdin, capture_stdout=True, capture_stderr=True, check=False
    )


async def outlast_launchers(daemon: int) -> None:
    """Wait until the launchers of a daemon that was killed have ended what they ran, as they are already doing."""
    theirs = f"{Path(LAUNCHER[-1]).name}\0{daemon}\0".encode()

    def runs(process: Path) -> bool:
        try:
            return theirs in (process / "cmdline").read_bytes()
        except OSError:
            return False  # it has just ended

    left = list(Path("/proc").glob("[0-9]*"))
    with trio.move_on_after(ORPHAN_SECONDS):
        while left := [process for process in left if runs(process)]:
            await trio.sleep(0.02)
