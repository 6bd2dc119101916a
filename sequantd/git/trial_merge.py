"""Merges several branches in a scratch worktree, and finds where their changes overlap."""

import re
import sys
from dataclasses import dataclass

from sequantd.git.errors import raise_for_failure
from sequantd.git.worktree import PLAIN_DIFF, Worktree

Lines = list[tuple[int, int]]  # first and last, in the old file
HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? ", re.M)
# The commits are thrown away, so they need no hook, no signature and nobody's name.
THROWAWAY = ("core.hooksPath=/dev/null", "rerere.enabled=false", "user.name=sequantd", "user.email=sequantd@localhost")


@dataclass(frozen=True)
class TrialMerge:
    """Merges whose commits are thrown away with the scratch worktree."""

    worktree: Worktree

    async def merge(self, commit: str) -> list[str]:
        """Merge a commit, and return the paths in conflict. If there are any, the worktree is as it was."""
        worktree = self.worktree
        options = ("-q", "--ff", "--no-verify", "--no-gpg-sign", "--no-verify-signatures", "-m", "Together")
        done = await worktree.git.run(worktree.path, "merge", *options, commit, config=THROWAWAY, check=False)
        if done.returncode == 0:
            return []
        paths = await worktree.unmerged()
        if not paths:
            raise_for_failure(done, "git merge failed", "environment", worktree.path)
        await worktree.git.run(worktree.path, "reset", "-q", "--hard")
        return paths

    async def lines(self, base: str, head: str, path: str) -> Lines:
        """Return the lines of a file that a change touches.

        An insertion counts for the line that it follows, and a change to a binary file for every line.
        """
        command = ("diff", "-U0", *PLAIN_DIFF, base, head, "--", f":(literal){path}")
        patch = await self.worktree.git.output_bytes(self.worktree.path, *command)
        ranges = []
        for start, count in HUNK.findall(patch):
            length = max(int(count or 1), 1)
            ranges.append((int(start), int(start) + length - 1))
        if not ranges:
            return [(0, sys.maxsize)]
        return ranges


def overlap(one: Lines, other: Lines) -> bool:
    """Return whether two changes touch any of the same lines."""
    return any(first <= end and start <= last for first, last in one for start, end in other)
