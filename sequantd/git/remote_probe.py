"""Finds what has moved on a remote, and whether that conflicts with a branch. No worktree is needed."""

import os
from collections.abc import Collection
from pathlib import Path

from sequantd.errors import StepError
from sequantd.git.checkout import Checkout
from sequantd.git.command import Git
from sequantd.git.errors import error_line, raise_for_failure
from sequantd.git.history import History
from sequantd.git.remote import Remote
from sequantd.model.issue import Target


class RemoteProbe:
    """The poller's view of a remote: the one that branches are pushed to, or else the one that holds the base."""

    def __init__(self, git: Git, target: Target, pushed_to: bool) -> None:
        self._checkout = Checkout(git, Path(target.checkout), Path(target.git_dir)).within(target)
        if pushed_to:
            assert target.push_remote
            self._remote = Remote(self._checkout, target.push_remote, target.has_push_url)
        else:
            assert target.remote
            self._remote = Remote(self._checkout, target.remote)

    async def tips(self, branches: Collection[str]) -> dict[str, str]:
        tips = await self._remote.tips(*branches)
        return tips.branches

    async def conflicts(self, head: str, branch: str, tip: str) -> tuple[str, ...]:
        """Return the paths in which `head` conflicts with the remote's `branch`, which is at `tip`."""
        checkout = self._checkout
        if not await History(checkout.common_dir, checkout.blob).has(tip):
            tip = await self._remote.fetch(branch)
        return await conflicts(checkout, head, branch, tip)


async def conflicts(checkout: Checkout, head: str, branch: str, tip: str) -> tuple[str, ...]:
    """Return the paths in which `head` conflicts with `branch`, which is at `tip`. The clone has both commits."""
    command = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", head, tip)
    done = await checkout.git.run(checkout.root, *command, check=False)
    if b"usage:" in done.stderr or "unknown rev --write-tree" in error_line(done):
        raise StepError("environment", "Finding conflicts needs git 2.38 or later.")
    if not (done.returncode == 1 and done.stdout):
        raise_for_failure(done, f"git could not try a merge with {branch}", "environment", checkout.root)
        return ()
    paths = tuple(os.fsdecode(path) for path in done.stdout.split(b"\0")[1:] if path)
    if not paths:
        return ("a directory",)  # git names no file for a conflict between renamed directories
    return paths


async def commits_behind(checkout: Checkout, head: str, tip: str) -> int:
    """Return how many commits of `tip` are not in `head`."""
    return int(await checkout.git.output(checkout.root, "rev-list", "--count", tip, "--not", head, "--"))
