"""The bubblewrap sandbox around an agent, and around whatever runs its code. See `docs/reference/sandbox.md`.

It starts empty, and is shown only what is listed, since no list of what to hide is ever complete.
"""

import os
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from sequantd.process.mirrors.files import PNPM_CONFIG, MirrorFiles, is_passed, locate, with_caches_in_reach
from sequantd.process.sandbox import host_paths
from sequantd.process.sandbox.closed_network import SharedNetwork, proxy_variables, without_own_proxy
from sequantd.process.sandbox.git_view import FilterView, GitView
from sequantd.process.sandbox.host_paths import within
from sequantd.process.sandbox.installed import Installed
from sequantd.process.sandbox.limits import Limits
from sequantd.process.sandbox.mounts import EMPTY_DIRECTORY, EMPTY_FILE, Mount, generated, read_only, writable
from sequantd.process.sandbox.toolchains import ON_DEMAND, Toolchain

ISOLATION = ("--unshare-user-try", "--unshare-ipc", "--cap-drop", "ALL", "--dev", "/dev")  # or root could unmount
OWN_PIDS = ("--unshare-pid", "--proc", "/proc")
SHARED_PIDS = ("--unshare-user", "--ro-bind", "/proc", "/proc")
SANDBOX_VARIABLE = "SEQUANTD_SANDBOX"  # tells programs that they are in one. The launcher reads it too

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
    git: GitView | FilterView | None = None  # without one, git finds no repository there
    own_pids: bool = True  # not for a service, which `down` has to be able to signal
    clean_caches: Path | None = None  # for a program that is moved to the clean checkout
    open_network: bool = True  # it has this machine's. Otherwise it has `network`, or without that only a loopback
    network: SharedNetwork | None = None
    limits: Limits | None = None
    worktree_is_read_only: bool = False

    def outside_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return the variables to start `around`'s command line with. A program inside can read them all."""
        # The dynamic loader's variables could name the agent's files, so they are set only inside the sandbox.
        outside = {name: value for name, value in variables.items() if not name.startswith("LD_")}
        if self.network:
            # The launcher's Landlock rule would forbid joining the network, which has its own abstract sockets anyway.
            return outside | proxy_variables(self.network.proxy_port, variables)
        return outside | {SANDBOX_VARIABLE: "1"}

    def around(self, variables: Mapping[str, str]) -> list[str]:
        """Return the command line that goes in front of a command which has these variables."""
        arguments = self._bwrap_command(variables)
        if self.network:
            arguments = [*self.network.enter, *arguments]
        if self.limits:
            arguments = [*self.limits.before_sandbox(), *arguments, *self.limits.inside_sandbox()]
        return arguments

    def _bwrap_command(self, variables: Mapping[str, str]) -> list[str]:
        home = Path(variables.get("HOME", "/nonexistent"))
        arguments = [self.bwrap, *ISOLATION]
        if self.own_pids:
            arguments += OWN_PIDS
        else:
            arguments += SHARED_PIDS
        if not self.open_network and self.network is None:
            arguments.append("--unshare-net")

        toolchains = list(self._toolchains(home, variables))
        mounts = self._mounts(home, variables, toolchains)
        arguments += self._mount_arguments(mounts)

        set_inside = {"TMPDIR": "/tmp", "pnpm_config_store_dir": str(home / host_paths.PNPM_STORE)}
        if self.network:
            set_inside[SANDBOX_VARIABLE] = "1"
        # mise trusts a config by its path, and each worktree has a new one.
        set_inside["MISE_TRUSTED_CONFIG_PATHS"] = variables.get("MISE_TRUSTED_CONFIG_PATHS", str(self.worktree))
        for toolchain, users in toolchains:
            if toolchain.moved and toolchain.variable:
                set_inside[toolchain.variable] = str(toolchain.place_in_sandbox(users))
        set_inside |= {name: value for name, value in variables.items() if name.startswith("LD_")}
        for name, value in set_inside.items():
            arguments += ["--setenv", name, value]
        return [*arguments, "--remount-ro", "/", "--chdir", str(self.worktree), "--"]

    def _mount_arguments(self, mounts: Mapping[Path, Mount]) -> list[str]:
        size = self.limits.tmpfs_bytes if self.limits else None
        if size:
            mounts = {Path("/dev/shm"): EMPTY_DIRECTORY, **mounts}
        arguments = []
        for path in sorted(mounts, key=_depth):  # or a directory would cover what was mounted inside it
            if size and mounts[path] == EMPTY_DIRECTORY:
                arguments += ["--size", str(size)]
            arguments += [*mounts[path], str(path)]
        if size:
            arguments += ["--remount-ro", "/dev"]  # a tmpfs too, whose size cannot be set
        return arguments

    def _mounts(
        self, home: Path, variables: Mapping[str, str], toolchains: Sequence[tuple[Toolchain, Path]]
    ) -> dict[Path, Mount]:
        """Return what is mounted at each path. Of two mounts for one path, the later one here wins."""
        mirror_files = MirrorFiles.find(variables, untrusted=self._writable)
        private = self._caches(home, variables) | self._package_manager_configs(home, variables, mirror_files)
        for toolchain, users in toolchains:
            private |= toolchain.mounts(users, self.caches)
        places = [toolchain.place_in_sandbox(users) for toolchain, users in toolchains]
        asked_for = self._asked_for(home, variables, places)

        mounts = self._machine(home, variables)
        installed = Installed([*private, *asked_for], self._writable)
        installed.add_programs(variables)
        for path in (*mirror_files.named, *self._toolchain_directories(home, variables)):
            installed.add(path)
        _add_installed(mounts, installed, home, instead={**private, **asked_for})

        for path in sorted(private, key=_depth):
            if _has_room(path, ChainMap(asked_for, mounts)):
                mounts[_mountable(path, mounts)] = private[path]
        mounts |= asked_for
        shown = {*self.read, *self.write}
        for path in list(mounts):
            if os.path.islink(path) and within(path.parent, shown):  # noqa: PTH114 (False on any error)
                del mounts[path]  # it is shown as the link that it is, such as a venv's `lib64`
        return mounts | self._covers(home, mounts)

    def _asked_for(self, home: Path, variables: Mapping[str, str], toolchains: list[Path]) -> dict[Path, Mount]:
        """Return the mounts for `read` and `write`, the worktree, and git."""
        system = _system()
        mounts = {}
        for path in (_mountable(path, system) for path in self.read):
            if not within(path, toolchains):  # where all that the user has can be read already
                mounts[path] = read_only(path)
        for path in (_mountable(path, system) for path in self.write):
            mounts[path] = writable(path)
        mounts[self.worktree] = ("--bind", str(self.worktree))
        if self.worktree_is_read_only:
            mounts[self.worktree] = ("--ro-bind", str(self.worktree))
        mounts[self.worktree / ".git"] = read_only(self.worktree / ".git")
        if self.git:
            config_home = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
            mounts |= self.git.mounts(home, config_home, self._generated_files)
        return mounts

    def _machine(self, home: Path, variables: Mapping[str, str]) -> dict[Path, Mount]:
        """Return the mounts for the system, and for an empty home and temporary directories."""
        mounts = _system()
        for path in {home, Path("/tmp"), Path("/var/tmp"), *self.scratch} - {Path("/")}:
            mounts[path] = EMPTY_DIRECTORY
        for path in _located(host_paths.EMPTIED, variables):
            if os.path.isdir(path) and not within(path, self._writable):  # noqa: PTH112 (False on any error)
                mounts[_mountable(path, mounts)] = EMPTY_DIRECTORY
        return mounts

    def _caches(self, home: Path, variables: Mapping[str, str]) -> dict[Path, Mount]:
        """Return the mounts that put the repository's own caches in place of the user's."""
        mounts: dict[Path, Mount] = {}
        for name, movable in host_paths.CACHES.items():
            place = locate(movable or name, variables)
            if place and not within(place, {self.worktree}):
                own = self.caches / name.strip(".").replace("/", "-")
                own.mkdir(parents=True, exist_ok=True)
                mounts[place] = ("--bind", str(own))
        return mounts

    def _toolchains(self, home: Path, variables: Mapping[str, str]) -> Iterator[tuple[Toolchain, Path]]:
        """Yield each toolchain that gets a place, with the user's directory. One that `write` names gets none."""
        secrets = _secrets(home)
        spoken_for = (*self.write, *self.hidden, home, *secrets)
        for toolchain in ON_DEMAND:
            users = toolchain.users_directory(variables)
            holds_other_paths = any(within(path, [users]) for path in spoken_for)
            if not holds_other_paths and not within(users, (*self._writable, *secrets)):
                yield toolchain, users

    def _toolchain_directories(self, home: Path, variables: Mapping[str, str]) -> Iterator[Path]:
        """Yield the toolchains that a variable has moved. They are read-only where they get no place."""
        yield from _located(["$CARGO_HOME/bin"], variables)
        secrets = _secrets(home)
        for toolchain in ON_DEMAND:
            users = toolchain.users_directory(variables)
            if not toolchain.moved and not within(users, secrets):
                yield users

    def _package_manager_configs(
        self, home: Path, variables: Mapping[str, str], files: MirrorFiles
    ) -> dict[Path, Mount]:
        """Return the mounts for the user's config files, without their credentials unless the settings show them."""
        texts = {path: with_caches_in_reach(each.text, self.write, home) for path, each in files.configs.items()}
        for path in _located([PNPM_CONFIG], variables):
            # pnpm would otherwise make its store in the worktree, to be able to link from it.
            texts[path] = texts.get(path, "") + f"store-dir={home / host_paths.PNPM_STORE}\n"
        if not self.open_network:
            texts = {path: without_own_proxy(text) for path, text in texts.items()}
        mounts = {}
        for path, text in texts.items():
            if not is_passed(path, {*self.read, *self.write}, home) and not within(path, self._writable):
                mounts[path] = generated(self._generated_files, text)
        return mounts

    def _covers(self, home: Path, mounts: Mapping[Path, Mount]) -> dict[Path, Mount]:
        """Return empty mounts over the hidden paths and the user's secrets, where a mount above would show them."""
        covers = {}
        for name in filter(os.path.exists, (*self.hidden, *_secrets(home))):
            if name in self.read or name in self.write:
                continue
            for path in {name, name.resolve()}:
                if path.is_symlink():
                    continue
                if path not in mounts and _is_shown(path, mounts):
                    covers[path] = EMPTY_DIRECTORY if path.is_dir() else EMPTY_FILE
        return covers

    @property
    def _writable(self) -> set[Path]:
        """The directories of the machine in which an agent may have left anything."""
        return {self.worktree, *self.write}

    @property
    def _generated_files(self) -> Path:
        return self.caches / "view"


