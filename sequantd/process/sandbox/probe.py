"""Finds out whether this machine can make a sandbox."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import ISOLATION, OWN_PIDS
from sequantd.text import one_line


class Bubblewrap:
    """This machine's bubblewrap. After `probe`, `program` is its path, or `problem` says why it cannot be used."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        entries = environ.get("PATH", os.defpath).split(":")
        self._path = ":".join(entry for entry in entries if entry.startswith("/"))
        self.program: str | None = None
        self.problem: str | None = "it has not been tried"

    async def probe(self) -> None:
        """Try to start a sandbox. Each call tries again until one works, so installing bubblewrap needs no restart."""
        if self.program:
            return
        program = shutil.which("bwrap", path=self._path)
        if program is None:
            self.problem = "bubblewrap is not installed"
            return
        command = [program, "--ro-bind", "/", "/", *ISOLATION, *OWN_PIDS, "--", "/bin/sh", "-c", ":"]
        done = await runner.capture(command, Path("/"), Environment({runner.SANDBOX_VARIABLE: "1"}))
        if done.returncode:
            error = one_line(done.stderr.decode(errors="replace"), 200)
            self.program = None
            self.problem = f"bubblewrap does not work here ({error})"
        else:
            self.program = program
            self.problem = None
