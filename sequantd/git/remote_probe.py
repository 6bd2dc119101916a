"""What has moved on a remote, and whether that conflicts with a branch. No worktree is needed."""

import os
from collections.abc import Collection
from pathlib import Path

from sequantd.errors import StepError
from sequantd.git.checkout import Checkout
from sequantd.git.command import Git
from sequantd.git.errors import raise_for_failure, error_line
from sequantd.git.history import History
from sequantd.git.remote import Remote
from sequantd.model.issue import Target


class RemoteProbe:
    def __init__(self, git: Git, target: Target, pushed_to: bool) -> None:
        """On the remote that holds the base, or on the one that branches are pushed to."""
        self._checkout = Checkout(git, Path(target.checkout), Path(target.git_dir)).within(target)
        name = target.push_remote if pushed_to else target.remote
        assert name
        self._remote = Remote(self._checkout, name, pushed_to and target.has_push_url)

    async def tips(self, branches: Collection[str]) -> dict[str, str]:
        return (await self._remote.tips(*branches)).branches

    async def conflicts(self, head: str, branch: str, tip: str) -> tuple[str, ...]:
        """With the remote's `branch`, which is at `tip`."""
        git, root = self._checkout.git, self._checkout.root
        if not await History(self._checkout.common_dir, self._checkout.blob).has(tip):
            tip = await self._remote.fetch(branch)
        done = await git.run(root, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", head, tip, check=False)
        if "usage:" in done.stderr.decode(errors="replace") or "unknown rev --write-tree" in error_line(done):
            raise StepError("environment", "Finding conflicts needs git 2.38 or later.")
        if not (done.returncode == 1 and done.stdout):
            raise_for_failure(done, f"git could not try a merge with {branch}", "environment")
            return ()
        return tuple(os.fsdecode(path) for path in done.stdout.split(b"\0")[1:] if path) or ("a directory",)
