"""What of the machine a sandbox shows: the system, and the toolchains that a person keeps in their home."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sequantd.variables import CERTIFICATES

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/home/linuxbrew"),
)
PNPM_STORE = ".local/share/pnpm/store"
TOOLCHAINS = (
    *(".nvm", ".volta", ".bun", ".deno", ".fnm", ".pyenv", ".rbenv", ".asdf", ".sdkman", ".rustup"),
    *(".cargo/bin", "sdk"),
    *(".nix-profile", ".local/pipx", ".local/share/pipx", ".local/share/uv/python", ".local/share/uv/tools"),
    *(".local/share/mise", ".local/state/mise", ".local/share/fnm", ".local/share/direnv", ".local/share/pypoetry"),
    *(".config/mise", ".config/direnv", ".tool-versions"),
)
# Each repository has its own of these, so that what an agent leaves in one is never run outside the sandbox.
CACHES = (
    *(".cache", ".npm", ".yarn/berry", ".bun/install/cache", ".cargo/registry", ".cargo/git", "go/pkg"),
    *(".m2/repository", ".gradle", ".nuget/packages", PNPM_STORE),
)
SECRETS = (
    *(".ssh", ".aws", ".gnupg", ".azure", ".kube", ".docker", ".config/gh", ".config/gcloud", ".config/git"),
    *(".git-credentials", ".netrc", ".pypirc", ".npmrc", ".claude", ".claude.json", ".local/share/keyrings"),
)
# Which say where packages come from. They are shown without the lines that sign in there.
REGISTRIES = (
    ".npmrc",
    ".yarnrc.yml",
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".config/uv/uv.toml",
    ".cargo/config.toml",
)
SIGNS_IN = re.compile(
    r"^(?!.*\$\{)[^=\n]*(_auth|auth-?ident|token|password|secret|\bkey(file)?)\s*[=:].*$", re.I | re.M
)
USER_INFO = re.compile(r"(?<=://)[^/\s$]*@")
BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")


def installed(variables: Mapping[str, str]) -> Iterator[Path]:
    home = Path(variables.get("HOME", "/"))
    yield from (home / name for name in TOOLCHAINS)
    yield Path("/etc/resolv.conf").resolve()
    yield from (Path(variables[name]) for name in CERTIFICATES if variables.get(name, "").startswith("/"))
    yield from installation(Path(sys.executable))
    if git := shutil.which("git"):  # by the daemon's own PATH. It may be a link to somewhere that PATH does not name
        yield from installation(Path(git).absolute())
    for directory in (Path(entry) for entry in variables.get("PATH", "").split(":") if entry.startswith("/")):
        yield from _around(directory)
        if directory in (home / "bin", home / ".local/bin"):  # where people link their own tools
            yield from linked_from(directory)


def linked_from(directory: Path) -> Iterator[Path]:
    for program in (path.resolve() for path in directory.glob("*") if path.is_symlink() and os.path.isfile(path)):  # noqa: PTH113
        yield from _around(program.parent) if program.parent.name == "bin" else [program]


def installation(program: Path) -> Iterator[Path]:
    for each in dict.fromkeys((program, program.resolve())):
        yield from _around(each.parent)


def without_sign_ins(text: str) -> str:
    """A line that takes its secret from a variable stays, since `passEnv` decides about that."""
    return USER_INFO.sub("", SIGNS_IN.sub("", text))


def _around(directory: Path) -> Iterator[Path]:
    """A directory of programs, and what they need. Not all that is beside it, which may be a whole home."""
    yield directory
    if directory.name == "shims":  # of pyenv, rbenv or asdf
        yield directory.parent
    if directory.name == "bin":
        yield from (directory.parent / name for name in BESIDE_BIN)
        yield from [directory.parent / "share"] if directory.parent.name != ".local" else []
        with suppress(OSError):
            for base in re.findall(r"^home *= *(/.*)", (directory.parent / "pyvenv.cfg").read_text(), re.M):
                yield from (Path(os.path.dirname(base), name) for name in ("bin", *BESIDE_BIN))  # noqa: PTH120
