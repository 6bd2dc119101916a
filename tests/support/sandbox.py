"""Runs a script in a real sandbox, with no daemon."""

import os
import shutil
import subprocess

from sequantd.process.sandbox.bubblewrap import Sandbox
from tests.support.tools import require_sandbox


def in_sandbox(root, script, variables, caches="caches", **shown):
    """Returns what a script prints in a sandbox whose home and worktree are under `root`."""
    require_sandbox()
    for name in ("home", "worktree"):
        (root / name).mkdir(exist_ok=True)
    variables = {"HOME": str(root / "home"), "PATH": os.defpath} | variables
    sandbox = Sandbox(shutil.which("bwrap"), root / "worktree", root / caches, **shown)
    command = [*sandbox.around(variables), "/bin/sh", "-ec", script]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
