"""The systemd user unit: where its file is, and what it says."""

import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from sequantctl import systemctl, unit_variables
from sequantctl.systemctl import UNIT
from sequantd.errors import UserError
from sequantd.home import Home, config_home
from sequantd.variables import credential_files

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
REFUSED_IN_A_PROGRAM = re.compile(r"""["'\\$\x00-\x1f\x7f]""")  # systemd refuses these there, or may expand them


def unit_path() -> Path:
    """Return where the unit belongs."""
    return (systemctl.unit_directory() or _default_directory()) / UNIT


def written_units(paths: Home) -> list[Path]:
    """Return the unit files for this state directory, whether or not the manager sees them.

    Earlier versions wrote the unit under the shell's `XDG_CONFIG_HOME`, where the manager may not look.
    """
    candidates = [unit_path(), _default_directory() / UNIT, config_home(os.environ) / "systemd/user" / UNIT]
    by_real_directory = {unit.parent.resolve(): unit for unit in reversed(candidates)}
    return [unit for unit in by_real_directory.values() if is_for(paths, unit)]


def manages(paths: Home) -> bool:
    """Return whether the manager has a unit for this state directory, and not for another `SEQUANTD_HOME`."""
    directory = systemctl.unit_directory()
    if directory:
        return is_for(paths, directory / UNIT)
    return bool(written_units(paths))  # as under cron, where no daemon should be started beside the unit's


def is_for(paths: Home, unit: Path) -> bool:
    """Return whether a file is a unit that `install` wrote for this state directory."""
    return unit.is_file() and _header(paths) in _read(unit).splitlines()


def variables_in(unit: Path) -> set[str]:
    """Return the names of the variables that a unit sets, as `render` writes them."""
    return set(re.findall(r'(?m)^Environment="(\w+)=', _read(unit)))


def credentials_directory(paths: Home) -> Path:
    return paths.config / "credentials"


def credentials(paths: Home) -> dict[str, Path]:
    """Return the files that the unit loads as credentials, by name."""
    return {file.name: file for file in credential_files(credentials_directory(paths))}


def render(paths: Home, environ: Mapping[str, str]) -> str:
    """Return the unit's text, with this installation's executable and this shell's variables."""
    loaded = credentials(paths)
    variables = unit_variables.choose(environ, loaded).kept
    if variables.get("SEQUANTD_HOME"):
        variables["SEQUANTD_HOME"] = str(paths.state)  # it may be relative
    settings = ["Environment=" + _quote(f"{name}={value}") for name, value in sorted(variables.items())]
    # With the manager's values for these, the daemon would listen where this shell's commands do not look.
    settings += [f"UnsetEnvironment={name}" for name in unit_variables.PLACES if not environ.get(name)]
    settings += [_load_credential(file) for file in loaded.values()]

    text = files(__package__).joinpath(UNIT).read_text()
    text = re.sub(r"(?m)^ExecStart=.*", lambda _: f"ExecStart={command_line(_executable())}", text)
    text = re.sub(r"(?m)^Environment=.*", lambda _: "\n".join(settings), text)
    for path in (paths.state, paths.config, _executable()[0]):
        if unit_variables.NOT_UTF8.search(str(path)):
            raise UserError(f"a unit cannot name {str(path)!a}, which is not valid UTF-8", "Rename it.")
    return f"{_header(paths)}\n{text}"


def command_line(command: list[str]) -> str:
    """Return a command as `ExecStart=` takes it."""
    if REFUSED_IN_A_PROGRAM.search(command[0]):
        command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]  # as an argument, any text will do
    return " ".join(_quote(word.replace("$", "$$")) for word in command)


def _executable() -> list[str]:
    script = Path(sysconfig.get_path("scripts"), "sequantd")
    if script.exists():
        return [str(script)]
    return [sys.executable, "-P", "-m", "sequantd"]


def _load_credential(file: Path) -> str:
    path = str(file.absolute())
    if CONTROL_CHARACTER.search(path):  # this setting has no quotes or escapes
        raise UserError(f"systemd cannot load {path!r}, whose path has a control character", "Rename its directory.")
    return f"LoadCredential={file.name}:{path.replace('%', '%%')}"


def _default_directory() -> Path:
    return Path.home() / ".config/systemd/user"


def _header(paths: Home) -> str:
    return f"# For the state directory {str(paths.state)!r}"


def _read(unit: Path) -> str:
    return unit.read_text(encoding="utf-8-sig", errors="replace")


def _quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    escaped = CONTROL_CHARACTER.sub(lambda found: f"\\x{ord(found[0]):02x}", escaped)
    return f'"{escaped}"'
