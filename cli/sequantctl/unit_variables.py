"""Chooses which of the shell's variables go into the systemd unit.

The service should act as a daemon that was started from this shell would. So the unit keeps each variable that the
daemon reads or passes on, unless it is a secret or ends with the login session.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sequantd import variables as groups
from sequantd.agents.claude.settings import inherited_variables, user_settings
from sequantd.process.mirrors.variables import mirror_variables
from sequantd.secret_patterns import KEY
from sequantd.variables import SECRET_NAME, secrets_in, select

PLACES = ("SEQUANTD_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME")  # these say where the socket and the settings are
GITHUB = ("GITHUB_API_URL", "GH_HOST", "GH_CONFIG_DIR")
# Beside Claude Code's and the package managers', which functions of their own choose.
USED_BY_THE_DAEMON = (
    *PLACES,
    *GITHUB,
    *groups.EVERY_CHILD,
    *groups.GIT,
    *groups.CREDENTIALS,
    *groups.AIDER_SIGN_IN,
    *groups.ACP_SIGN_IN,
    *groups.CODEX_SIGN_IN,
    *groups.CODEX_SETTINGS,
    "CODEX_HOME",
)
# The manager has its own of these, which stay right after the next login.
OF_THE_LOGIN_SESSION = groups.DESKTOP

# A false alarm only makes a variable a credential, so these are broader than the rules for masking.
MAY_BE_SECRET = ("*_HEADERS", "*_KEY_ID")
SECRET_IN_A_VALUE = re.compile(
    r"""
    https?://[^/\s]*@                   # a token as the user of a URL
    | :(?!//)[^@\s]+@                   # a password, also in an address without a scheme
    | (password|passwd|token|secret|authorization|apikey|(?<![a-z])key) ["']? \s* [=:]
    | \bsshpass\s+-p
    """,
    re.IGNORECASE | re.VERBOSE,
)

VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
NOT_UTF8 = re.compile("[\ud800-\udfff]")  # how Python reads such bytes
# Not all of /run: NixOS makes the same /run/current-system and /run/wrappers at each boot.
TEMPORARY_DIRECTORIES = ("/tmp", "/dev/shm")
RUNTIME_DIRECTORIES = ("/run/user", "/var/run/user")
FNM_LINKS = "fnm_multishells"  # fnm makes a link in such a directory for each shell, wherever that directory is


@dataclass
class UnitVariables:
    """What becomes of the shell's variables."""

    kept: dict[str, str] = field(default_factory=dict)
    need_credentials: list[str] = field(default_factory=list)  # left out, and there is no credential in their place
    notes: list[str] = field(default_factory=list)  # on each other one that is left out, changed, or may not last


def choose(environ: Mapping[str, str], credentials: Collection[str], pass_env: Iterable[str] = ()) -> UnitVariables:
    """Sort the shell's variables. `credentials` are the names that the service gets as systemd credentials.

    `pass_env` are the patterns in the user's `passEnv` settings. Any of those variables may be a secret.
    """
    mirrors = mirror_variables(environ)
    used = select(environ, USED_BY_THE_DAEMON) | inherited_variables(environ)
    used |= {name: environ[name] for name in mirrors}
    secrets = [secret for _, secret in secrets_in(environ)]
    not_needed = select(environ, OF_THE_LOGIN_SESSION, groups.SURROUNDING_SESSION)
    chosen = UnitVariables()
    for name, value in sorted((used | select(environ, pass_env)).items()):
        if name == "PATH" or name in credentials or name in not_needed:
            continue
        if not VALID_NAME.fullmatch(name):
            chosen.notes.append(f"{name} is left out, since systemd takes no such name. Set it in its tool's own file.")
        elif NOT_UTF8.search(value):
            chosen.notes.append(f"{name} is left out, since its value is not valid UTF-8.")
        elif name in mirrors and not mirrors[name].is_complete:
            chosen.need_credentials.append(name)
            without_secret = mirrors[name].text
            if without_secret and not _may_be_secret(name, without_secret, secrets):
                chosen.kept[name] = without_secret  # or packages would come from a public registry meanwhile
                chosen.notes.append(f"{name} is in the unit without its secret.")
        elif name not in used or _may_be_secret(name, value, secrets):
            chosen.need_credentials.append(name)
        else:
            chosen.kept[name] = value
    _leave_out_incomplete_git_config(chosen)
    _note_temporary_paths(chosen, environ)
    for setting in user_settings(environ).helpers:
        chosen.notes.append(
            f"Claude Code's {setting} gets only the unit's variables. "
            "If it needs more, such as VAULT_ADDR, put them into the `env` block of the same settings file."
        )
    chosen.kept["PATH"] = _lasting_path(environ, chosen.notes)
    return chosen


def _may_be_secret(name: str, value: str, secrets: Iterable[str]) -> bool:
    """Whether a value must stay out of the unit. `secrets` are those of the whole environment, which it may repeat."""
    if not value.strip():
        return False
    if value.startswith("/") and os.path.exists(value):  # noqa: PTH110 (False on any error)
        return False  # the path of a key. A key itself may begin with a slash too
    if SECRET_NAME.search(name) or select({name: value}, MAY_BE_SECRET):
        return True
    if SECRET_IN_A_VALUE.search(value) or KEY.search(value):
        return True
    return any(secret in value for secret in secrets)


def _leave_out_incomplete_git_config(chosen: UnitVariables) -> None:
    """Leave out `GIT_CONFIG_COUNT` while a key or value that it counts is missing, since git would refuse to run."""
    missing = [name for name in chosen.need_credentials if name.startswith(("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"))]
    if missing and "GIT_CONFIG_COUNT" in chosen.kept:
        del chosen.kept["GIT_CONFIG_COUNT"]
        chosen.notes.append(f"GIT_CONFIG_COUNT is left out until there is a credential for {', '.join(missing)}.")


def _note_temporary_paths(chosen: UnitVariables, environ: Mapping[str, str]) -> None:
    """Leave out the temporary paths that the service can do without, and warn of the others."""
    for name, value in list(chosen.kept.items()):
        if not _is_temporary(value, environ):
            continue
        if name == "SSH_AUTH_SOCK":
            # An agent in the runtime directory, such as gpg's or the desktop's, comes back at the same path.
            if _is_within(value, TEMPORARY_DIRECTORIES):
                del chosen.kept[name]
                chosen.notes.append(
                    f"{name} is left out, since it ends with this session. "
                    "The service borrows the ssh agent of your latest `sequantctl` command."
                )
        elif name == "TMPDIR":
            del chosen.kept[name]
            if Path(value) != Path("/tmp"):
                chosen.notes.append(f"{name} is left out, since a reboot removes {value}.")
        else:
            chosen.notes.append(f"{name} names {value}, which a reboot removes. Move that, and install again.")


def _lasting_path(environ: Mapping[str, str], notes: list[str]) -> str:
    """Return `PATH` without the entries that a reboot removes. One that is a link gives way to where it leads."""
    entries = []
    for entry in environ.get("PATH", os.defpath).split(":"):
        if NOT_UTF8.search(entry):
            notes.append(f"PATH lacks {entry!a}, since a unit holds only UTF-8.")
        elif _is_temporary(entry, environ):
            real = os.path.realpath(entry)
            if _is_temporary(real, environ) or NOT_UTF8.search(real) or not os.path.isdir(real):  # noqa: PTH112
                notes.append(f"PATH lacks {entry}, which a reboot removes.")
            else:
                notes.append(f"PATH has {real} in place of {entry}, which a reboot removes.")
                entries.append(real)
        else:
            entries.append(entry)
    return ":".join(dict.fromkeys(entries)) or os.defpath


def _is_temporary(path: str, environ: Mapping[str, str]) -> bool:
    """Whether a path is in a directory that a reboot empties.

    A directory that holds the home does not count: nothing there would outlast a reboot, the unit included.
    """
    if not path.startswith("/"):
        return False
    if FNM_LINKS in Path(path).parts:
        return True
    directories = [*TEMPORARY_DIRECTORIES, *RUNTIME_DIRECTORIES]
    if environ.get("XDG_RUNTIME_DIR"):
        directories.append(environ["XDG_RUNTIME_DIR"])
    home = Path(environ.get("HOME", "/"))
    return _is_within(path, [directory for directory in directories if not home.is_relative_to(directory)])


def _is_within(path: str, directories: Iterable[str]) -> bool:
    return any(Path(path).is_relative_to(directory) for directory in directories)
