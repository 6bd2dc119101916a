"""The files in an issue's worktree: what changed, the index, and undoing what should not have changed."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import trio

from sequantd.errors import StepError
from sequantd.git import entries, status
from sequantd.git.command import Git
from sequantd.git.entries import GITLINK, Entry, Index, Tree
from sequantd.git.left_out import LeftOut, split_paths
from sequantd.git.status import WorktreeStatus

GENERATED = ("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "go.sum", "*.min.js", "*.map")
PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
OPERATIONS = {"rebase-merge": "rebase", "rebase-apply": "rebase", "MERGE_HEAD": "merge"}
OPERATIONS |= {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


@dataclass(frozen=True)
class Edits:
    """Changes to tracked files that were undone."""

    paths: tuple[str, ...]
    patch: bytes


@dataclass(frozen=True)
class Worktree:
    git: Git
    path: Path
    branch: str

    @cached_property
    def git_dir(self) -> Path:
        return self.git.own_dir(self.path)

    @property
    def left_out(self) -> LeftOut:
        return LeftOut(self.path, self.git_dir)

    def place(self, name: bytes) -> Path:
        return self.path / os.fsdecode(name)

    def exists(self) -> bool:
        return (self.path / ".git").is_file()

    async def head(self) -> str:
        return await self.git.run(self.path, "rev-parse", "HEAD")

    async def snapshot(self) -> WorktreeStatus:
        now, changes = status.parse(await self.git.raw(self.path, "status", *status.OPTIONS), os.fsencode(self.branch))
        return replace(now, dirty=False) if changes and await self._only_unnormalised(changes) else now

    def operation(self) -> str | None:
        """The rebase or merge that is under way, if any."""
        return next((name for marker, name in OPERATIONS.items() if (self.git_dir / marker).exists()), None)

    async def rewind(self, head: str) -> tuple[bool, str | None]:
        """Put the branch and the index back to `head`. Returns whether they differed, and where commits are kept."""
        now, kept = await self.snapshot(), None
        if now == WorktreeStatus(head, on_branch=True, dirty=False):
            return False, None
        if now.head != head:
            kept = await self.keep(now.head)
        await self.return_to_branch(now)
        await self.git.run(self.path, "reset", "-q", head)
        return True, kept

    async def keep(self, commit: str) -> str:
        await self.git.run(self.path, "update-ref", ref := f"refs/sequantd/saved/{commit[:12]}", commit)
        return ref

    async def discard_unstaged(self, patch: Path | None) -> Edits | None:
        """Put the tracked files back to the index, after saving any difference in the file `patch`."""
        changes = await self.git.raw(self.path, "diff", "--binary", "--ignore-submodules=all", *PLAIN_DIFF)
        if not changes:
            return None
        if patch:
            patch.parent.mkdir(parents=True, exist_ok=True)
            patch.write_bytes(changes)
        names = await self.git.raw(self.path, "diff", "--name-only", "-z", "--ignore-submodules=all")
        await self.git.run(self.path, "restore", ":/")
        return Edits(tuple(sorted(map(os.fsdecode, split_paths(names)))), changes)

    async def note_untracked(self) -> None:
        """Remember what is untracked before a phase, so that what it adds or edits can be told apart."""
        await self.left_out.set_untracked((await self.snapshot()).untracked)

    @asynccontextmanager
    async def recording_service(self) -> AsyncIterator[None]:
        """Around the start of a service, so that the files that it makes are not taken for an agent's."""
        before = (await self.snapshot()).untracked
        yield
        self.left_out.add_of_services((await self.snapshot()).untracked - before)

    async def move_new_files(self, directory: Path) -> bool:
        """Left in place they would never be committed, even if a later phase made use of them."""
        new = (await self.snapshot()).untracked - self.left_out.untracked
        for name in map(os.fsdecode, new):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.path / name, directory / name)
        return bool(new)

    async def take_from(self, commit: str, paths: list[str]) -> None:
        """Make these paths, in the index too, what they are in the commit, or remove them if it lacks them."""
        options = (
            "-q",
            f"--source={commit}",
            "--staged",
            "--worktree",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        )
        listed = b"\0".join(os.fsencode(f":(literal){path}") for path in paths)
        await self.git.raw(self.path, "restore", *options, stdin=listed)

    async def stage_tracked(self, added: Collection[bytes] = ()) -> bool:
        """And those of `added` that are new. True if any differed from the index."""
        changed = await self.list_files("--modified")
        if added:
            changed |= (await self.snapshot()).untracked.intersection(added) - self.left_out.paths
        await self._require_no_new_repository(changed)
        await self.update_index(changed, "--add", "--remove")
        return bool(changed)

    async def uncommitted(self) -> set[bytes]:
        """Every path that differs from HEAD, or is neither tracked nor ignored."""
        now = await self.snapshot()
        return {*now.changed, *now.untracked}

    async def list_files(self, *options: str, env: Mapping[str, str] = {}) -> set[bytes]:
        return split_paths(await self.git.raw(self.path, "ls-files", "-z", *options, env=env))

    async def tracked(self) -> set[bytes]:
        return await self.list_files()

    async def unmerged(self) -> list[str]:
        return sorted({os.fsdecode(line.partition(b"\t")[2]) for line in await self.list_files("--unmerged")})

    async def index(self) -> Index:
        listed = await self.git.raw(self.path, "ls-files", "-z", "--stage")
        return await trio.to_thread.run_sync(entries.parse_index, listed)

    async def tree(self, commit: str) -> Tree:
        listed = await self.git.raw(self.path, "ls-tree", "-r", "-z", commit)
        return await trio.to_thread.run_sync(entries.parse_tree, listed)

    async def in_lfs(self, paths: Collection[bytes]) -> set[bytes]:
        """Those of the paths that attributes give to git-lfs."""
        listed = await self.git.raw(self.path, "check-attr", "-z", "--stdin", "filter", stdin=b"\0".join(paths))
        fields = listed.split(b"\0")
        return {path for path, value in zip(fields[0::3], fields[2::3], strict=False) if value == b"lfs"}

    def repositories_among(self, paths: Iterable[bytes]) -> set[bytes]:
        """Those of the paths that are directories with a `.git` of their own."""
        places = {path: self.place(path) for path in paths}
        return {path for path, place in places.items() if not place.is_symlink() and os.path.lexists(place / ".git")}

    async def update_index(self, paths: Collection[bytes], *how: str, env: Mapping[str, str] = {}) -> None:
        if paths:
            listed = b"\0".join(sorted(paths))
            await self.git.raw(self.path, "update-index", *how, "-z", "--stdin", stdin=listed, env=env)

    async def set_entries(self, changes: Mapping[bytes, Iterable[Entry]], env: Mapping[str, str] = {}) -> None:
        """Give each path these entries in the index, or none. No file is read or written."""
        if changes:
            null_id = b"0" * len(await self.head())
            info = entries.index_info(changes, null_id)
            await self.git.raw(self.path, "update-index", "-z", "--index-info", stdin=info, env=env)

    @contextmanager
    def scratch_index(self) -> Iterator[dict[str, str]]:
        """The variable with which git uses an empty index, in place of the worktree's."""
        with tempfile.TemporaryDirectory(dir=self.git_dir) as scratch:
            yield {"GIT_INDEX_FILE": f"{scratch}/index"}

    async def tree_without(self, left_out: set[bytes]) -> str:
        """The files as they are, as a tree. The index is not touched."""
        with self.scratch_index() as env:
            shutil.copy2(self.git_dir / "index", env["GIT_INDEX_FILE"])
            await self.update_index(await self.uncommitted() - left_out, "--add", "--remove", "--replace", env=env)
            await self.update_index(left_out - (await self.tree("HEAD")).keys(), "--force-remove", env=env)
            return await self.git.run(self.path, "write-tree", env=env)

    async def diff(self, base: str, head: str, changed: list[str]) -> str:
        """A list of all changed files, then the patch without those that a tool generates."""
        skipped = (f":(exclude,glob)**/{pattern}" for pattern in GENERATED)
        patch = await self.git.raw(self.path, "diff", "-M", "--stat=160", "-p", *PLAIN_DIFF, base, head, "--", *skipped)
        generated = (path for path in changed if any(map(PurePosixPath(path).match, GENERATED)))
        return "".join([*(f" {path!r} | not shown\n" for path in generated), patch.decode(errors="replace")]).rstrip()

    async def _only_unnormalised(self, changes: list[list[bytes]]) -> bool:
        """A file committed before its `text` attribute shows as modified in every checkout, byte for byte the same."""
        if len(changes) > 1000 or any(change[1] != b".M" or change[3] != change[5] for change in changes):
            return False
        names = (os.fsdecode(change[8]) for change in changes)
        hashes = await self.git.ask(self.path, "hash-object", "--no-filters", "--", *names)
        return (hashes or "").split() == [change[6].decode() for change in changes]

    async def _require_no_new_repository(self, names: set[bytes]) -> None:
        """git would take one in place of a file for a submodule, and from then on obey its config. It skips others."""
        for name in self.repositories_among(name for name in names if not name.endswith(b"/")):
            if not any(entry.mode == GITLINK for entry in (await self.index()).get(name, ())):
                message = f"{os.fsdecode(name)} in the worktree has become a repository of its own."
                raise StepError("environment", message, f"Remove {self.place(name) / '.git'}")

    async def return_to_branch(self, now: WorktreeStatus) -> None:
        """After an agent switched branches: this moves no branch and changes no file."""
        if not now.on_branch:
            await self.git.run(self.path, "symbolic-ref", "HEAD", f"refs/heads/{self.branch}")
