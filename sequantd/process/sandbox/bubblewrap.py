"""The bubblewrap sandbox around whatever runs an agent's words or code. See `docs/security.md`.

It starts empty, and is shown only what is listed, since no list of what to hide is ever complete.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sequantd.process.sandbox import host_paths
from sequantd.process.sandbox.git_view import GitView, Mount, generated
from sequantd.process.sandbox.host_paths import PNPM_STORE

ISOLATION = ("--unshare-user-try", "--unshare-ipc", "--cap-drop", "ALL", "--dev", "/dev")  # or root could unmount
OWN_PIDS = ("--unshare-pid", "--proc", "/proc")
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
    bwrap: str
    worktree: Path
    caches: Path  # the repository's
    hidden: tuple[Path, ...] = ()  # even if a directory above them is shown
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    scratch: tuple[Path, ...] = ()  # empty, and gone with the command
    git: GitView | None = None  # without one, git finds no repository there
    own_pids: bool = True  # not for a service, which `down` has to be able to signal

    def plus(self, read: Iterable[Path] = (), write: Iterable[Path] = (), scratch: Iterable[Path] = ()) -> "Sandbox":
        return replace(self, read=(*self.read, *read), write=(*self.write, *write), scratch=(*self.scratch, *scratch))

    def around(self, variables: Mapping[str, str]) -> list[str]:
        """What goes in front of a command that has these variables."""
        home = Path(variables.get("HOME", "/nonexistent"))
        mounts = self._machine(home, variables) | self._caches(home, variables)
        mounts |= {path: _bind(path) for path in map(_mountable, self.read)}
        mounts |= {path: _bind(path, "--bind") for path in map(_mountable, self.write)}
        mounts |= {self.worktree: ("--bind", str(self.worktree)), self.worktree / ".git": _bind(self.worktree / ".git")}
        if self.git:
            config_home = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
            mounts |= self.git.mounts(home, config_home, self.caches / "view")
        shown = {path for path, how in mounts.items() if how[-1] == str(path)}
        for path in (*self.hidden, *(home / name for name in host_paths.SECRETS)):
            if path not in mounts and _within(path, shown) and os.path.lexists(path):
                mounts[path] = ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull)

        options = [word for path in sorted(mounts, key=lambda path: len(path.parts)) for word in (*mounts[path], path)]
        pids = (
            ("--unshare-pid", "--proc", "/proc") if self.own_pids else ("--unshare-user", "--ro-bind", "/proc", "/proc")
        )
        given = {"TMPDIR": "/tmp", "pnpm_config_store_dir": str(home / PNPM_STORE)}
        given |= {name: value for name, value in variables.items() if name.startswith("LD_")}
        inside = [word for name, value in given.items() for word in ("--setenv", name, value)]
        last = ("--remount-ro", "/", "--chdir", self.worktree, "--")
        return [self.bwrap, *ISOLATION, *pids, *map(str, (*options, *inside, *last))]

    def _machine(self, home: Path, variables: Mapping[str, str]) -> dict[Path, Mount]:
        system = [path for path in map(Path, host_paths.SYSTEM) if path.exists()]
        mounts = {path: ("--symlink", str(path.readlink())) if path.is_symlink() else _bind(path) for path in system}
        covered = {*system, self.worktree}
        for path in sorted(set(host_paths.installed(variables)), key=lambda path: (len(path.parts), path)):
            if os.path.exists(path) and not _within(path, covered) and not home.is_relative_to(path):  # noqa: PTH110
                mounts[path] = _bind(path)
                covered.add(path)
        writable = {home, Path("/tmp"), Path("/var/tmp"), *self.scratch} - {Path("/")}
        return mounts | dict.fromkeys(writable, ("--tmpfs",))

    def _caches(self, home: Path, variables: Mapping[str, str]) -> dict[Path, Mount]:
        """Also the files that configure package managers."""
        places = {name: home / name for name in host_paths.CACHES}
        places[".cache"] = Path(variables.get("XDG_CACHE_HOME") or places[".cache"])
        toolchains = {home / each for each in host_paths.TOOLCHAINS}
        mounts: dict[Path, Mount] = {}
        for name, place in places.items():
            # A toolchain is shown as it is, so there would be nowhere to put a cache that it does not have.
            if place.exists() or not _within(place, toolchains):
                (own := self.caches / name.strip(".").replace("/", "-")).mkdir(parents=True, exist_ok=True)
                mounts[place] = ("--bind", str(own))
        # pnpm would otherwise make its store in the worktree, to be able to link from it.
        texts = {".config/pnpm/rc": f"store-dir={home / PNPM_STORE}\n"}
        for name in (name for name in host_paths.REGISTRIES if (home / name).is_file()):
            texts[name] = host_paths.without_sign_ins((home / name).read_text(errors="replace"))
        for name, text in texts.items():
            mounts[home / name] = generated(self.caches / "view", text)
        return mounts


def _within(path: Path, directories: set[Path]) -> bool:
    """`is_relative_to` for each pair would hold up the event loop at every start."""
    return not directories.isdisjoint((path, *path.parents))


def _mountable(path: Path) -> Path:
    """A link that is shown anyway, such as `lib64` in a venv under /opt, cannot be mounted on. What it leads to can."""
    return path.resolve() if os.path.islink(path) and any(map(path.is_relative_to, host_paths.SYSTEM)) else path  # noqa: PTH114


def _bind(path: Path, how: str = "--ro-bind") -> Mount:
    return f"{how}-try", str(path)


def with_sandbox_hint(output: str, sandbox: Sandbox | None) -> str:
    """The output of something that failed, with a word on the sandbox if that may be why."""
    return f"{output}\n\n{HINT}" if sandbox and DENIAL.search(output) else output
