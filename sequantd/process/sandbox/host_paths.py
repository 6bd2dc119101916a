"""What a sandbox shows of the machine: the system, and the toolchains that a person keeps in their home."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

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

# Each repository has its own of these, so that what an agent leaves in one is never run outside the sandbox. Each is
# listed with its usual place, and with its place as `locate` takes it if a variable can move it.
CACHES = {
    ".cache": "$XDG_CACHE_HOME",
    ".npm": None,
    ".yarn/berry": None,
    ".bun/install/cache": None,
    ".cargo/registry": "$CARGO_HOME/registry",
    ".cargo/git": "$CARGO_HOME/git",
    "go/pkg": None,
    ".m2/repository": None,
    ".gradle/caches": "$GRADLE_USER_HOME/caches",
    ".nuget/packages": None,
    PNPM_STORE: None,
}
# These hold credentials beside their caches. A sandbox gets empty ones, with only the parts that are listed elsewhere.
EMPTIED = ("$CARGO_HOME", "$GRADLE_USER_HOME")

# Hidden even if a directory above them is shown.
SECRETS = (
    ".ssh",
    ".aws",
    ".gnupg",
    ".azure",
    ".kube",
    ".docker",
    ".config/gh",
    ".config/glab-cli",
    ".python-gitlab.cfg",
    ".config/tea",
    ".tea",
    ".local/share/forgejo-cli",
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

BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")  # what the programs in a `bin` need
VENV_HOME = re.compile(r"^home *= *(/.*)", re.M)  # in pyvenv.cfg: the `bin` of the Python that the venv was made from


def within(path: Path | str, directories: Iterable[Path]) -> bool:
    """Return whether a path is one of the directories, or is inside one."""
    # `is_relative_to` for each pair would hold up the event loop at every start.
    return f"{path}/".startswith(tuple(str(directory).rstrip("/") + "/" for directory in directories))


def linked_from(directory: Path) -> Iterator[Path]:
    """Yield the programs that the links in a directory lead to, and what those need."""
    for path in directory.glob("*"):
        if not path.is_symlink() or not os.path.isfile(path):  # noqa: PTH113 (False on any error)
            continue
        program = path.resolve()
        if program.parent.name == "bin":
            yield from with_its_libraries(program.parent)
        else:
            yield program


def installation(program: Path) -> Iterator[Path]:
    """Yield the paths that a program needs, both where it is and, if it is a link, where that leads."""
    yield from with_its_libraries(program.parent)
    real = program.resolve()
    if real != program:
        yield from with_its_libraries(real.parent)


def with_its_libraries(directory: Path) -> Iterator[Path]:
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
