"""Gives each repository a lasting place for the toolchains that tools fetch on demand.

In a sandbox, the repository's own directory stands where the tool looks. The user's is shown read-only under
`USERS_OWN`, and the repository's has a link to each version in it. So a tool finds what the user has installed, can
install more beside that, and changes nothing that is run outside the sandbox.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from sequantd.process.mirrors.files import locate
from sequantd.process.sandbox.mounts import Mount, read_only

USERS_OWN = Path("/run/sequantd/installed")
MOVED = Path("/run/sequantd/toolchains")


def _without_self_update(settings: bytes) -> bytes:
    """Return rustup's settings, so that installing a toolchain does not try to replace the user's rustup."""
    return b'auto_self_update = "disable"\n' + re.sub(rb"(?m)^auto_self_update\b.*", b"", settings)


@dataclass(frozen=True)
class Toolchain:
    """A directory in which a tool installs versions. The patterns are relative to it, and `*` matches one name."""

    name: str
    place: str  # as `locate` takes it
    variable: str | None = None  # which overrides the place
    # Directories that the tool adds to, or that it would not accept as links. Their entries are linked one by one.
    opened: tuple[str, ...] = ()
    copied: tuple[str, ...] = ()  # files that the tool rewrites
    ignored: tuple[str, ...] = ()  # locks and unfinished downloads
    edits: Mapping[str, Callable[[bytes], bytes]] = field(default_factory=dict)  # of copied files
    # Its place is inside a cache, where a mount would follow an agent's links. So `variable` leads to another.
    moved: bool = False

    def users_directory(self, variables: Mapping[str, str]) -> Path:
        directory = locate(f"${self.variable}", variables) or locate(self.place, variables)
        assert directory
        return directory

    def place_in_sandbox(self, users: Path) -> Path:
        return MOVED / self.name if self.moved else users

    def mounts(self, users: Path, caches: Path) -> dict[Path, Mount]:
        """Bring the repository's directory up to date with the user's, and return the mounts for both."""
        own = caches / "toolchains" / self.name
        own.mkdir(parents=True, exist_ok=True)
        _update(self, users, own)
        mounts: dict[Path, Mount] = {self.place_in_sandbox(users): ("--bind", str(own))}
        if os.path.isdir(users):  # noqa: PTH112 (False on any error)
            mounts[USERS_OWN / self.name] = read_only(users)
        return mounts


ON_DEMAND = (
    Toolchain(
        "uv-python",
        "$XDG_DATA_HOME/uv/python",
        "UV_PYTHON_INSTALL_DIR",
        opened=("*", "*/lib", "*/lib/python*"),
        # `uv python install` writes these even if the version is there already.
        copied=("*/BUILD", "*/lib/python*/EXTERNALLY-MANAGED", "*/lib/python*/_sysconfigdata*"),
        ignored=(".*",),
    ),
    Toolchain("uv-tools", "$XDG_DATA_HOME/uv/tools", ignored=(".*",)),
    Toolchain(
        "rustup",
        ".rustup",
        "RUSTUP_HOME",
        opened=("toolchains", "update-hashes"),
        copied=("settings.toml", "update-hashes/*"),
        ignored=("tmp", "downloads"),
        edits={"settings.toml": _without_self_update},
    ),
    Toolchain(
        "mise",
        "$XDG_DATA_HOME/mise",
        "MISE_DATA_DIR",
        opened=("*", "installs/*", "installs/*/*"),
        copied=("migrations/*", "installs/.*", "installs/*/.*", "shims/.*"),
        ignored=("downloads",),
    ),
    Toolchain("mise-state", ".local/state/mise", opened=("*",), copied=("*", "*/*")),
    Toolchain(
        "nvm",
        ".nvm",
        "NVM_DIR",
        opened=("versions", "versions/*", "versions/*/*", "alias", "alias/*"),
        copied=("alias/*", "alias/*/*"),
        ignored=(".cache",),
    ),
    Toolchain(
        "corepack",
        "$XDG_CACHE_HOME/node/corepack",
        "COREPACK_HOME",
        opened=("v1", "v1/*"),
        copied=("lastKnownGood.json",),
        moved=True,
    ),
    Toolchain("pnpm", "$XDG_DATA_HOME/pnpm/.tools", opened=("*",)),
    Toolchain("maven-wrapper", ".m2/wrapper", opened=("dists", "dists/*")),
    Toolchain(
        "gradle-wrapper",
        "$GRADLE_USER_HOME/wrapper",
        opened=("dists", "dists/*", "dists/*/*"),
        ignored=("dists/*/*/*.lck", "dists/*/*/*.part"),
    ),
    Toolchain("gradle-jdks", "$GRADLE_USER_HOME/jdks", ignored=("*.lock", "*.part")),
)


@dataclass
class _Sharing:
    """Links what the user has of a toolchain into a repository's directory. What a sandbox has put there stays.

    A sandbox writes in that directory, so it is reached only through descriptors, and no link in it is followed.
    """

    toolchain: Toolchain
    earlier: set[str]  # the entries that were made for the user's, by relative path
    shared: set[str] = field(default_factory=set)  # the same, from now on

    def share_directory(self, users: str, own: int, prefix: str = "") -> None:
        with suppress(OSError), os.scandir(users) as entries:
            for entry in entries:
                name = prefix + entry.name
                if not _matches(name, self.toolchain.ignored):
                    with suppress(OSError):  # a sandbox has put something in its way, which harms only itself
                        self._share(entry, own, name)

    def _share(self, entry: os.DirEntry[str], own: int, name: str) -> None:
        toolchain = self.toolchain
        is_opened = entry.is_dir(follow_symlinks=False) and _matches(name, toolchain.opened)
        if name in self.earlier:
            self.shared.add(name)
        with suppress(FileExistsError):
            if is_opened:
                os.mkdir(entry.name, dir_fd=own)
            elif entry.is_symlink():  # an alias, such as `20` for `20.1.0`
                os.symlink(os.readlink(entry), entry.name, dir_fd=own)  # noqa: PTH115
            elif entry.is_file() and _matches(name, toolchain.copied):
                _copy_if_newer(Path(entry), own, toolchain.edits.get(name, bytes))
            else:
                os.symlink(f"{USERS_OWN}/{toolchain.name}/{name}", entry.name, dir_fd=own)
            self.shared.add(name)
        if is_opened:
            with _opened([entry.name], own) as inner:
                self.share_directory(entry.path, inner, f"{name}/")


def _update(toolchain: Toolchain, users: Path, own: Path) -> None:
    """Share what the user has, and take away what they have removed."""
    record = own.with_suffix(".json")  # out of a sandbox's reach
    earlier = set()
    with suppress(OSError, ValueError):
        earlier = set(json.loads(record.read_text()))
    sharing = _Sharing(toolchain, earlier)
    with _opened([str(own)], None) as root:
        sharing.share_directory(str(users), root)
        for name in sorted(earlier - sharing.shared, reverse=True):  # a directory after its entries
            *directories, last = name.split("/")
            with suppress(OSError), _opened(directories, root) as parent:
                _remove(last, parent)
    if sharing.shared != earlier:
        record.write_text(json.dumps(sorted(sharing.shared)))


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    depth = name.count("/")
    return any(pattern.count("/") == depth and fnmatchcase(name, pattern) for pattern in patterns)


@contextmanager
def _opened(directories: Sequence[str], start: int | None) -> Iterator[int]:
    """Open each directory inside the one before it, and provide the last. None of them may be a link."""
    with ExitStack() as stack:
        for directory in directories:
            start = os.open(directory, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=start)
            stack.callback(os.close, start)
        assert start is not None
        yield start


def _remove(name: str, parent: int) -> None:
    """Remove a link, a copy, or a directory that is empty."""
    try:
        os.unlink(name, dir_fd=parent)
    except IsADirectoryError:
        os.rmdir(name, dir_fd=parent)


def _copy_if_newer(source: Path, parent: int, edit: Callable[[bytes], bytes]) -> None:
    """Raises `FileExistsError` if the file that is there already is as new."""
    with suppress(FileNotFoundError):
        if os.lstat(source.name, dir_fd=parent).st_mtime >= source.stat().st_mtime:
            raise FileExistsError
    unfinished = f".{source.name}.new"
    with suppress(FileNotFoundError):
        os.unlink(unfinished, dir_fd=parent)
    descriptor = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)
    with os.fdopen(descriptor, "wb") as file:
        file.write(edit(source.read_bytes()))
    os.rename(unfinished, source.name, src_dir_fd=parent, dst_dir_fd=parent)
