"""Gives each repository a lasting place for the toolchains that tools fetch on demand.

In a sandbox, the repository's own directory stands where the tool looks. The user's is shown read-only under
`USERS_OWN`, and the repository's has a link to each version in it. So a tool finds what the user has installed, can
install more beside that, and changes nothing that is run outside the sandbox.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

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
        self._share(users, own)
        mounts: dict[Path, Mount] = {self.place_in_sandbox(users): ("--bind", str(own))}
        if os.path.isdir(users):  # noqa: PTH112 (False on any error)
            mounts[USERS_OWN / self.name] = read_only(users)
        return mounts

    def _share(self, users: Path, own: Path) -> None:
        """Link what the user has into `own`, and unlink what they have removed. What a sandbox has put there stays."""
        record = own.with_suffix(".json")  # out of a sandbox's reach
        earlier = []
        with suppress(OSError, ValueError):
            earlier = json.loads(record.read_text())
        shared = list(self._entries(users, PurePath()))
        for name in sorted(set(map(PurePath, earlier)).difference(shared), reverse=True):  # a directory after its own
            with suppress(OSError), _parent_of(name, own) as parent:
                _unshare(name.name, parent)
        for name in shared:
            with suppress(OSError), _parent_of(name, own) as parent:
                self._share_entry(users, name, parent)
        names = list(map(str, shared))
        if names != earlier:
            record.write_text(json.dumps(names))

    def _entries(self, users: Path, directory: PurePath) -> Iterator[PurePath]:
        """Yield what is to be shared, each directory before its entries."""
        with suppress(OSError):
            for path in sorted((users / directory).iterdir()):
                name = directory / path.name
                if _matches(name, self.ignored):
                    continue
                yield name
                if self._is_opened(users, name):
                    yield from self._entries(users, name)

    def _is_opened(self, users: Path, name: PurePath) -> bool:
        return _matches(name, self.opened) and (users / name).is_dir() and not (users / name).is_symlink()

    def _share_entry(self, users: Path, name: PurePath, parent: int) -> None:
        """Raises `FileExistsError` if the repository has the entry already."""
        source = users / name
        if self._is_opened(users, name):
            os.mkdir(name.name, dir_fd=parent)
        elif source.is_symlink():  # an alias, such as `20` for `20.1.0`
            os.symlink(source.readlink(), name.name, dir_fd=parent)
        elif _matches(name, self.copied) and source.is_file():
            _copy_if_newer(source, parent, self.edits.get(str(name), bytes))
        else:
            os.symlink(USERS_OWN / self.name / name, name.name, dir_fd=parent)


ON_DEMAND = (
    Toolchain(
        "uv-python",
        "$XDG_DATA_HOME/uv/python",
        "UV_PYTHON_INSTALL_DIR",
        opened=("*",),
        copied=("*/BUILD",),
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
        opened=("*", "installs/*"),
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


def _matches(name: PurePath, patterns: tuple[str, ...]) -> bool:
    return any(PurePath("/", name).match(f"/{pattern}") for pattern in patterns)


@contextmanager
def _parent_of(name: PurePath, root: Path) -> Iterator[int]:
    """Open the directory under `root` that holds `name`. It follows no link, since a sandbox writes there."""
    descriptor = os.open(root, os.O_DIRECTORY)
    try:
        for part in name.parent.parts:
            inner = os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def _unshare(name: str, parent: int) -> None:
    """Remove a link, a copy, or a directory that is empty."""
    try:
        os.unlink(name, dir_fd=parent)
    except IsADirectoryError:
        os.rmdir(name, dir_fd=parent)


def _copy_if_newer(source: Path, parent: int, edit: Callable[[bytes], bytes]) -> None:
    with suppress(FileNotFoundError):
        if os.lstat(source.name, dir_fd=parent).st_mtime >= source.stat().st_mtime:
            return
    unfinished = f".{source.name}.new"
    with suppress(FileNotFoundError):
        os.unlink(unfinished, dir_fd=parent)
    descriptor = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)
    with os.fdopen(descriptor, "wb") as file:
        file.write(edit(source.read_bytes()))
    os.rename(unfinished, source.name, src_dir_fd=parent, dst_dir_fd=parent)
