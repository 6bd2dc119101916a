"""The user's files that configure package managers, and the certificates and directories that those name."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from sequantd.process.mirrors.credentials import (
    Cleaned,
    Cleaner,
    clean_bunfig,
    clean_script,
    clean_settings,
    clean_xml,
)
from sequantd.process.mirrors.local_settings import (
    clean_go_settings,
    clean_gradle_settings,
    clean_python_project_settings,
)
from sequantd.process.mirrors.variables import mirror_variables
from sequantd.process.sandbox.host_paths import SECRETS, within

MAX_BYTES = 100_000  # a larger file is withheld unread
MAX_CERTIFICATE_BYTES = 5_000_000

# In these lists a path starts from the home, or from a variable's value or else its default.
DEFAULTS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_CACHE_HOME": ".cache",
    "CARGO_HOME": ".cargo",
    "GRADLE_USER_HOME": ".gradle",
}
PNPM_CONFIG = "$XDG_CONFIG_HOME/pnpm/rc"
CONFIGS: dict[str, Cleaner] = {
    "$XDG_CONFIG_HOME/pip/pip.conf": clean_settings,
    ".pip/pip.conf": clean_settings,
    "$PIP_CONFIG_FILE": clean_settings,
    "$XDG_CONFIG_HOME/uv/uv.toml": clean_settings,
    "$UV_CONFIG_FILE": clean_settings,
    "$XDG_CONFIG_HOME/pypoetry/config.toml": clean_python_project_settings,
    "$XDG_CONFIG_HOME/pdm/config.toml": clean_python_project_settings,
    ".npmrc": clean_settings,
    "$NPM_CONFIG_USERCONFIG": clean_settings,
    "$NPM_CONFIG_GLOBALCONFIG": clean_settings,
    PNPM_CONFIG: clean_settings,
    "$XDG_CONFIG_HOME/pnpm/config.yaml": clean_settings,
    ".yarnrc": clean_settings,
    ".yarnrc.yml": clean_settings,
    ".bunfig.toml": clean_bunfig,
    "$XDG_CONFIG_HOME/.bunfig.toml": clean_bunfig,
    "$CARGO_HOME/config.toml": clean_settings,
    "$CARGO_HOME/config": clean_settings,
    "$XDG_CONFIG_HOME/go/env": clean_go_settings,
    "$GOENV": clean_go_settings,
    ".m2/settings.xml": clean_xml,
    ".m2/toolchains.xml": clean_xml,
    "$GRADLE_USER_HOME/gradle.properties": clean_gradle_settings,
    "$GRADLE_USER_HOME/init.gradle": clean_script,
    "$GRADLE_USER_HOME/init.gradle.kts": clean_script,
}
GRADLE_SCRIPTS = "$GRADLE_USER_HOME/init.d"
MAVEN_SETTINGS_OPTION = re.compile(r"(?:^|\s)(?:-s|-gs|--settings|--global-settings)[\s=]+(/\S+)")

# Files that hold only credentials, each with what shows that it has some for installing, and not just for publishing.
LOGINS = {
    "$XDG_CONFIG_HOME/pypoetry/auth.toml": r"http-basic|certificates",
    "$XDG_CONFIG_HOME/pnpm/auth.ini": r"\S",
    "$XDG_DATA_HOME/uv/credentials/credentials.toml": r"\S",
    "$CARGO_HOME/credentials.toml": r"\[registries",
    "$CARGO_HOME/credentials": r"\[registries",
    ".m2/settings-security.xml": r"\S",
}
NETRC = ".netrc"
HOST = re.compile(r"https?://(?:[^/\s]*@)?([\w.-]+)")

# Variables that name a file of versions. A repository's programs have one only if its settings say so.
PINS = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT", "UV_OVERRIDE")
# The settings whose values are files that a package manager reads. A cache or a prefix is not among them.
NAMES_A_PATH = re.compile(
    r"""(cert\w{0,12}|ca_?file\w{0,5}|cainfo|ca[_-]bundle|key_?file\w{0,5}|(trust|key)store|privatekey|jdkhome
    |find[_-]links|constraints?|overrides?|directory|local-registry|json_url
    |java\.home|installations\.paths)["']?[\s=:>]
    (?P<value>.*(\n[ \t]+[/~].*)*)""",
    re.I | re.X,
)
PATH = re.compile(r"""(?<![^\s"'=>\[,])(~?/[^\s"'<>,\]]+)""")
QUOTED_PATH = re.compile(r"""["'](~?/[^"']+)["']""")
FILE_URL = re.compile(r"""file://(?:localhost)?(/[^\s"'<>,|\]]+)""")
MOVES_A_CACHE = re.compile(
    r"""^[ \t]*(GO(MODCACHE|CACHE|PATH)|(cache|store|global)[_-]?(dir|folder)|cache)[ \t=:"']+(?P<path>[/~$][^"'\n]*).*
    |<localRepository>(?P<element>[^<]*)</localRepository>""",
    re.I | re.M | re.X,
)
HOME_REFERENCE = re.compile(r"\$\{(user\.home|env\.HOME|HOME)\}")


@dataclass(frozen=True)
class MirrorFiles:
    """The files that matter to the package managers of programs with certain variables."""

    configs: dict[Path, Cleaned]
    named: list[Path]  # certificates, constraints, and mirrors on disk
    logins: list[Path]  # files of credentials, and private keys

    @classmethod
    def find(cls, variables: Mapping[str, str], untrusted: Collection[Path] = ()) -> "MirrorFiles":
        """Find them. Nothing is read in the `untrusted` directories, where a file could name any other."""
        home = Path(variables.get("HOME", "/nonexistent"))

        def is_trusted(path: Path) -> bool:
            return not within(path, untrusted)

        configs = {}
        for config, cleaner in _configs(variables):
            if _is_file(config) and is_trusted(config):
                configs[config] = _clean(config, cleaner)
        names = [*mirror_variables(variables), *PINS]
        texts = [f"{name}={variables[name]}" for name in names if name in variables]
        texts += [cleaned.text for cleaned in configs.values()]

        logins = []
        for name, pattern in LOGINS.items():
            path = locate(name, variables)
            if path and is_trusted(path) and re.search(pattern, read_text(path)):
                logins.append(path)
                texts.append(read_text(path))
        hosts = {host for text in texts for host in HOST.findall(text)}
        if hosts.intersection(read_text(home / NETRC).split()):
            logins.append(home / NETRC)

        named = []
        for path in filter(is_trusted, _named_paths(texts, home)):
            if _is_private_key(path) or within(path, {home / name for name in SECRETS}):
                logins.append(path)
            else:
                named.append(path)
        return cls(configs, named, logins)


def locate(name: str, variables: Mapping[str, str]) -> Path | None:
    """Return the path that an entry of the lists stands for, or None if that takes a variable which is not set."""
    home = Path(variables.get("HOME", "/nonexistent"))
    if not name.startswith("$"):
        return home / name
    variable, _, rest = name.removeprefix("$").partition("/")
    value = variables.get(variable) or variables.get(variable.lower(), "")
    if value.startswith(("/", "~/")):
        return Path(os.path.normpath(home / value.removeprefix("~/") / rest))
    if variable in DEFAULTS:
        return home / DEFAULTS[variable] / rest
    return None


def is_passed(path: Path, shown: Collection[Path], home: Path) -> bool:
    """Return whether the settings show a file with its credentials: they name it, or its tool's own directory."""
    return path in shown or (path.parent in shown and path.parent not in (home, home / ".config"))


def with_caches_in_reach(text: str, writable: Collection[Path], home: Path) -> str:
    """Return a config without the settings that move a cache out of `writable`. Its tool then uses the usual place."""

    def unless_out_of_reach(setting: re.Match[str]) -> str:
        name = HOME_REFERENCE.sub("~", setting["path"] or setting["element"]).strip()
        return setting[0] if within(home / name.removeprefix("~/"), writable) else ""

    return MOVES_A_CACHE.sub(unless_out_of_reach, text)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Return the start of a file, or nothing if it cannot be read."""
    if not _is_file(path):
        return ""
    with path.open("rb") as file:
        return file.read(limit).decode(errors="surrogateescape")


def _configs(variables: Mapping[str, str]) -> Iterator[tuple[Path, Cleaner]]:
    for name, cleaner in CONFIGS.items():
        path = locate(name, variables)
        if path:
            yield path, cleaner
    for option in MAVEN_SETTINGS_OPTION.findall(variables.get("MAVEN_ARGS", "")):
        yield Path(option), clean_xml
    scripts = locate(GRADLE_SCRIPTS, variables)
    if scripts and os.access(scripts, os.R_OK):
        for path in sorted(scripts.glob("*.gradle*")):
            yield path, clean_script


def _clean(path: Path, cleaner: Cleaner) -> Cleaned:
    data = path.read_bytes() if path.stat().st_size <= MAX_BYTES else None
    if data is None:
        return Cleaned(is_complete=False)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return cleaner(data.decode("utf-16", errors="replace"))
    if b"\0" in data:
        return Cleaned(is_complete=False)  # in such an encoding no secret would be recognised
    return cleaner(data.decode(errors="surrogateescape"))


def _named_paths(texts: Iterable[str], home: Path) -> list[Path]:
    """Return the existing files and directories that settings name."""
    names: list[str] = []
    for text in texts:
        text = HOME_REFERENCE.sub(lambda _: str(home), text)
        names += map(unquote, FILE_URL.findall(text))
        for setting in NAMES_A_PATH.finditer(text):
            value = setting["value"].lstrip("= \t").rstrip()
            if value.startswith(("/", "~/")):
                names.append(value)  # it may have spaces
            names += PATH.findall(value.partition(" -")[0]) + QUOTED_PATH.findall(value)
    paths = {Path(os.path.normpath(home / name.removeprefix("~/"))) for name in names}
    return sorted(filter(os.path.exists, paths))


def _is_private_key(path: Path) -> bool:
    is_key_store = path.suffix in (".p12", ".pfx", ".jks") and "trust" not in path.name.lower()
    return is_key_store or "PRIVATE KEY-----" in read_text(path, MAX_CERTIFICATE_BYTES)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113 (False on any error)
