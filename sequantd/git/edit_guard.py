"""Knowing whether anyone has been in a worktree while the daemon was not."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.git.left_out import digest
from sequantd.git.worktree import Worktree

NAMED = 20


@dataclass(frozen=True)
class ExternalEditGuard:
    """A list of what was uncommitted when the daemon left. One that is killed leaves none."""

    worktree: Worktree

    @property
    def _file(self) -> Path:
        return self.worktree.git_dir / "sequantd-seal"

    async def close(self, *, mid_phase: bool) -> None:
        """An unbroken seal stays: what it would reveal is no more ours for our having come and gone."""
        if self.worktree.exists() and not self._file.exists():
            if not mid_phase:
                await self.worktree.note_untracked()
            await self._write(await self.worktree.uncommitted())

    async def accept(self) -> None:
        """What is there now, a person has asked to have committed."""
        if self.worktree.exists():
            self.worktree.left_out.remove_untracked(await self.claimed())
            await self._write(await self.worktree.uncommitted())

    async def accept_nothing(self) -> None:
        await self._write(set())

    async def claimed(self) -> set[bytes]:
        """What setup or a check left lying about, and a person has since added to git or changed."""
        left = self.worktree.left_out.untracked - self.worktree.left_out.copied
        sealed = json.loads(self._file.read_text()) if self._file.exists() else {}
        now = await self._digests(left)
        changed = {os.fsencode(name) for name, stamp in now.items() if sealed.get(name, stamp) != stamp}
        return changed | (left & await self.worktree.tracked())

    async def open(self) -> None:
        if not (self.worktree.exists() and self._file.exists()):
            return
        sealed = json.loads(self._file.read_text())
        now = await self._digests(await self.worktree.uncommitted() - self.worktree.left_out.paths)
        if foreign := sorted(name for name, found in now.items() if sealed.get(name) != found):
            raise external_changes_error(self.worktree.path, foreign)
        self._file.unlink()

    async def _write(self, names: set[bytes]) -> None:
        partial = self._file.with_suffix(".new")
        partial.write_text(json.dumps(await self._digests(names)))
        partial.replace(self._file)

    async def _digests(self, names: set[bytes]) -> dict[str, str]:
        def digests() -> dict[str, str]:
            paths = {name: os.fsdecode(name) for name in names}
            return {path: _digest(self.worktree.path / path, roughly=name in left_out) for name, path in paths.items()}

        left_out = self.worktree.left_out.paths
        return await trio.to_thread.run_sync(digests) if names else {}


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
