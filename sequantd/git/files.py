"""The files in an issue's worktree: what changed, staging it, and undoing what should not have."""

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from sequantd.errors import StepError
from sequantd.git import looks
from sequantd.git.command import Git
from sequantd.git.looks import Snapshot, Staged

GENERATED = ("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "go.sum", "*.min.js", "*.map")
PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
# Lists that can be long, and that mean something only while the worktree lasts, are kept in its git directory.
UNTRACKED, COPIED = "sequantd-untracked", "sequantd-copied"
OPERATIONS = {"rebase-merge": "rebase", "rebase-apply": "rebase", "MERGE_HEAD": "merge"}
OPERATIONS |= {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


@dataclass(frozen=True)
class Files:
    git: Git
    path: Path
    branch: str

    @cached_property
    def git_dir(self) -> Path:
        return self.git.own_dir(self.path)

    def exists(self) -> bool:
        return (self.path / ".git").is_file()

    async def head(self) -> str:
        return await self.git.run(self.path, "rev-parse", "HEAD")

    async def snapshot(self) -> Snapshot:
        now, changes = looks.parse(await self.git.raw(self.path, "status", *looks.OPTIONS), os.fsencode(self.branch))
        return replace(now, dirty=False) if changes and await self._only_unnormalised(changes) else now

    def operation(self) -> str | None:
        """The rebase or merge that is under way, if any."""
        return next((name for marker, name in OPERATIONS.items() if (self.git_dir / marker).exists()), None)

    async def rewind(self, head: str) -> tuple[bool, str | None]:
        """Put the branch and the index back to `head`. Returns whether they differed, and where commits are kept."""
        now, kept = await self.snapshot(), None
        if now == Snapshot(head, on_branch=True, dirty=False):
            return False, None
        if now.head != head:
            kept = await self.keep(now.head)
        await self._return_to_branch(now)
        await self.git.run(self.path, "reset", "-q", head)
        return True, kept

    async def keep(self, commit: str) -> str:
        await self.git.run(self.path, "update-ref", ref := f"refs/sequantd/saved/{commit[:12]}", commit)
        return ref

    async def discard_unstaged(self, patch: Path | None) -> bool:
        """Put the tracked files back to the index, saving any difference as a patch. True if there was one."""
        changes = await self.git.raw(self.path, "diff", "--binary", "--ignore-submodules=all", *PLAIN_DIFF)
        if changes and patch:
            patch.parent.mkdir(parents=True, exist_ok=True)
            patch.write_bytes(changes)
        if changes:
            await self.git.run(self.path, "restore", ":/")
        return bool(changes)

    async def note_untracked(self) -> None:
        """Remember what is untracked before a phase, so that what it adds can be told apart."""
        self._note(UNTRACKED, (await self.snapshot()).untracked)

    def forget_untracked(self, names: set[bytes]) -> None:
        self._note(UNTRACKED, self._noted(UNTRACKED) - names)

    def note_copied(self, names: list[bytes]) -> None:
        self._note(COPIED, self._noted(COPIED) | set(names))

    async def move_new_files(self, directory: Path) -> bool:
        """Left in place they would never be committed, even if a later phase made use of them."""
        new = (await self.snapshot()).untracked - self._noted(UNTRACKED)
        for name in map(os.fsdecode, new):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.path / name, directory / name)
        return bool(new)

    async def stage(self, now: Snapshot, since: str) -> Staged:
        """Stage what a phase changed after the commit `since`."""
        await self._return_to_branch(now)
        copied, head = self.copied, now.head if now.on_branch else await self.head()
        if now.head != since and copied:
            options = ("-z", "--format=", "--name-only", "--no-renames")
            if copied & _paths(await self.git.raw(self.path, "log", *options, f"{since}..HEAD")):
                # The agent committed a copied file. Its changes stay, but not in commits that hold a secret.
                await self.git.run(self.path, "reset", "-q", "--soft", head := since)

        left_out = self.left_out
        listed = _paths(await self.git.raw(self.path, "ls-files", "-z", "--modified", "--others", "--exclude-standard"))
        listed |= set(map(os.fsencode, await self.unmerged())) if self.operation() else set()
        await self._require_no_new_repository(listed - left_out)
        await self._update_index(listed - left_out, "--add", "--remove", "--replace")
        await self._update_index(left_out, "--force-remove")  # the agent may have staged them itself
        return Staged(head, await self.git.run(self.path, "write-tree"))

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
        changed = _paths(await self.git.raw(self.path, "ls-files", "-z", "--modified"))
        changed |= (await self.snapshot()).untracked.intersection(added) - self.left_out if added else set()
        await self._require_no_new_repository(changed)
        await self._update_index(changed, "--add", "--remove")
        return bool(changed)

    async def uncommitted(self) -> set[bytes]:
        """Every path that differs from HEAD, or is neither tracked nor ignored."""
        now = await self.snapshot()
        return {*now.changed, *now.untracked}

    async def tracked(self) -> set[bytes]:
        return _paths(await self.git.raw(self.path, "ls-files", "-z"))

    async def unmerged(self) -> list[str]:
        listed = _paths(await self.git.raw(self.path, "ls-files", "-z", "--unmerged"))
        return sorted({os.fsdecode(line.partition(b"\t")[2]) for line in listed})

    async def tree_without(self, left_out: set[bytes]) -> str:
        """The files as they are, as a tree. The index is not touched."""
        with tempfile.TemporaryDirectory(dir=self.git_dir) as scratch:
            env = {"GIT_INDEX_FILE": shutil.copy2(self.git_dir / "index", scratch)}
            await self._update_index(await self.uncommitted() - left_out, "--add", "--remove", "--replace", env=env)
            await self._update_index(left_out, "--force-remove", env=env)
            return await self.git.run(self.path, "write-tree", env=env)

    @property
    def copied(self) -> set[bytes]:
        return self._noted(COPIED)

    @property
    def left_out(self) -> set[bytes]:
        """What no commit of ours takes in."""
        return self._noted(UNTRACKED) | self.copied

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
        for name in map(os.fsdecode, names):
            path = self.path / name
            if not (name.endswith("/") or path.is_symlink()) and os.path.lexists(path / ".git"):
                entry = await self.git.run(self.path, "ls-files", "--stage", "--", f":(literal){name}")
                if not entry.startswith("160000"):
                    message = f"{name} in the worktree has become a repository of its own."
                    raise StepError("environment", message, f"Remove {path / '.git'}")

    def _note(self, name: str, paths: Collection[bytes]) -> None:
        (self.git_dir / name).write_bytes(b"\0".join(paths))

    def _noted(self, name: str) -> set[bytes]:
        return _paths((self.git_dir / name).read_bytes()) if (self.git_dir / name).exists() else set()

    async def _update_index(self, paths: set[bytes], *how: str, env: Mapping[str, str] = {}) -> None:
        if paths:
            listed = b"\0".join(sorted(paths))
            await self.git.raw(self.path, "update-index", *how, "-z", "--stdin", stdin=listed, env=env)

    async def _return_to_branch(self, now: Snapshot) -> None:
        """After an agent switched branches: this moves no branch and changes no file."""
        if not now.on_branch:
            await self.git.run(self.path, "symbolic-ref", "HEAD", f"refs/heads/{self.branch}")


def _paths(listed: bytes) -> set[bytes]:
    return set(listed.split(b"\0")) - {b""}
