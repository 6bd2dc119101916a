"""The systemd user unit."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from sequantd.errors import UserError
from sequantd.home import Home, config_home
from sequantd.variables import CERTIFICATES, PROXIES, credential_files, select

UNIT = "sequantd.service"
PASSED_ON = (
    "XDG_STATE_HOME",
    "XDG_CONFIG_HOME",
    "GITHUB_API_URL",
    "GH_HOST",
    "ANTHROPIC_BASE_URL",
    "CLAUDE_CONFIG_DIR",
)


def unit_path() -> Path:
    return config_home(os.environ) / "systemd/user" / UNIT


def credentials_directory(paths: Home) -> Path:
    return paths.config / "credentials"


def credentials(paths: Home) -> list[Path]:
    return credential_files(credentials_directory(paths))


def manages(paths: Home) -> bool:
    """Return whether the installed unit is for this directory, and not for another `SEQUANTD_HOME`."""
    return unit_path().is_file() and _header(paths) in unit_path().read_text(errors="replace").splitlines()


def render(paths: Home, environ: Mapping[str, str]) -> str:
    """Return the unit's text, with this installation's executable and this shell's settings."""
    # A proxy's address can hold a password, which is for a drop-in file of the user's own.
    proxies = {name: value for name, value in select(environ, PROXIES).items() if "@" not in value}
    variables = {"PATH": environ.get("PATH", os.defpath)} | select(environ, PASSED_ON, CERTIFICATES) | proxies
    if environ.get("SEQUANTD_HOME"):
        variables["SEQUANTD_HOME"] = str(paths.state)
    settings = ["Environment=" + _quote(f"{name}={value}") for name, value in variables.items()]
    settings += [f"LoadCredential={file.name}:{str(file).replace('%', '%%')}" for file in credentials(paths)]
    text = files(__package__).joinpath(UNIT).read_text()
    text = re.sub(r"(?m)^ExecStart=.*", lambda _: f"ExecStart={' '.join(map(_quote, _executable()))}", text)
    text = re.sub(r"(?m)^Environment=.*", lambda _: "\n".join(settings), text)
    return f"{_header(paths)}\n{text}"


def systemctl(*args: str) -> None:
    """Run `systemctl --user`, and raise a `UserError` if it fails."""
    without_systemd = "Without systemd, `sequantctl service start` runs the daemon by itself."
    if not shutil.which("systemctl"):
        raise UserError("systemctl is not installed", without_systemd, "failed")
    result = subprocess.run(["systemctl", "--user", *args], capture_output=True, text=True, errors="replace")
    if result.returncode == 0:
        return
    why = result.stderr.strip().partition("\n")[0]
    message = f"`systemctl --user {' '.join(args)}` failed: {why}"
    if args == ("daemon-reload",):  # which fails where no systemd runs
        raise UserError(message, without_systemd, "failed")
    raise UserError(message, "See `journalctl --user -u sequantd`.", "failed")


def _executable() -> list[str]:
    script = Path(sysconfig.get_path("scripts"), "sequantd")
    if script.exists():
        return [str(script)]
    return [sys.executable, "-P", "-m", "sequantd"]


def _header(paths: Home) -> str:
    return f"# For the state directory {str(paths.state)!r}"


def _quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'
