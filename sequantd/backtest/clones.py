"""The private clones in which a backtest's runs and its judge work, and where they are kept."""

import os
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.admission.project import Project
from sequantd.git.checkout import Checkout
from sequantd.git.entries import GITLINK
from sequantd.git.remote import FETCH
from sequantd.git.worktree_admin import copy_in
from sequantd.model.issue import Target
from sequantd.model.names import directory_name
from sequantd.paths import Paths
from sequantd.settings.run_files import RunFiles, save_run_files

BASE_BRANCH = "main"
CLONES = "clones"  # the subdirectory that holds them
OWN_CONFIG = {"user.name": "sequantd", "user.email": "sequantd@localhost", "commit.gpgsign": "false"}
WHILE_BUILDING = (
    f"core.hooksPath={os.devnull}",
    "core.logAllRefUpdates=false",
    "protocol.file.allow=always",
    "protocol.version=2",  # which lets any commit be asked for
)


@dataclass(frozen=True)
class Clone:
    """One private clone."""

    paths: Paths
    root: Path
    name: str  # a run's ref, or the judge's name

    @classmethod
    def named(cls, paths: Paths, directory: Path, name: str) -> "Clone":
        """`directory` is that of the checkout's backtests."""
        return cls(paths, directory / CLONES / directory_name(name), name)

    @classmethod
    def of_judge(cls, paths: Paths, directory: Path) -> "Clone":
        return cls.named(paths, directory, f"{directory}/backtest#0")

    @property
    def git_dir(self) -> Path:
        return self.root / ".git"

    def is_usable(self) -> bool:
        return (self.git_dir / "HEAD").exists()

    def places(self) -> list[Path]:
        """Return the directories that there are of the clone, its worktrees and its caches."""
        paths = self.paths
        git_dir = str(self.git_dir)
        places = (
            paths.worktree(self.name),
            paths.clean_checkout(self.name),
            paths.scratch(self.name),
            paths.caches(git_dir),
            paths.caches(git_dir, clean=True),
            paths.base_results(git_dir),
            self.root,
        )
        return [place for place in places if place.exists()]

    async def remove(self) -> None:
        (self.git_dir / "HEAD").unlink(missing_ok=True)  # first, so that half a clone is never taken for a whole one
        for place in self.places():
            await trio.to_thread.run_sync(_remove_tree, place)

    async def discard(self) -> None:
        """Remove the clone for good, with the variables that were kept for its programs."""
        await self.remove()
        save_run_files(self.paths, self.name, RunFiles())

    async def create(self, project: Project, commit: str, copy: tuple[str, ...]) -> Target:
        """Make the clone anew, with only the history up to a commit, and return it as a run's target.

        It is fetched, since a local `git clone` would share every object. Tags come along only if they point into it.
        """
        await self.remove()
        self.root.mkdir(parents=True)
        source = project.checkout
        object_format = await source.git.output(source.root, "rev-parse", "--show-object-format")
        await self._git(source, "init", "-q", "--template=", f"--object-format={object_format}", "-b", "unborn")
        for key, value in OWN_CONFIG.items():
            await self._git(source, "config", key, value)
        fetch = [word for word in FETCH if word != "--no-tags"]
        refspec = f"{commit}:refs/heads/{BASE_BRANCH}"
        await self._git(source, *fetch, "--update-shallow", "--", str(source.common_dir), refspec)
        await self._git(source, "checkout", "-q", "--detach", commit)
        await self._register_submodules(source)
        await copy_in(source, self.root, copy)

        own = await Checkout.find(source.git, self.root)
        target = Project(project.hosts, own, project.layers, remotes={}).target(None)
        state = self.paths.state.resolve()  # which holds the daemon's worktrees, and is hidden anyway
        hidden = [str(path) for path in await users_directories(source) if not path.is_relative_to(state)]
        users = project.target(None)
        return replace(target, project=users.project, https=users.https, origin=str(source.root), hidden=tuple(hidden))

    async def _register_submodules(self, source: Checkout) -> None:
        """Store each submodule's address. A relative one starts from the remote, which this clone lacks."""
        if source.main_remote and (self.root / ".gitmodules").is_file():
            remote = f"remote.origin.url={await source.rewritten_url(source.main_remote)}"
            await source.git.run(self.root, "submodule", "init", "-q", config=(*WHILE_BUILDING, remote))

    async def fetch(self, source: Checkout, other: "Clone", commit: str) -> None:
        """Add a commit of another private clone."""
        await self._git(source, *FETCH, "--", str(other.git_dir), commit)

    async def lay_over(
        self, source: Checkout, commit: str, real: str, paths: Collection[str], texts: Mapping[str, str]
    ) -> None:
        """Put the base branch on a child of `commit`, in which `paths` are as in the user's commit `real`.

        `texts` are the contents of further files. Nothing is checked out, so no link of an agent's is followed.
        """
        wanted = set(map(os.fsencode, paths))
        listing = await source.git.output_bytes(source.root, "ls-tree", "-r", "-z", real)
        entries = [entry for entry in listing.split(b"\0") if entry.partition(b"\t")[2] in wanted]
        blobs = [entry.split()[2] + b"\n" for entry in entries if not entry.startswith(GITLINK)]
        pack = await source.git.output_bytes(source.root, "pack-objects", "-q", "--stdout", stdin=b"".join(blobs))
        await self._git(source, "unpack-objects", "-q", stdin=pack)
        for path, text in texts.items():
            blob = await self._git(source, "hash-object", "-w", "--stdin", stdin=text.encode())
            entries.append(os.fsencode(f"100644 {blob}\t{path}"))
        removals = [b"0 " + b"0" * len(commit) + b"\t" + path for path in sorted(wanted)]

        index = {"GIT_INDEX_FILE": str(self.git_dir / "judge-index")}
        lines = b"".join(line + b"\0" for line in (*removals, *entries))
        await self._git(source, "read-tree", commit, env=index)
        await self._git(source, "update-index", "-z", "--index-info", stdin=lines, env=index)
        tree = await self._git(source, "write-tree", env=index)
        child = await self._git(source, "commit-tree", "-p", commit, "-m", "Add the real tests", tree)
        await self._git(source, "update-ref", f"refs/heads/{BASE_BRANCH}", child)

    async def _git(self, source: Checkout, *args: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> str:
        done = await source.git.run(self.root, *args, stdin=stdin, env=env, config=WHILE_BUILDING)
        return done.stdout.decode(errors="replace").strip()


async def users_directories(checkout: Checkout) -> list[Path]:
    """Return the directories of the user's clone: its git directory and all worktrees. None is inside another."""
    listing = await checkout.git.output(checkout.root, "worktree", "list", "--porcelain")
    lines = [line for line in listing.splitlines() if line.startswith("worktree ")]
    worktrees = [Path(line.removeprefix("worktree ")).resolve() for line in lines]
    found = {checkout.root, checkout.common_dir, *worktrees}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _remove_tree(directory: Path) -> None:
    """Remove a directory, even if some in it are read-only, as those in Go's cache are."""
    for parent, names, _ in os.walk(directory):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                with suppress(OSError):
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(directory, ignore_errors=True)
