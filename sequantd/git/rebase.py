"""Rebases and merges in a worktree, such that a conflict, a cancel or a crash leaves nothing half done.

`workflow/branch_policy.py` says when to do which.
"""

import os
import re
import shutil
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.git.displaced import Displaced
from sequantd.git.errors import CANNOT_SIGN, locked_key_error, output_of, raise_for_failure
from sequantd.git.unattended import REFLOG_ACTION
from sequantd.git.worktree import OPERATIONS, Worktree

NAMED_CONFLICTS = 20
PLAIN_REBASE = ("--no-autosquash", "--no-autostash", "--no-rerere-autoupdate")  # whatever the user's config says
# This file holds the commit to go back to. It also tells a rebase of ours from one that a person has begun.
START_FILE = "sequantd-combining"


class Conflict(StepError):
    """A rebase or a merge has stopped, with these paths in conflict."""

    def __init__(self, paths: list[str], message: str, remedy: str, output: str) -> None:
        super().__init__("conflict", message, remedy, output)
        self.paths = paths


@dataclass(frozen=True)
class Rebaser:
    """Rebases and merges in one worktree. `description` names the other side, for messages."""

    worktree: Worktree

    async def rebase(self, fork: str, onto: str, description: str) -> str:
        """Move the commits after `fork` onto a commit, and return the new head. A `Conflict` aborts the rebase."""
        replayed = await self.worktree.paths_in_commits(since=fork)
        async with self._untracked_files_moved_away(onto, replayed):
            return await self._run("rebase", ["-q", *PLAIN_REBASE, "--onto", onto, fork], description)

    async def merge(self, commit: str, description: str, *, leave_conflicts: bool = False) -> str:
        """Merge a commit, and return the new head. A `Conflict` aborts the merge, unless `leave_conflicts`.

        Like a rebase, it runs no commit hook: it holds nothing new, and no agent could answer one.
        """
        message = f"Merge {description} into {self.worktree.branch}"
        arguments = ["-q", "--ff", "--no-verify", "--no-rerere-autoupdate", "-m", message, commit]
        async with self._untracked_files_moved_away(commit):
            return await self._run("merge", arguments, description, leave_conflicts=leave_conflicts)

    # A merge that was left in conflict

    async def with_markers(self, paths: Iterable[str], ours: str, theirs: str) -> list[str]:
        """Return those of the paths that still hold the markers of a conflict between the two commits."""
        return [path for path in paths if await self._has_markers(path, ours, theirs)]

    async def untouched(self, paths: Collection[str]) -> list[str]:
        """Return those of the paths that have been neither added, written nor removed since the merge stopped."""
        unmerged = [path for path in await self.worktree.unmerged() if path in paths]
        stopped_at = 0
        if unmerged and self.worktree.operation():
            stopped_at = (self.worktree.git_dir / "MERGE_HEAD").stat().st_mtime_ns
        found = []
        for path in unmerged:
            file = self.worktree.path / path
            if os.path.lexists(file) and file.lstat().st_mtime_ns <= stopped_at:
                found.append(path)
        return found

    async def quit_merge(self) -> None:
        """Forget the merge. The files stay as they are."""
        await self.worktree.git.run(self.worktree.path, "merge", "--quit")

    # Recovery

    def mark_finished(self) -> None:
        """Record that no rebase or merge of ours is left for `abandon` to clear away."""
        self._start_file.unlink(missing_ok=True)

    async def abandon(self) -> str | None:
        """Forget a rebase or merge of ours that was killed, which git may be unable to abort. Return its start."""
        if not self._start_file.exists():
            return None
        start = self._start_file.read_text()
        if await self.worktree.head() != start and not await self.we_moved_head():
            return None  # a person has gone on from there
        for name in OPERATIONS:
            path = self.worktree.git_dir / name
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        return start or None

    async def undo(self, head: str) -> None:
        """Take back what was finished but never logged, so that it can simply be done again."""
        if await self.we_moved_head():
            await self.worktree.git.run(self.worktree.path, "reset", "-q", "--keep", head)

    async def we_moved_head(self) -> bool:
        """Return whether the daemon, and not a person, was the last to move HEAD."""
        last = await self.worktree.git.output(self.worktree.path, "log", "--walk-reflogs", "-1", "--format=%gs", "HEAD")
        return last.startswith(REFLOG_ACTION)

    @property
    def _start_file(self) -> Path:
        return self.worktree.git_dir / START_FILE

    async def _has_markers(self, path: str, ours: str, theirs: str) -> bool:
        marker = re.compile(rb"^(<{7,} HEAD|>{7,} %b)\b" % theirs.encode(), re.M)
        file = self.worktree.path / path
        if not file.is_file():
            return False
        count = len(marker.findall(file.read_bytes()))
        if count == 0:
            return False
        for side in (ours, theirs):  # either may have such lines of its own, as a manual of git would
            done = await self.worktree.git.run(self.worktree.path, "cat-file", "blob", f"{side}:{path}", check=False)
            count -= len(marker.findall(done.stdout))
        return count > 0

    @asynccontextmanager
    async def _untracked_files_moved_away(self, commit: str, replayed: Collection[bytes] = ()) -> AsyncIterator[None]:
        """Keep untracked files out of the way of those that a commit tracks, and that a rebase writes on its way."""
        worktree = self.worktree
        incoming = set(await worktree.tree(commit))
        displaced = Displaced(worktree)
        await worktree.record_untracked()
        await displaced.move_away(incoming.union(replayed))
        try:
            yield
        finally:
            displaced.put_back()
        worktree.left_out.remove_copied(incoming & await worktree.tracked())

    async def _run(
        self, subcommand: str, arguments: list[str], description: str, *, leave_conflicts: bool = False
    ) -> str:
        worktree = self.worktree
        start = await worktree.head()
        self._start_file.write_text(start)
        must_abort = True
        try:
            done = await worktree.git.run(worktree.path, subcommand, *arguments, check=False)
            if done.returncode == 0:
                must_abort = False
                self.mark_finished()
                return await worktree.head()
            paths = await worktree.unmerged()
            must_abort = not (leave_conflicts and paths)
        finally:
            if must_abort:
                await self._abort(start)

        output = output_of(done)
        if not paths:
            if CANNOT_SIGN.search(output):
                raise locked_key_error(output)
            raise_for_failure(done, f"git {subcommand} failed", "environment", worktree.path)
        named = ", ".join(paths[:NAMED_CONFLICTS])
        message = f"The branch conflicts with {description} in {named}. The {subcommand} was aborted."
        raise Conflict(paths, message, f"{subcommand.capitalize()} by hand in {worktree.path}", output)

    async def _abort(self, start: str) -> None:
        with trio.CancelScope(shield=True):
            operation = self.worktree.operation()
            if operation:
                await self.worktree.git.run(self.worktree.path, operation, "--abort", check=False)
            status = await self.worktree.status()
            if status.is_clean_at(start):
                self.mark_finished()
