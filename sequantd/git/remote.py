"""Talking to a remote."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

import trio

from sequantd.errors import HookFailed, Outage, StepError
from sequantd.git.checkout import Checkout
from sequantd.git.errors import BROKE_OFF, check, said
from sequantd.git.hooks import Hooks
from sequantd.model.failures import Category

LIST_SECONDS = 120
FETCH = ("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


class LacksHistory(StepError):
    """A push from a shallow clone to a fork that is behind."""


@dataclass(frozen=True)
class Tips:
    default: str | None
    branches: dict[str, str]


@dataclass(frozen=True)
class Remote:
    checkout: Checkout
    name: str
    has_push_url: bool = False  # then what is read has to come from there too

    async def tips(self, *branches: str) -> Tips:
        """Which branch is the default, and where that and the given ones are right now."""
        refs = [f"refs/heads/{branch}" for branch in branches]
        with trio.move_on_after(LIST_SECONDS) as scope:
            done = await self.checkout.git.attempt(
                self.checkout.root, "ls-remote", "--symref", "--", await self._address(), "HEAD", *refs
            )
        if scope.cancelled_caught:
            raise Outage(f"the remote {self.name} does not answer")
        self._check(done, "read", "environment")
        default, found = None, {}
        for line in done.stdout.decode(errors="replace").splitlines():
            value, _, ref = line.partition("\t")
            if ref == "HEAD" and value.startswith("ref: refs/heads/"):
                default = value.removeprefix("ref: refs/heads/")
            elif ref == "HEAD" and default:
                found[default] = value
            elif ref in refs:
                found[ref.removeprefix("refs/heads/")] = value
        return Tips(default, found)

    async def fetch(self, branch: str) -> str:
        tracking = f"refs/remotes/{self.name}/{branch}"
        async with self.checkout.git.lock(self.checkout.common_dir):
            self.checkout.git.remove_if_stale(self.checkout.common_dir / f"{tracking}.lock")
            await self._fetch("--", await self._address(), f"+refs/heads/{branch}:{tracking}")
            return await self.checkout.git.run(self.checkout.root, "rev-parse", tracking)

    async def fetch_if_moved(self, branch: str, tip: str) -> str:
        """Fetch the branch, unless its tracking ref is already at `tip`, where the remote has it. Returns its tip."""
        tracking = f"refs/remotes/{self.name}/{branch}"
        known = await self.checkout.git.ask(self.checkout.root, "rev-parse", "--verify", "-q", f"{tracking}^{{commit}}")
        return tip if known == tip else await self.fetch(branch)

    async def fetch_pull(self, number: int) -> None:
        """Only the commits. GitHub keeps them under this ref after the branch is deleted."""
        async with self.checkout.git.lock(self.checkout.common_dir):
            await self._fetch("--refmap=", "--", self.name, f"refs/pull/{number}/head")

    async def deepen(self, branch: str) -> None:
        """Fetch the history that a shallow clone lacks, unless another issue just has."""
        async with self.checkout.git.lock(self.checkout.common_dir):
            if (self.checkout.common_dir / "shallow").exists():
                await self._fetch("--unshallow", "--", self.name, branch)

    async def _fetch(self, *args: str) -> None:
        self._check(await self.checkout.git.attempt(self.checkout.root, *FETCH, *args), "fetch from", "environment")

    async def forget(self, branch: str) -> None:
        """It is gone there, so what it held no longer counts as published."""
        tracking = f"refs/remotes/{self.name}/{branch}"
        if await self.checkout.git.ask(self.checkout.root, "rev-parse", "--verify", "-q", tracking):
            async with self.checkout.git.lock(self.checkout.common_dir):
                await self.checkout.git.run(self.checkout.root, "update-ref", "-d", tracking)

    async def probe(self, commit: str, branch: str) -> None:
        """Fail now as a push would later. A dry run signs in, and sends nothing."""
        options = ("-q", "--dry-run", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        with trio.move_on_after(LIST_SECONDS):
            done = await self.checkout.git.attempt(
                self.checkout.root, "push", *options, "--", self.name, f"{commit}:refs/heads/{branch}", probe=True
            )
            if not _answered(done, branch):  # which it has, if it only says that the branch is elsewhere
                self._check(done, "push to", "environment")
            return
        raise Outage(f"the remote {self.name} does not answer")

    async def push(self, worktree: Path, commit: str, branch: str, there: str | None, *, force: bool = False) -> None:
        """From the worktree, and by the name of the branch that is at `commit`, as a pre-push hook expects."""
        git = self.checkout.git
        if git.inside:
            url = await self.checkout.rewritten_url(self.name, pushing=True)
            await Hooks(git, worktree).before_push(self.name, url, f"refs/heads/{branch}", commit, there)
            worktree = self.checkout.root  # where a helper with a relative path is the user's own
        # LFS's own hook would do this too, but its failure is nothing that an agent could fix.
        if (self.checkout.common_dir / "lfs/objects").is_dir():
            done = await git.attempt(worktree, "lfs", "push", self.name, branch)
            self._check(done, "push large files to", "pr_creation", no_hook=True)
        # A bare --force-with-lease trusts the last fetch, which another worktree may just have refreshed.
        lease = [f"--force-with-lease=refs/heads/{branch}:{there}"] if force else []
        options = ("-q", "--no-follow-tags", "--recurse-submodules=check", *lease)
        done = await git.attempt(
            worktree, "push", *options, "--", self.name, f"refs/heads/{branch}:refs/heads/{branch}"
        )
        if done.returncode == 1 and not (_answered(done, branch) or BROKE_OFF.search(said(done))):
            hook = await git.run(worktree, "rev-parse", "--git-path", "hooks/pre-push")
            has_hook = os.access(worktree / hook, os.X_OK) or await Hooks(git, worktree).is_configured("pre-push")
            if has_hook and not git.inside:  # or else it has had its say above
                raise HookFailed(commit, re.sub(r"\n?error: failed to push some refs to .*", "", said(done)))
        if done.returncode and "(shallow update not allowed)" in said(done):
            raise LacksHistory("environment", "The remote lacks history that this shallow clone lacks too.")
        self._check(done, "push to", "pr_creation")

    async def _address(self) -> str:
        return await self.checkout.rewritten_url(self.name, pushing=True) if self.has_push_url else self.name

    def _check(self, done: CompletedProcess[bytes], verb: str, category: Category, *, no_hook: bool = False) -> None:
        check(done, f"git could not {verb} the remote {self.name}", category, no_hook=no_hook)


def _answered(done: CompletedProcess[bytes], branch: str) -> bool:
    return bool(re.search(rf"^ ?! \[.* -> {re.escape(branch)} ", said(done), re.M))
