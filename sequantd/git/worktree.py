"""Reads and changes the files and the index of a worktree."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.git import entries
from sequantd.git.command import Git
from sequantd.git.entries import Entry, Index, Tree
from sequantd.git.left_out import LeftOut, split_paths
from sequantd.git.status import OPTIONS as STATUS_OPTIONS
from sequantd.git.status import WorktreeStatus
from sequantd.git.status import parse as parse_status

PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
# By the name in the git directory that shows it to be under way.
OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
MAX_PATH_ARGUMENTS = 1000


@dataclass(frozen=True)
class Edits:
    """Changes to tracked files that were undone."""

    paths: tuple[str, ...]
    patch: bytes


@dataclass(frozen=True)
class Worktree:
    """A worktree, and the branch that it should be on. The paths in it are bytes, as git has them."""

    git: Git
    path: Path
    branch: str

    @cached_property
    def git_dir(self) -> Path:
        return self.git.own_dir(self.path)

    @property
    def left_out(self) -> LeftOut:
        return LeftOut(self.path, self.git_dir)

    def full_path(self, name: bytes) -> Path:
        return self.path / os.fsdecode(name)

    def exists(self) -> bool:
        return (self.path / ".git").is_file()

    # Reading

    async def head(self) -> str:
        return await self.git.output(self.path, "rev-parse", "HEAD")

    async def status(self) -> WorktreeStatus:
        output = await self.git.output_bytes(self.path, "status", *STATUS_OPTIONS)
        status, edited = parse_status(output, os.fsencode(self.branch))
        if status.dirty and edited.keys() == status.changed and await self._have_same_bytes(edited):
            # A file that was committed before its `text` attribute shows as modified in every checkout.
            return replace(status, dirty=False)
        return status

    def operation(self) -> str | None:
        """Return the git operation that is under way, such as "rebase"."""
        for name, operation in OPERATIONS.items():
            if (self.git_dir / name).exists():
                return operation
        return None

    async def uncommitted(self) -> set[bytes]:
        """Return every path that differs from HEAD, or is neither tracked nor ignored."""
        status = await self.status()
        return set(status.changed | status.untracked)

    async def list_files(self, *options: str, env: Mapping[str, str] = {}) -> set[bytes]:
        return split_paths(await self.git.output_bytes(self.path, "ls-files", "-z", *options, env=env))

    async def tracked(self) -> set[bytes]:
        return await self.list_files()

    async def untracked(self) -> set[bytes]:
        """Return the files that are neither tracked nor ignored."""
        return await self.list_files("--others", "--exclude-standard")

    async def index_differs_from(self, version: str) -> bool:
        """Return whether what is staged differs from a commit or a tree."""
        options = ("--cached", "--name-only", "--ignore-submodules=none", "--ita-invisible-in-index")
        return bool(await self.git.output_bytes(self.path, "diff-index", *options, version, "--"))

    async def unmerged(self) -> list[str]:
        lines = await self.list_files("--unmerged")
        return sorted({os.fsdecode(line.partition(b"\t")[2]) for line in lines})

    async def index(self) -> tuple[Index, set[bytes]]:
        """Return the index, and the paths in it that are flagged assume-unchanged or skip-worktree."""
        listing = await self.git.output_bytes(self.path, "ls-files", "-z", "--stage", "-v")
        return await trio.to_thread.run_sync(entries.parse_flagged_index, listing)

    async def tree(self, commit: str) -> Tree:
        listing = await self.git.output_bytes(self.path, "ls-tree", "-r", "-z", commit)
        return await trio.to_thread.run_sync(entries.parse_tree, listing)

    async def trees(self, *commits: str) -> list[Tree]:
        """Return each commit's tree. A commit that is named twice is read once."""
        by_commit = {commit: await self.tree(commit) for commit in dict.fromkeys(commits)}
        return [by_commit[commit] for commit in commits]

    async def paths_in_commits(self, since: str) -> set[bytes]:
        """Return every path that one of HEAD's commits after `since` touches."""
        command = ("log", "-z", "--format=", "--name-only", "--no-renames", f"{since}..HEAD")
        return split_paths(await self.git.output_bytes(self.path, *command))

    async def in_lfs(self, paths: Collection[bytes]) -> set[bytes]:
        """Return those of the paths that attributes give to git-lfs."""
        listing = await self.git.output_bytes(
            self.path, "check-attr", "-z", "--stdin", "filter", stdin=b"\0".join(paths)
        )
        fields = listing.split(b"\0")
        return {path for path, value in zip(fields[0::3], fields[2::3], strict=False) if value == b"lfs"}

    def repositories_among(self, paths: Iterable[bytes]) -> set[bytes]:
        """Return those of the paths that are directories with a `.git` of their own."""
        found = set()
        for path in paths:
            directory = self.full_path(path)
            if not directory.is_symlink() and os.path.lexists(directory / ".git"):
                found.add(path)
        return found

    # Telling an agent's files from others

    async def record_untracked(self, status: WorktreeStatus | None = None) -> None:
        """Record what is untracked before a phase, so that what the phase adds or edits can be told apart.

        A caller that has just read the status passes it on.
        """
        if status is None:
            status = await self.status()
        await self.left_out.set_untracked(status.untracked)

    @asynccontextmanager
    async def recording_service(self) -> AsyncIterator[None]:
        """Record the files that a service creates as it starts, so that they are not taken for an agent's."""
        before = await self.status()
        yield
        after = await self.status()
        self.left_out.add_of_services(after.untracked - before.untracked)

    # Undoing

    async def return_to_branch(self, status: WorktreeStatus) -> str:
        """Point HEAD at the branch again, and return its commit. This moves no branch and changes no file."""
        if status.on_branch:
            return status.head
        await self.git.run(self.path, "symbolic-ref", "HEAD", f"refs/heads/{self.branch}")
        return await self.head()

    async def rewind(self, status: WorktreeStatus, head: str) -> str | None:
        """Put the branch and the index back to `head`. Return the ref that keeps HEAD's commit, if it was another."""
        kept = None
        if status.head != head:
            kept = await self.keep(status.head)
        if not status.on_branch:
            await self.git.run(self.path, "symbolic-ref", "HEAD", f"refs/heads/{self.branch}")
        await self.git.run(self.path, "reset", "-q", head)
        return kept

    async def keep(self, commit: str) -> str:
        """Keep a commit from being pruned, and return the ref that does so."""
        ref = f"refs/sequantd/saved/{commit[:12]}"
        await self.git.run(self.path, "update-ref", ref, commit)
        return ref

    async def discard_unstaged(self, patch: Path | None) -> Edits | None:
        """Put the tracked files back to the index, after saving any difference in the file `patch`."""
        changes = await self.git.output_bytes(self.path, "diff", "--binary", "--ignore-submodules=all", *PLAIN_DIFF)
        if not changes:
            return None
        if patch:
            patch.parent.mkdir(parents=True, exist_ok=True)
            patch.write_bytes(changes)
        names = await self.git.output_bytes(self.path, "diff", "--name-only", "-z", "--ignore-submodules=all")
        await self.git.run(self.path, "restore", ":/")
        return Edits(tuple(sorted(map(os.fsdecode, split_paths(names)))), changes)

    def move_new_files(self, status: WorktreeStatus, directory: Path) -> bool:
        """Move the files that are new since `record_untracked` to a directory. Return whether there were any.

        Left in place they would never be committed, even if a later phase made use of them.
        """
        new = status.untracked - self.left_out.untracked
        move_files(map(os.fsdecode, new), self.path, directory)
        return bool(new)

    # Writing the index

    async def take_from(self, commit: str, paths: Iterable[str]) -> None:
        """Make these paths, in the index too, what they are in the commit, or remove them if it lacks them."""
        options = ("-q", "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul")
        pathspecs = b"\0".join(os.fsencode(f":(literal){path}") for path in paths)
        await self.git.run(self.path, "restore", f"--source={commit}", *options, stdin=pathspecs)

    async def stage_tracked(self, added: Collection[bytes] = ()) -> bool:
        """Stage the tracked files, and those of `added` that are new. Return whether any differed from the index."""
        changed = await self.list_files("--modified")
        if added:
            status = await self.status()
            changed |= status.untracked.intersection(added) - self.left_out.paths
        await self._require_no_new_repository(changed)
        await self.update_index(changed, "--add", "--remove")
        return bool(changed)

    async def update_index(self, paths: Collection[bytes], *options: str, env: Mapping[str, str] = {}) -> None:
        if paths:
            listing = b"\0".join(sorted(paths))
            await self.git.run(self.path, "update-index", *options, "-z", "--stdin", stdin=listing, env=env)

    async def set_entries(self, changes: Mapping[bytes, Iterable[Entry]], env: Mapping[str, str] = {}) -> None:
        """Give each path these entries in the index, or none. No file is read or written."""
        if changes:
            null_id = b"0" * len(await self.head())
            info = entries.index_info(changes, null_id)
            await self.git.run(self.path, "update-index", "-z", "--index-info", stdin=info, env=env)

    async def write_tree(self, env: Mapping[str, str] = {}) -> str:
        """Store the index as a tree, and return its id."""
        return await self.git.output(self.path, "write-tree", env=env)

    @contextmanager
    def scratch_index(self) -> Iterator[dict[str, str]]:
        """Provide the variable with which git uses an empty index, in place of the worktree's."""
        with tempfile.TemporaryDirectory(dir=self.git_dir) as scratch:
            yield {"GIT_INDEX_FILE": f"{scratch}/index"}

    async def tree_without(self, left_out: set[bytes]) -> str:
        """Store the files as they are as a tree, except those left out, and return its id. The index is not touched."""
        with self.scratch_index() as env:
            shutil.copy2(self.git_dir / "index", env["GIT_INDEX_FILE"])
            await self.update_index(await self.uncommitted() - left_out, "--add", "--remove", "--replace", env=env)
            committed = await self.tree("HEAD")
            await self.update_index(left_out - committed.keys(), "--force-remove", env=env)
            return await self.write_tree(env)

    async def _have_same_bytes(self, blobs: Mapping[bytes, bytes]) -> bool:
        """Return whether each file is, byte for byte, its blob."""
        if len(blobs) > MAX_PATH_ARGUMENTS:
            return False
        hashes = await self.git.output_or_none(self.path, "hash-object", "--no-filters", "--", *map(os.fsdecode, blobs))
        return hashes is not None and hashes.encode().split() == list(blobs.values())

    async def _require_no_new_repository(self, names: set[bytes]) -> None:
        """Fail if a tracked file has become a repository. git would take it for a submodule, and obey its config."""
        repositories = self.repositories_among(name for name in names if not name.endswith(b"/"))
        if not repositories:
            return
        index, _ = await self.index()
        for name in repositories:
            if not entries.is_submodule(index, name):
                message = f"{os.fsdecode(name)} in the worktree has become a repository of its own."
                raise StepError("environment", message, f"Remove {self.full_path(name) / '.git'}")


def move_files(names: Iterable[str], source: Path, target: Path) -> None:
    """Move files from one directory to the same relative paths in another."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source / name, target / name)
