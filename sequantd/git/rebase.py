"""Rebasing and merging in a worktree, such that a conflict, a cancel or a crash leaves nothing half done."""

import os
import re
import shutil
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import trio

from sequantd.errors import StepError
from sequantd.git.displaced import Displaced
from sequantd.git.errors import check, said
from sequantd.git.left_out import split_paths
from sequantd.git.signing import raise_if_locked
from sequantd.git.status import WorktreeStatus
from sequantd.git.unattended import REFLOG_ACTION
from sequantd.git.worktree import OPERATIONS, Worktree

ABORT_SECONDS = 20
PLAIN_REBASE = ("--no-autosquash", "--no-autostash", "--no-rerere-autoupdate")  # whatever the user's config says
# Holds the commit to go back to, and tells a rebase of ours from one that a person has begun.
MARKER = "sequantd-combining"


class Conflict(StepError):
    def __init__(self, paths: list[str], message: str, remedy: str, output: str) -> None:
        super().__init__("conflict", message, remedy, output)
        self.paths = paths


@dataclass(frozen=True)
class Rebaser:
    files: Worktree

    async def rebase(self, fork: str, onto: str, what: str) -> str:
        listed = ("log", "-z", "--format=", "--name-only", "--no-renames", f"{fork}..HEAD")
        replayed = split_paths(await self.files.git.raw(self.files.path, *listed))
        async with self._making_room(onto, replayed):
            return await self._combine(what, "rebase", "-q", *PLAIN_REBASE, "--onto", onto, fork)

    async def merge(self, commit: str, what: str, *, leave_conflicts: bool = False) -> str:
        """Like a rebase, without the commit hooks: it holds nothing new, and no agent could answer them."""
        message = f"Merge {what} into {self.files.branch}"
        options = ("-q", "--ff", "--no-verify", "--no-rerere-autoupdate", "-m", message)
        async with self._making_room(commit):
            return await self._combine(what, "merge", *options, commit, leave=leave_conflicts)

    @asynccontextmanager
    async def _making_room(self, commit: str, replayed: Collection[bytes] = ()) -> AsyncIterator[None]:
        """Keep untracked files out of the way of those that a commit tracks, and that a rebase writes on its way."""
        incoming = (await self.files.tree(commit)).keys()
        displaced = Displaced(self.files)
        await self.files.note_untracked()
        await displaced.move_away({*incoming, *replayed})
        try:
            yield
        finally:
            displaced.put_back()
        self.files.left_out.remove_copied(incoming & await self.files.tracked())

    async def marked(self, paths: Iterable[str], ours: str, commit: str) -> list[str]:
        """Those that still hold the markers of a conflict between the two commits."""
        marker = re.compile(rb"^(<{7,} HEAD|>{7,} %b)\b" % commit.encode(), re.M)

        async def is_marked(path: str) -> bool:
            file = self.files.path / path
            count = len(marker.findall(file.read_bytes())) if file.is_file() else 0
            # Either side may have such lines of its own, as a manual of git would.
            for side in (ours, commit) if count else ():
                count -= len(
                    marker.findall(
                        (await self.files.git.attempt(self.files.path, "cat-file", "blob", f"{side}:{path}")).stdout
                    )
                )
            return count > 0

        return [path for path in paths if await is_marked(path)]

    async def untouched(self, paths: Collection[str]) -> list[str]:
        """Those that have been neither added to git, written nor removed since the merge stopped."""
        waiting = [path for path in await self.files.unmerged() if path in paths]
        stopped = (self.files.git_dir / "MERGE_HEAD").stat().st_mtime_ns if waiting and self.files.operation() else 0
        files = {path: self.files.path / path for path in waiting}
        return [path for path, file in files.items() if os.path.lexists(file) and file.lstat().st_mtime_ns <= stopped]

    async def give_up(self) -> None:
        """Forget a merge that was left in conflict. The files stay as they are."""
        await self.files.git.run(self.files.path, "merge", "--quit")

    async def abandon(self) -> str | None:
        """Forget an operation of ours that was killed, which git itself may be unable to abort. Returns its start."""
        marker = self.files.git_dir / MARKER
        if not marker.exists() or await self._person_moved_head(since=marker.read_text()):
            return None
        for state in (self.files.git_dir / name for name in OPERATIONS):
            shutil.rmtree(state) if state.is_dir() else state.unlink(missing_ok=True)
        return marker.read_text() or None

    def settled(self) -> None:
        (self.files.git_dir / MARKER).unlink(missing_ok=True)

    async def undo(self, head: str) -> None:
        """Take back what was finished but never logged, so that it can simply be done again."""
        if await self.we_moved_head():
            await self.files.git.run(self.files.path, "reset", "-q", "--keep", head)

    async def we_moved_head(self) -> bool:
        last = await self.files.git.run(self.files.path, "log", "--walk-reflogs", "-1", "--format=%gs", "HEAD")
        return last.startswith(REFLOG_ACTION)

    async def _person_moved_head(self, since: str) -> bool:
        return await self.files.head() != since and not await self.we_moved_head()

    async def _combine(self, what: str, *command: str, leave: bool = False) -> str:
        git, where, before = self.files.git, self.files.path, await self.files.head()
        (self.files.git_dir / MARKER).write_text(before)
        done, paths = None, []
        try:
            done = await git.attempt(where, *command)
            if done.returncode == 0:
                self.settled()
                return await self.files.head()
            paths = await self.files.unmerged()
        finally:
            if done is None or (done.returncode and not (leave and paths)):
                await self._abort(before)
        if not paths:
            raise_if_locked(done)
            check(done, f"git {command[0]} failed", "environment")
        message = f"The branch conflicts with {what} in {', '.join(paths[:20])}. The {command[0]} was aborted."
        raise Conflict(paths, message, f"{command[0].capitalize()} by hand in {where}", said(done))

    async def _abort(self, before: str) -> None:
        with trio.move_on_after(ABORT_SECONDS, shield=True):
            if operation := self.files.operation():
                await self.files.git.attempt(self.files.path, operation, "--abort")
            if await self.files.snapshot() == WorktreeStatus(before, on_branch=True, dirty=False):
                self.settled()
