"""What a sandbox shows of the machine: the system, and the toolchains that a person keeps in their home."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sequantd.variables import CERTIFICATES

# Shown read-only.
SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/home/linuxbrew",
)

# The paths in the next lists are relative to the user's home.

PNPM_STORE = ".local/share/pnpm/store"

# Shown read-only.
TOOLCHAINS = (
    ".nvm",
    ".volta",
    ".bun",
    ".deno",
    ".fnm",
    ".pyenv",
    ".rbenv",
    ".asdf",
    ".sdkman",
    ".rustup",
    ".cargo/bin",
    "sdk",
    ".nix-profile",
    ".local/pipx",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/mise",
    ".local/state/mise",
    ".local/share/fnm",
    ".local/share/direnv",
    ".local/share/pypoetry",
    ".config/mise",
    ".config/direnv",
    ".tool-versions",
)

# Each repository has its own of these, so that what an agent leaves in one is never run outside the sandbox.
CACHES = (
    ".cache",
    ".npm",
    ".yarn/berry",
    ".bun/install/cache",
    ".cargo/registry",
    ".cargo/git",
    "go/pkg",
    ".m2/repository",
    ".gradle",
    ".nuget/packages",
    PNPM_STORE,
)

# Hidden even if a directory above them is shown.
SECRETS = (
    ".ssh",
    ".aws",
    ".gnupg",
    ".azure",
    ".kube",
    ".docker",
    ".config/gh",
    ".config/gcloud",
    ".config/git",
    ".git-credentials",
    ".netrc",
    ".pypirc",
    ".npmrc",
    ".claude",
    ".claude.json",
    ".local/share/keyrings",
)

# These say where packages come from. They are shown without their credentials.
REGISTRIES = (
    ".npmrc",
    ".yarnrc.yml",
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".config/uv/uv.toml",
    ".cargo/config.toml",
)

CREDENTIAL_LINE = re.compile(
    r"^(?!.*\$\{)[^=\n]*(_auth|auth-?ident|token|password|secret|\bkey(file)?)\s*[=:].*$", re.I | re.M
)
USER_INFO = re.compile(r"(?<=://)[^/\s$]*@")
BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")  # what the programs in a `bin` need
VENV_HOME = re.compile(r"^home *= *(/.*)", re.M)  # in pyvenv.cfg: the `bin` of the Python that the venv was made from


def installed(variables: Mapping[str, str]) -> Iterator[Path]:
    """Yield the paths outside `SYSTEM` that programs with these variables need. Some may not exist."""
    home = Path(variables.get("HOME", "/"))
    for name in TOOLCHAINS:
        yield home / name
    yield Path("/etc/resolv.conf").resolve()
    for name in CERTIFICATES:
        if variables.get(name, "").startswith("/"):
            yield Path(variables[name])
    yield from installation(Path(sys.executable))
    git = shutil.which("git")  # by the daemon's own PATH. It may be a link to somewhere that PATH does not name
    if git:
        yield from installation(Path(git).absolute())
    personal = (home / "bin", home / ".local/bin")  # where people link their own tools
    for entry in variables.get("PATH", "").split(":"):
        if not entry.startswith("/"):
            continue
        directory = Path(entry)
        yield from _with_its_libraries(directory)
        if directory in personal:
            yield from linked_from(directory)


def linked_from(directory: Path) -> Iterator[Path]:
    """Yield the programs that the links in a directory lead to, and what those need."""
    for path in directory.glob("*"):
        if not path.is_symlink() or not os.path.isfile(path):  # noqa: PTH113 (False on any error)
            continue
        program = path.resolve()
        if program.parent.name == "bin":
            yield from _with_its_libraries(program.parent)
        else:
            yield program


def installation(program: Path) -> Iterator[Path]:
    """Yield the paths that a program needs, both where it is and, if it is a link, where that leads."""
    yield from _with_its_libraries(program.parent)
    real = program.resolve()
    if real != program:
        yield from _with_its_libraries(real.parent)


def without_credentials(text: str) -> str:
    """Return a package manager's config without its credentials.

    A line that takes its secret from a variable stays, since `passEnv` decides about that.
    """
    return USER_INFO.sub("", CREDENTIAL_LINE.sub("", text))


def _with_its_libraries(directory: Path) -> Iterator[Path]:
    """Yield a directory of programs, and what they need. That is not all that is beside it, which may be a home."""
    yield directory
    prefix = directory.parent
    if directory.name == "shims":  # of pyenv, rbenv or asdf
        yield prefix
    if directory.name != "bin":
        return
    for name in BESIDE_BIN:
        yield prefix / name
    if prefix.name != ".local":  # whose `share` holds the user's own data
        yield prefix / "share"
    with suppress(OSError):
        for python_bin in VENV_HOME.findall((prefix / "pyvenv.cfg").read_text()):
            python_prefix = os.path.dirname(python_bin)  # noqa: PTH120
            for name in ("bin", *BESIDE_BIN):
                yield Path(python_prefix, name)
