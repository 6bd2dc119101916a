"""A worktree that no agent works in. It is switched between versions of the source, and keeps only what setup made."""

import os
import shutil
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import trio

from sequantd.errors import StepError
from sequantd.git import file_types, submodules, worktree_admin
from sequantd.git.checkout import Checkout
from sequantd.git.left_out import replace_file
from sequantd.git.worktree import Worktree
from sequantd.model.value import Value

SETUP_RECORD = "sequantd-setup"  # in the checkout's git directory, so that it goes with the checkout
CLOCK_MARGIN_SECONDS = 2  # a file's time can lag behind the clock


@dataclass(frozen=True)
class Version:
    """What the clean checkout is to hold: a commit, perhaps with some of its files replaced."""

    commit: str
    from_base: Sequence[str] = ()  # the paths that are as on the base, or absent if it lacks them
    contents: Mapping[str, bytes] = field(default_factory=dict)  # by path, for files that the commit has


class SetupRecord(Value):
    """The setup that has succeeded in the checkout."""

    commit: str
    settings: str  # a digest
    outputs: tuple[bytes, ...]  # what was untracked afterwards; a directory's path ends in a slash


@dataclass(frozen=True)
class CleanCheckout:
    """The clean checkout of an issue or a trial. Nothing in it is anyone's work, so it can be removed at any time."""

    checkout: Checkout
    path: Path
    copy: tuple[str, ...]  # the `copy` setting

    @property
    def worktree(self) -> Worktree:
        return Worktree(self.checkout.git, self.path, branch="")

    async def create(self, commit: str, base: str) -> None:
        """Make the checkout anew, at a commit."""
        await worktree_admin.add_scratch_worktree(self.checkout, self.path, commit)
        await self._add_submodules_and_copies(base)

    async def reset(self, commit: str) -> None:
        """Have the checkout hold a commit and nothing else. It is made only if there is no whole one."""
        if self.recorded_setup():
            await self.switch(Version(commit), commit, keep=())
        else:
            await self.create(commit, commit)
            await self.record_setup(commit, settings="")

    async def remove(self) -> None:
        if self.path.exists():
            await worktree_admin.remove_scratch_worktree(self.checkout, self.path)

    def recorded_setup(self) -> SetupRecord | None:
        """Return the setup that the checkout has had, or None if there is no checkout or it has had none."""
        try:
            return msgspec.json.decode((self.worktree.git_dir / SETUP_RECORD).read_bytes(), type=SetupRecord)
        except (StepError, OSError, msgspec.DecodeError):
            return None

    async def record_setup(self, commit: str, settings: str) -> None:
        """Note that setup has succeeded. What is untracked now stays when the checkout is switched."""
        record = SetupRecord(commit, settings, tuple(sorted(await self._untracked())))
        replace_file(self.worktree.git_dir / SETUP_RECORD, msgspec.json.encode(record))

    async def switch(self, version: Version, base: str, keep: Collection[bytes]) -> None:
        """Put a version in place, and remove what earlier commands have left, except the untracked paths `keep`."""
        worktree = self.worktree
        started = time.time() - CLOCK_MARGIN_SECONDS
        for pattern in ("*.lock", "reftable/*.lock"):  # of a git that was killed
            for lock in list(worktree.git_dir.glob(pattern)):
                lock.unlink()
        await worktree.git.run(self.path, "restore", "-q", f"--source={version.commit}", "--staged", "--worktree", ":/")
        await worktree.git.run(self.path, "update-ref", "--no-deref", "HEAD", version.commit)
        if version.from_base:
            await worktree.take_from(base, version.from_base)
        await self._write(version.contents)

        untracked = await self._untracked()
        await trio.to_thread.run_sync(self._remove_leftovers, untracked, keep, started)
        await self._add_submodules_and_copies(base)

    async def _write(self, contents: Mapping[str, bytes]) -> None:
        """Write files, and stage them, so that they do not count as a check's edits. A link is left as it is."""
        written = []
        for name, content in contents.items():
            file = self.path / name
            if file.resolve() == file and file.is_file():
                file.write_bytes(content)
                written.append(os.fsencode(name))
        await self.worktree.update_index(written)

    async def _untracked(self) -> set[bytes]:
        """Return the untracked paths, ignored ones too. A directory with no tracked file in it is named as a whole."""
        return await self.worktree.list_files("--others", "--directory")

    def _remove_leftovers(self, untracked: Collection[bytes], keep: Collection[bytes], switched_at: float) -> None:
        """Remove the untracked paths. Dependencies and compilers' caches stay, which take long to make again."""
        kept = {self.worktree.full_path(name) for name in keep}
        above_kept = {parent for path in kept for parent in path.parents}
        for path in map(self.worktree.full_path, untracked):
            if path.name == "__pycache__" and not path.is_symlink():
                _remove_stale_bytecode(path, switched_at)
            elif path in above_kept or not kept.isdisjoint((path, *path.parents)):
                continue
            elif path.is_symlink() or not path.is_dir():
                path.unlink()
            elif not file_types.can_be_made_again(path):
                shutil.rmtree(path, ignore_errors=True)

    async def _add_submodules_and_copies(self, base: str) -> None:
        await submodules.update_submodules(self.checkout.git, self.path, base)
        await worktree_admin.copy_in(self.checkout, self.path, self.copy)


def _remove_stale_bytecode(cache: Path, switched_at: float) -> None:
    """Remove the bytecode of the files that were just replaced.

    Python would use it if the new file had the same size, and was written in the same second as the old one.
    """
    for bytecode in cache.glob("*.pyc"):
        source = cache.with_name(f"{bytecode.name.partition('.')[0]}.py")
        if not source.exists() or source.stat().st_mtime >= switched_at:
            bytecode.unlink()
