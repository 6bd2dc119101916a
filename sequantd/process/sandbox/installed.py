"""Finds what a sandbox must show for the user's programs to run: their directories, and each link on the way there."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sequantd.process.sandbox.host_paths import TOOLCHAINS, with_its_libraries, within
from sequantd.variables import CERTIFICATES

MAX_LINKS = 40  # in one path, as for the kernel
# All that the programs in these need is shown with the system.
PACKAGED = re.compile(r"(/usr)?/s?bin$|/(nix|gnu)/store/|/home/linuxbrew/")


@dataclass
class Installed:
    """The paths to show, and the links to make again, so that each name leads where it does outside."""

    mounted: Collection[Path]  # these and all above them are directories in the sandbox, even if they are links here
    writable: set[Path]  # an agent may have made the links in these, so they are never followed
    paths: set[Path] = field(default_factory=set)
    links: dict[Path, str] = field(default_factory=dict)

    def add_programs(self, variables: Mapping[str, str]) -> None:
        """Add what programs with these variables need."""
        home = Path(variables.get("HOME", "/"))
        for name in TOOLCHAINS:
            self.add(home / name)
        self.add(Path("/etc/resolv.conf"))
        for name in CERTIFICATES:
            self.add(Path(variables.get(name, "")))
        self._add_java(Path(variables.get("JAVA_HOME", "")))
        # git is looked up on the daemon's own PATH, which a repository's settings may have replaced.
        for program in filter(None, (sys.executable, shutil.which("git"))):
            self._add_directory(Path(program).absolute().parent)
            self._add_program(Path(program).absolute())
        for entry in variables.get("PATH", "").split(":"):
            directory = self._add_directory(Path(entry))
            if directory and not PACKAGED.match(str(directory)):
                for link in _links_out_of(directory):
                    self._add_program(link)

    def add(self, path: Path) -> Path | None:
        """Add a path, and return where it leads. Return None if there is nothing to show."""
        reached = self._follow(path)
        if reached:
            self.paths.add(reached)
        return reached

    def _follow(self, path: Path) -> Path | None:
        """Return where a path leads, and note the links on the way."""
        if not path.is_absolute() or not os.path.exists(path):  # noqa: PTH110 (False on any error)
            return None
        reached = "/"
        remaining = str(path).split("/")[::-1]
        followed = 0
        is_real = True  # no link is left in `reached`
        while remaining:
            reached = os.path.normpath(f"{reached.rstrip('/')}/{remaining.pop()}")
            if not os.path.islink(reached):  # noqa: PTH114 (False on any error)
                continue
            if within(reached, self.writable) or followed > MAX_LINKS:
                return None
            link = Path(reached)
            if any(f"{mount}/".startswith(f"{reached}/") for mount in self.mounted):
                is_real = False
            else:
                target = self.links[link] = str(link.readlink())
                remaining += target.split("/")[::-1]
                reached = "/" if target.startswith("/") else str(link.parent)
                followed += 1
        if within(reached, self.writable) or (not is_real and within(os.path.realpath(reached), self.writable)):
            return None
        return Path(reached)

    def _add_directory(self, directory: Path) -> Path | None:
        """Add a directory of programs, with the libraries beside it and beside the one that it leads to."""
        reached = self.add(directory)
        if reached is None:
            return None
        for each in {directory, reached}:
            if not PACKAGED.match(str(each)):
                for path in with_its_libraries(each):
                    self.add(path)
        return reached

    def _add_program(self, program: Path) -> None:
        """Add a program, and the libraries of each `bin` or `shims` that its links lead through."""
        while self.add(program):
            directory = self._follow(program.parent)
            if directory is None:
                return
            if directory.name in ("bin", "shims") and directory not in self.paths:
                self._add_directory(directory)
            if "node_modules" in directory.parts:  # a package needs the rest of itself, and the packages beside it
                self.add(Path(*directory.parts[: directory.parts.index("node_modules") + 1]))
            if not program.is_symlink():
                return
            program = directory / program.readlink()

    def _add_java(self, java_home: Path) -> None:
        if os.path.exists(java_home / "bin/java"):  # noqa: PTH110 (False on any error)
            self.add(java_home)


def _links_out_of(directory: Path) -> Iterator[Path]:
    """Yield the links in a directory that lead to a file in another."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_symlink() and "/" in os.readlink(entry) and os.path.isfile(entry):  # noqa: PTH113, PTH115
                yield Path(entry)
