"""The bubblewrap sandbox around an agent, and around whatever runs its code. See `docs/security.md`.

It starts empty, and is shown only what is listed, since no list of what to hide is ever complete.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sequantd.process.sandbox import host_paths
from sequantd.process.sandbox.git_view import GitView
from sequantd.process.sandbox.mounts import EMPTY_DIRECTORY, EMPTY_FILE, Mount, generated, read_only, writable

ISOLATION = ("--unshare-user-try", "--unshare-ipc", "--cap-drop", "ALL", "--dev", "/dev")  # or root could unmount
OWN_PIDS = ("--unshare-pid", "--proc", "/proc")
SHARED_PIDS = ("--unshare-user", "--ro-bind", "/proc", "/proc")

# What a program prints when it may have needed something that the sandbox does not show.
DENIAL = re.compile(
    r"read-only file system|\bEROFS\b|permission denied|\bEACCES\b|operation not permitted|^bwrap: |[:`] not found\b"
    r"|command not found|\.sock\b|\.s\.PGSQL|\bE401\b"
    r"|(?<![\w.])/\w\S{0,300}: no such file|no such file[^\n/]{0,30}['\" ]/",
    re.I | re.M,
)
HINT = (
    "This ran in sequantd's sandbox. If it needs more than that shows, add to sandbox.read, sandbox.write or"
    ' sandbox.sockets, or set sandbox.mode, under "repos" in your own settings.'
)


@dataclass(frozen=True)
class Sandbox:
    """What a sandbox shows, beyond the system and the toolchains of `host_paths`."""

    bwrap: str  # the program's path
    worktree: Path
    caches: Path  # the repository's
    hidden: tuple[Path, ...] = ()  # even if a directory above them is shown
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    scratch: tuple[Path, ...] = ()  # empty, and gone with the command
    git: GitView | None = None  # without one, git finds no repository there
    own_pids: bool = True  # not for a service, which `down` has to be able to signal

    def around(self, variables: Mapping[str, str]) -> list[str]:
        """Return the bwrap command line that goes in front of a command which has these variables."""
        home = Path(variables.get("HOME", "/nonexistent"))
        arguments = [self.bwrap, *ISOLATION]
        if self.own_pids:
            arguments += OWN_PIDS
        else:
            arguments += SHARED_PIDS

        mounts = self._mounts(home, variables)
        for path in sorted(mounts, key=_depth):  # or a directory would cover what was mounted inside it
            arguments += [*mounts[path], str(path)]

        set_inside = {"TMPDIR": "/tmp", "pnpm_config_store_dir": str(home / host_paths.PNPM_STORE)}
        set_inside |= {name: value for name, value in variables.items() if name.startswith("LD_")}
        for name, value in set_inside.items():
            arguments += ["--setenv", name, value]
        return [*arguments, "--remount-ro", "/", "--chdir", str(self.worktree), "--"]

    def _mounts(self, home: Path, variables: Mapping[str, str]) -> dict[Path, Mount]:
        """Return what is mounted at each path. Of two mounts for one path, the later one here wins."""
        mounts = self._machine(home, variables)
        mounts |= self._caches(home, variables)
        mounts |= self._package_manager_configs(home)
        for path in map(_mountable, self.read):
            mounts[path] = read_only(path)
        for path in map(_mountable, self.write):
            mounts[path] = writable(path)
        shown = {*self.read, *self.write}
        for path in list(mounts):
            if _within(path.parent, shown) and os.path.islink(path):  # noqa: PTH114 (False on any error)
                del mounts[path]  # it is shown as the link that it is, such as a venv's `lib64`
        mounts[self.worktree] = ("--bind", str(self.worktree))
        mounts[self.worktree / ".git"] = read_only(self.worktree / ".git")
        if self.git:
            config_home = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
            mounts |= self.git.mounts(home, config_home, self._generated_files)
        return mounts | self._covers(home, mounts)

    def _machine(self, home: Path, variables: Mapping[str, str]) -> dict[Path, Mount]:
        """Return the mounts for the system and the toolchains, and for an empty home and temporary directories."""
        mounts: dict[Path, Mount] = {}
        for path in map(Path, host_paths.SYSTEM):
            if not path.exists():
                continue
            if path.is_symlink():
                mounts[path] = ("--symlink", str(path.readlink()))
            else:
                mounts[path] = read_only(path)

        shown = {*mounts, self.worktree}
        # `Path.exists` would raise for an entry of PATH that the user may not enter.
        present = set(filter(os.path.exists, host_paths.installed(variables)))
        for path in sorted(present, key=lambda path: (_depth(path), path)):
            if _within(path, shown):
                continue
            if not home.is_relative_to(path):  # an entry of PATH must not bring in the whole home
                mounts[path] = read_only(path)
                shown.add(path)

        for path in {home, Path("/tmp"), Path("/var/tmp"), *self.scratch} - {Path("/")}:
            mounts[path] = EMPTY_DIRECTORY
        return mounts

    def _caches(self, home: Path, variables: Mapping[str, str]) -> dict[Path, Mount]:
        """Return the mounts that put the repository's own caches in place of the user's."""
        places = {name: home / name for name in host_paths.CACHES}
        if variables.get("XDG_CACHE_HOME"):
            places[".cache"] = Path(variables["XDG_CACHE_HOME"])
        toolchains = {home / name for name in host_paths.TOOLCHAINS}
        mounts: dict[Path, Mount] = {}
        for name, place in places.items():
            # A toolchain is shown as it is, so there would be nowhere to put a cache that it does not have.
            if place.exists() or not _within(place, toolchains):
                own = self.caches / name.strip(".").replace("/", "-")
                own.mkdir(parents=True, exist_ok=True)
                mounts[place] = ("--bind", str(own))
        return mounts

    def _package_manager_configs(self, home: Path) -> dict[Path, Mount]:
        # pnpm would otherwise make its store in the worktree, to be able to link from it.
        texts = {".config/pnpm/rc": f"store-dir={home / host_paths.PNPM_STORE}\n"}
        for name in host_paths.REGISTRIES:
            if (home / name).is_file():
                texts[name] = host_paths.without_credentials((home / name).read_text(errors="replace"))
        return {home / name: generated(self._generated_files, text) for name, text in texts.items()}

    def _covers(self, home: Path, mounts: Mapping[Path, Mount]) -> dict[Path, Mount]:
        """Return empty mounts over the hidden paths and the user's secrets, where a mount above would show them."""
        shown_as_they_are = {path for path, mount in mounts.items() if mount[-1] == str(path)}
        secrets = [home / name for name in host_paths.SECRETS]
        covers = {}
        for path in (*self.hidden, *secrets):
            if not os.path.lexists(path) or path in mounts or not _within(path, shown_as_they_are):
                continue
            if path.is_dir():
                covers[path] = EMPTY_DIRECTORY
            else:
                covers[path] = EMPTY_FILE
        return covers

    @property
    def _generated_files(self) -> Path:
        return self.caches / "view"


def _depth(path: Path) -> int:
    return len(path.parts)


def _within(path: Path, directories: set[Path]) -> bool:
    """Return whether a path is one of the directories, or is inside one."""
    # `is_relative_to` for each pair would hold up the event loop at every start.
    return not directories.isdisjoint((path, *path.parents))


def _mountable(path: Path) -> Path:
    """Return the path, or where it leads if it is a link that is shown anyway, since that cannot be mounted on.

    `lib64` in a venv under /opt is such a link.
    """
    is_link = os.path.islink(path)  # noqa: PTH114 (False on any error)
    if is_link and any(path.is_relative_to(directory) for directory in host_paths.SYSTEM):
        return path.resolve()
    return path
