"""Running a program through the launcher."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import trio

LAUNCHER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")))
KEEP = "SEQUANTD_KEEP"


def launched(command: Sequence[str]) -> list[str]:
    """The command line that runs `command` under the launcher, with whatever environment it is given."""
    return [*LAUNCHER, str(os.getpid()), "*", *command]


def write_wrapper(path: Path, program: Path) -> None:
    """An executable that stands for `program`, for a library that starts it with our whole environment.

    Only the variables that `KEEP` names reach the program.
    """
    launcher = shlex.join([*LAUNCHER, str(os.getpid())])
    path.write_text(f'#!/bin/sh\nexec {launcher} "${KEEP}" {shlex.quote(str(program))} "$@"\n')
    path.chmod(0o700)


async def capture(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    return await trio.run_process(
        command, cwd=cwd, env=env, stdin=stdin, capture_stdout=True, capture_stderr=True, check=False
    )
