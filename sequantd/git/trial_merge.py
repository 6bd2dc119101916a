"""Merging several branches in a scratch worktree, and seeing where their changes meet."""

import re
from dataclasses import dataclass

from sequantd.git.errors import raise_for_failure
from sequantd.git.worktree import PLAIN_DIFF, Worktree

Lines = list[tuple[int, int]]  # first and last, in the old file
HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? ", re.M)
# The commits are thrown away, so they need no hook, no signature and nobody's name.
THROWAWAY = ("core.hooksPath=/dev/null", "rerere.enabled=false", "user.name=sequantd", "user.email=sequantd@localhost")


@dataclass(frozen=True)
class TrialMerge:
    worktree: Worktree

    async def merge(self, commit: str) -> list[str]:
        """The paths in conflict. If there are any, the worktree is as it was."""
        git, where = self.worktree.git, self.worktree.path
        options = ("-q", "--ff", "--no-verify", "--no-gpg-sign", "--no-verify-signatures", "-m", "Together")
        done = await git.run(where, "merge", *options, commit, config=THROWAWAY, check=False)
        if done.returncode and (paths := await self.worktree.unmerged()):
            await git.output(where, "reset", "-q", "--hard")
            return paths
        raise_for_failure(done, "git merge failed", "environment")
        return []

    async def lines(self, base: str, head: str, path: str) -> Lines:
        """An insertion counts for the line that it follows, and a binary file for all."""
        literal = f":(literal){path}"
        patch = await self.worktree.git.output_bytes(self.worktree.path, "diff", "-U0", *PLAIN_DIFF, base, head, "--", literal)
        hunks = [(int(start), int(count or 1)) for start, count in HUNK.findall(patch)]
        return [(start, start + max(count, 1) - 1) for start, count in hunks] or [(0, 10**12)]


def meet(one: Lines, other: Lines) -> bool:
    return any(first <= end and start <= last for first, last in one for start, end in other)
