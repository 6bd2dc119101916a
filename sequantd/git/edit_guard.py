"""Notices whether anyone has edited a worktree while the daemon was not working in it."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.git.left_out import digest, read_json, replace_file
from sequantd.git.worktree import Worktree

NAMED = 20
SNAPSHOT = "sequantd-seal"  # in the worktree's git directory


@dataclass(frozen=True)
class ExternalEditGuard:
    """Keeps a snapshot of what was uncommitted when the daemon left. A daemon that is killed leaves none."""

    worktree: Worktree

    async def close(self, *, mid_phase: bool) -> None:
        """Take the snapshot, as the daemon leaves the worktree.

        One that is still there stays, since the edits that it would reveal have not become ours meanwhile.
        """
        if not self.worktree.exists() or self._file.exists():
            return
        status = await self.worktree.status()
        if not mid_phase:
            await self.worktree.record_untracked(status)
        await self._write(status.changed | status.untracked)

    async def open(self) -> None:
        """Fail if the worktree has changes that the snapshot lacks. Otherwise drop the snapshot."""
        if not (self.worktree.exists() and self._file.exists()):
            return
        snapshot = self._read()
        now = await self._digests(await self.worktree.uncommitted() - self.worktree.left_out.paths)
        edited = sorted(name for name, found in now.items() if snapshot.get(name) != found)
        if edited:
            raise external_changes_error(self.worktree.path, edited)
        self._file.unlink()

    async def accept(self) -> None:
        """Accept what is there now, since a person has asked to have it committed."""
        if self.worktree.exists():
            self.worktree.left_out.remove_untracked(await self.claimed())
            await self._write(await self.worktree.uncommitted())

    async def accept_nothing(self) -> None:
        """Count every uncommitted change as someone else's."""
        await self._write(set())

    async def claimed(self) -> set[bytes]:
        """Return the files that setup or a check left behind, and that a person has since added to git or changed."""
        leftovers = self.worktree.left_out.untracked - self.worktree.left_out.copied
        snapshot = self._read()
        now = await self._digests(leftovers)
        changed = {os.fsencode(name) for name, found in now.items() if snapshot.get(name, found) != found}
        return changed | (leftovers & await self.worktree.tracked())

    @property
    def _file(self) -> Path:
        return self.worktree.git_dir / SNAPSHOT

    def _read(self) -> dict[str, str]:
        return read_json(self._file)

    async def _write(self, names: Collection[bytes]) -> None:
        replace_file(self._file, json.dumps(await self._digests(names)).encode())

    async def _digests(self, names: Collection[bytes]) -> dict[str, str]:
        if not names:
            return {}
        left_out = self.worktree.left_out.paths

        def digests() -> dict[str, str]:
            return {
                os.fsdecode(name): _digest(self.worktree.full_path(name), roughly=name in left_out) for name in names
            }

        return await trio.to_thread.run_sync(digests)


def external_changes_error(worktree: Path, names: list[str]) -> StepError:
    return StepError(
        "environment",
        "The worktree has uncommitted changes that the daemon did not make.",
        f"Commit or undo them in {worktree}, or hand them over with `take` and `release`",
        "\n".join(names[:NAMED]),
    )


def _digest(path: Path, *, roughly: bool) -> str:
    if path.is_symlink():
        return digest(path)
    if not path.is_file():
        return "no file"
    if roughly:  # there may be a whole node_modules of these
        return f"{path.stat().st_size} bytes at {path.stat().st_mtime_ns}"
    return digest(path)
