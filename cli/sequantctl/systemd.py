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
from sequantd.paths import Paths, config_home
from sequantd.variables import CERTIFICATES, PROXIES, credential_files, select

UNIT = "sequantd.service"
CARRIED_OVER = (
    "XDG_STATE_HOME",
    "XDG_CONFIG_HOME",
    "GITHUB_API_URL",
    "GH_HOST",
    "ANTHROPIC_BASE_URL",
    "CLAUDE_CONFIG_DIR",
)


def unit_path() -> Path:
    return config_home(os.environ) / "systemd/user" / UNIT


def credentials_directory(paths: Paths) -> Path:
    return paths.config / "credentials"


def credentials(paths: Paths) -> list[Path]:
    return credential_files(credentials_directory(paths))


def manages(paths: Paths) -> bool:
    """Whether the installed unit is for this directory, and not for another `SEQUANTD_HOME`."""
    return unit_path().is_file() and _stamp(paths) in unit_path().read_text(errors="replace").splitlines()


def render(paths: Paths, environ: Mapping[str, str]) -> str:
    # A proxy's address can hold a password, which is for a drop-in file of the user's own.
    plain = {name: value for name, value in select(environ, PROXIES).items() if "@" not in value}
    variables = {"PATH": environ.get("PATH", os.defpath)} | select(environ, CARRIED_OVER, CERTIFICATES) | plain
    if environ.get("SEQUANTD_HOME"):
        variables["SEQUANTD_HOME"] = str(paths.state)
    settings = [
        *(f"Environment={_quote(f'{name}={value}')}" for name, value in variables.items()),
        *(f"LoadCredential={file.name}:{str(file).replace('%', '%%')}" for file in credentials(paths)),
    ]
    text = files(__package__).joinpath(UNIT).read_text()
    text = re.sub(r"(?m)^ExecStart=.*", lambda _: f"ExecStart={' '.join(map(_quote, _executable()))}", text)
    text = re.sub(r"(?m)^Environment=.*", lambda _: "\n".join(settings), text)
    return f"{_stamp(paths)}\n{text}"


def systemctl(*args: str) -> None:
    without = "Without systemd, `sequantctl service start` runs the daemon by itself."
    if not shutil.which("systemctl"):
        raise UserError("systemctl is not installed", without, "failed")
    done = subprocess.run(["systemctl", "--user", *args], capture_output=True, text=True, errors="replace")
    if done.returncode:
        why = done.stderr.strip().partition("\n")[0]
        remedy = without if args == ("daemon-reload",) else "See `journalctl --user -u sequantd`."
        raise UserError(f"`systemctl --user {' '.join(args)}` failed: {why}", remedy, "failed")


def _executable() -> list[str]:
    script = Path(sysconfig.get_path("scripts"), "sequantd")
    return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "sequantd"]


def _stamp(paths: Paths) -> str:
    return f"# For the state directory {str(paths.state)!r}"


def _quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'
