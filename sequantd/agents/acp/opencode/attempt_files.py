"""Writes the files that opencode gets for one attempt. It can only read them."""

import shlex
import shutil
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from sequantd.agents.acp.opencode.user_config import SHOWN

OWN_VARIABLES = ("OPENCODE_CONFIG_CONTENT", "OPENCODE_AUTH_CONTENT", "OPENCODE_SERVER_PASSWORD", "OPENCODE_DB")


def write_standing(files: Path, standing: str) -> Path:
    path = files / "standing.md"
    path.write_text(standing, errors="replace")
    return path


def write_plugin(files: Path) -> Path:
    path = files / "plugin.js"
    path.write_bytes(resources.files(__package__).joinpath(path.name).read_bytes())
    return path


def write_config_home(files: Path, users_config: Path) -> Path:
    """Make an XDG_CONFIG_HOME that has the user's plugins and instructions, but no config file with its keys."""
    directory = files / "config/opencode"
    directory.mkdir(parents=True)
    (directory / ".gitignore").touch()  # it fails if it cannot create this
    for name in SHOWN:
        if (users_config / name).exists():
            (directory / name).symlink_to(users_config / name)
    return directory.parent


def write_shell(files: Path, variables: Mapping[str, str], ulimit: str | None) -> Path:
    """Write the shell that runs the agent's commands: bash, with the memory limit and none of opencode's variables."""
    lines = ["#!/bin/sh", f"unset XDG_CONFIG_HOME {' '.join(OWN_VARIABLES)}"]
    if "XDG_CONFIG_HOME" in variables:
        lines.append(f"export XDG_CONFIG_HOME={shlex.quote(variables['XDG_CONFIG_HOME'])}")
    if ulimit:
        lines.append(ulimit)
    bash = shutil.which("bash", path=variables.get("PATH")) or "/bin/sh"
    lines.append(f'exec {shlex.quote(bash)} "$@"\n')
    path = files / "bash"
    path.write_text("\n".join(lines))
    path.chmod(0o700)
    return path