def _depth(path: Path) -> int:
    return len(path.parts)


def _system() -> dict[Path, Mount]:
    mounts: dict[Path, Mount] = {}
    for path in filter(Path.exists, map(Path, host_paths.SYSTEM)):
        if path.is_symlink():
            mounts[path] = ("--symlink", str(path.readlink()))
        else:
            mounts[path] = read_only(path)
    return mounts


def _secrets(home: Path) -> list[Path]:
    return [home / name for name in host_paths.SECRETS]


def _located(names: Iterable[str], variables: Mapping[str, str]) -> Iterator[Path]:
    return filter(None, (locate(name, variables) for name in names))


def _add_installed(mounts: dict[Path, Mount], installed: Installed, home: Path, instead: dict[Path, Mount]) -> None:
    """Add the mounts for what is installed, where there is nothing yet and nothing is to be mounted `instead`."""
    real_home = home.resolve()
    every_mount = ChainMap(instead, mounts)

    def is_vacant(path: Path) -> bool:
        above = _nearest_mount(path, every_mount)
        return above is None or (above != path and every_mount[above] == EMPTY_DIRECTORY)

    for path in sorted(installed.paths, key=lambda path: (_depth(path), path)):
        # An entry of PATH must not bring in the whole home.
        if is_vacant(path) and not within(home, [path]) and not within(real_home, [path.resolve()]):
            mounts[path] = read_only(path)
    for path, target in installed.links.items():
        if is_vacant(path):
            mounts[path] = ("--symlink", target)


def _nearest_mount(path: Path, mounts: Mapping[Path, Mount]) -> Path | None:
    """Return the mount that decides what is at a path."""
    return next((each for each in chain([path], path.parents) if each in mounts), None)


def _is_shown(path: Path, mounts: Mapping[Path, Mount]) -> bool:
    """Return whether a path is in a directory of the machine that is shown as it is."""
    above = _nearest_mount(path.parent, mounts)
    return above is not None and mounts[above][-1] == str(above)


def _has_room(path: Path, mounts: Mapping[Path, Mount]) -> bool:
    """Return whether something can be mounted at a path: bubblewrap can make the place, or it exists."""
    above = _nearest_mount(path.parent, mounts)
    if above is None or mounts[above] == EMPTY_DIRECTORY:
        return True
    return _is_shown(path, mounts) and os.path.exists(path)  # noqa: PTH110 (False on any error)


def _mountable(path: Path, mounts: Mapping[Path, Mount]) -> Path:
    """Return the path, or where it leads if it is a link that is shown anyway, since that cannot be mounted on.

    `lib64` in a venv under /opt is such a link.
    """
    if os.path.islink(path) and _is_shown(path, mounts):  # noqa: PTH114 (False on any error)
        return path.resolve()
    return path
