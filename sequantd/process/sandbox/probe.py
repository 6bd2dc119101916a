"""Finds out whether this machine can make a sandbox."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import ISOLATION, OWN_PIDS, SANDBOX_VARIABLE
from sequantd.text import one_line
from sequantd.variables import absolute_path

APPARMOR_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")  # on from Ubuntu 24.04
APPARMOR_PROFILE = Path("/etc/apparmor.d/bwrap-userns-restrict")
PROFILED_PROGRAM = "/usr/bin/bwrap"  # the only one that the profile is for
INSTALL = "Install bubblewrap and allow user namespaces"
LOAD_PROFILE = (
    "AppArmor restricts user namespaces here. Run `sudo apt install bubblewrap apparmor-profiles"
    f" && sudo cp /usr/share/apparmor/extra-profiles/{APPARMOR_PROFILE.name} {APPARMOR_PROFILE.parent}/"
    f" && sudo apparmor_parser -r {APPARMOR_PROFILE}`"
)


class Bubblewrap:
    """This machine's bubblewrap. After `probe`, `program` is its path, or `problem` says why it cannot be used."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._path = absolute_path(environ)
        self.program: str | None = None
        self.problem: str | None = "it has not been tried"
        self.remedy = INSTALL  # for the problem

    async def probe(self) -> None:
        """Try to start a sandbox. Each call tries again until one works, so installing bubblewrap needs no restart."""
        if self.program:
            return
        program = shutil.which("bwrap", path=self._path)
        if program is None:
            self.problem = "bubblewrap is not installed"
            self.remedy = INSTALL
            if _apparmor_restricts() and os.geteuid() != 0 and not APPARMOR_PROFILE.exists():
                self.remedy = LOAD_PROFILE
            return
        command = [program, "--ro-bind", "/", "/", *ISOLATION, *OWN_PIDS, "--", "/bin/sh", "-c", ":"]
        done = await runner.capture(command, Path("/"), Environment({SANDBOX_VARIABLE: "1"}))
        if done.returncode:
            error = one_line(done.stderr.decode(errors="replace"), 200)
            self.program = None
            self.problem = f"bubblewrap does not work here ({error})"
            self.remedy = _remedy_for(program, error)
        else:
            self.program = program
            self.problem = None


def _remedy_for(program: str, error: str) -> str:
    # A container on such a host shows the same restriction, but its own refusal is "Operation not permitted".
    if not _apparmor_restricts() or "Permission denied" not in error:
        return INSTALL
    if os.path.realpath(program) != PROFILED_PROGRAM:
        return f"{LOAD_PROFILE}, and restart the daemon with {PROFILED_PROGRAM} before {program} on its PATH"
    return LOAD_PROFILE


def _apparmor_restricts() -> bool:
    try:
        return APPARMOR_RESTRICTION.read_text().strip() == "1"
    except OSError:
        return False  # this kernel has no such restriction
