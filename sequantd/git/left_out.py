"""Keeps lists of the files in a worktree that the daemon's commits leave out."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.git import file_types

# These lists can be long, and mean something only while the worktree lasts, so they are kept in its git directory.
UNTRACKED = "sequantd-untracked"
DIGESTS = "sequantd-untracked-digests"
COPIED = "sequantd-copied"
HELD_BACK = "sequantd-held-back"
OF_SERVICES = "sequantd-of-services"


@dataclass(frozen=True)
class LeftOut:
    """The files left out: copies from the user's checkout, and what was untracked before a writing phase began."""

    worktree: Path
    git_dir: Path

    @property
    def paths(self) -> set[bytes]:
        return self.untracked | self.copied

    @property
    def copied(self) -> set[bytes]:
        """The copies. They may hold secrets, so they are left out whatever an agent does with them."""
        return self._read(COPIED)

    @property
    def untracked(self) -> set[bytes]:
        """What setup, a check, a hook or a person left there. An agent makes one its own by editing or staging it."""
        return self._read(UNTRACKED)

    @property
    def held_back(self) -> set[bytes]:
        """An agent's files that cannot be committed yet. They are never taken for leftovers."""
        return self._read(HELD_BACK)

    def add_copied(self, names: Iterable[bytes]) -> None:
        self._write(COPIED, self.copied | set(names))

    def remove_copied(self, names: Iterable[bytes]) -> None:
        self._write(COPIED, self.copied - set(names))

    async def set_untracked(self, names: Collection[bytes]) -> None:
        names = set(names) - self.held_back
        digests = await self._digests(names)
        replace_file(self.git_dir / DIGESTS, json.dumps(digests).encode())
        self._write(UNTRACKED, names)

    def remove_untracked(self, names: Iterable[bytes]) -> None:
        self._write(UNTRACKED, self.untracked - set(names))

    def set_held_back(self, names: Collection[bytes]) -> None:
        self._write(HELD_BACK, names)

    def add_of_services(self, names: Iterable[bytes]) -> None:
        """Record what a service made. It goes on writing its logs and data while an agent works."""
        self._write(OF_SERVICES, self._read(OF_SERVICES) | set(names))

    async def edited(self) -> set[bytes]:
        """Return those of `untracked` that have changed since they were recorded, except a service's."""
        recorded = read_json(self.git_dir / DIGESTS)
        now = await self._digests(self.untracked - self._read(OF_SERVICES))
        return {os.fsencode(name) for name, found in now.items() if found != recorded.get(name, found)}

    async def _digests(self, names: Collection[bytes]) -> dict[str, str]:
        def compute() -> dict[str, str]:
            return {name: digest(self.worktree / name) for name in map(os.fsdecode, names)}

        return await trio.to_thread.run_sync(compute)

    def _read(self, name: str) -> set[bytes]:
        path = self.git_dir / name
        if not path.exists():
            return set()
        return split_paths(path.read_bytes())

    def _write(self, name: str, paths: Collection[bytes]) -> None:
        replace_file(self.git_dir / name, b"\0".join(paths))


def digest(path: Path) -> str:
    """Return a text that changes whenever the content of a file, a link or a nested repository does."""
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if path.is_dir():
        sources = (
            child for child in path.iterdir() if child.name != ".git" and not file_types.can_be_made_again(child)
        )
        children = {child.name: digest(child) for child in sources}
        return hashlib.sha256(json.dumps(children, sort_keys=True).encode()).hexdigest()
    if not path.is_file() or not os.access(path, os.R_OK):
        return "no file"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def split_paths(listing: bytes) -> set[bytes]:
    """Return the paths in the output of a git command that was given `-z`."""
    return set(listing.split(b"\0")) - {b""}


def read_json(path: Path) -> dict[str, str]:
    """Return the mapping in a file, or an empty one if there is no such file."""
    if not path.exists():
        return {}
    mapping: dict[str, str] = json.loads(path.read_bytes())
    return mapping


def replace_file(path: Path, data: bytes) -> None:
    """Write a file so that a crash leaves either the old content or the new."""
    partial = path.with_name(f"{path.name}.new")
    partial.write_bytes(data)
    partial.replace(path)
