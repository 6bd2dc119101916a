"""Lists, fetches from and pushes to a remote."""

import re
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

import trio

from sequantd.errors import CredentialsLockedError, Outage, StepError
from sequantd.git.checkout import Checkout
from sequantd.git.command import Git
from sequantd.git.errors import ACCESS_REMEDY, output_of, raise_for_failure, raise_for_refused_push
from sequantd.git.hooks import Hooks
from sequantd.model.failures import Category

ANSWER_SECONDS = 120
FETCH = ("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


class ShallowPushError(StepError):
    """A shallow clone has pushed to a fork that lacks the same history."""


@dataclass(frozen=True)
class Tips:
    """A remote's default branch, and the commit of that one and of those that were asked for."""

    default: str | None
    branches: dict[str, str]


@dataclass(frozen=True)
class Remote:
    """One of the checkout's remotes."""

    checkout: Checkout
    name: str
    has_push_url: bool = False  # then what is read has to come from there too

    async def tips(self, *branches: str) -> Tips:
        """Ask the remote which branch is its default, and where that one and the given ones are."""
        refs = [f"refs/heads/{branch}" for branch in branches]
        with trio.move_on_after(ANSWER_SECONDS) as scope:
            command = ["ls-remote", "--symref", "--", await self._address(), "HEAD", *refs]
            done = await self._git.run(self.checkout.root, *command, check=False)
        if scope.cancelled_caught:
            raise Outage(f"the remote {self.name} does not answer")
        await self._check(done, "read", "environment")

        default = None
        found = {}
        for line in done.stdout.decode(errors="replace").splitlines():
            value, _, ref = line.partition("\t")
            if ref == "HEAD" and value.startswith("ref: refs/heads/"):
                default = value.removeprefix("ref: refs/heads/")
            elif ref == "HEAD" and default:
                found[default] = value
            elif ref in refs:
                found[ref.removeprefix("refs/heads/")] = value
        return Tips(default, found)

    async def tip(self, branch: str) -> str | None:
        """Ask the remote where a branch is. Return None if it has no such branch."""
        tips = await self.tips(branch)
        return tips.branches.get(branch)

    async def branch_names(self) -> set[str]:
        """Ask the remote for the names of all its branches."""
        command = ["ls-remote", "--heads", "--", await self._address()]
        done = await self._git.run(self.checkout.root, *command, check=False)
        await self._check(done, "read", "environment")
        return {line.partition("\trefs/heads/")[2] for line in done.stdout.decode(errors="replace").splitlines()}

    async def last_fetched(self, branch: str) -> str | None:
        """Return the commit of a branch's tracking ref, without asking the remote."""
        commit = f"{self._tracking_ref(branch)}^{{commit}}"
        return await self._git.output_or_none(self.checkout.root, "rev-parse", "--verify", "-q", commit)

    async def fetch(self, branch: str) -> str:
        """Fetch a branch, and return its commit."""
        tracking = self._tracking_ref(branch)
        async with self._lock():
            self._git.remove_if_stale(self.checkout.common_dir / f"{tracking}.lock")
            await self._fetch("--", await self._address(), f"+refs/heads/{branch}:{tracking}")
            return await self._git.output(self.checkout.root, "rev-parse", tracking)

    async def fetch_if_present(self, branch: str) -> str | None:
        """Fetch a branch and return its commit, or return None if the remote has no such branch."""
        return await self.fetch_listed(branch, await self.tips(branch))

    async def fetch_listed(self, branch: str, tips: Tips) -> str | None:
        """Fetch a branch if `tips` shows that it has moved. Return its commit, or None if `tips` lacks it."""
        commit = tips.branches.get(branch)
        if commit and await self.last_fetched(branch) != commit:
            return await self.fetch(branch)
        return commit

    async def fetch_pull(self, ref: str) -> None:
        """Fetch the commits under the forge's ref for a pull request, which outlasts its branch. No ref is written."""
        async with self._lock():
            await self._fetch("--refmap=", "--", self.name, ref)

    async def deepen(self, branch: str) -> None:
        """Fetch the history that the clone lacks, if it is shallow."""
        async with self._lock():
            if (self.checkout.common_dir / "shallow").exists():
                await self._fetch("--unshallow", "--", self.name, branch)

    async def forget(self, branch: str) -> None:
        """Delete the tracking ref of a branch that is gone, so that its commits no longer count as published."""
        tracking = self._tracking_ref(branch)
        if await self._git.output_or_none(self.checkout.root, "rev-parse", "--verify", "-q", tracking):
            async with self._lock():
                await self._git.run(self.checkout.root, "update-ref", "-d", tracking)

    async def probe(self, commit: str, branch: str) -> None:
        """Fail now as a push would later. A dry run signs in, and sends nothing."""
        options = ("-q", "--dry-run", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        command = ["push", *options, "--", self.name, f"{commit}:refs/heads/{branch}"]
        with trio.move_on_after(ANSWER_SECONDS):
            done = await self._git.run(self.checkout.root, *command, check=False, use_wrapper=False)
            if not _rejects_branch(done, branch):  # then we are signed in, and the branch is only elsewhere
                await self._check(done, "push to", "environment")
            return
        raise Outage(f"the remote {self.name} does not answer")

    async def push(
        self, worktree: Path, commit: str, branch: str, remote_tip: str | None, *, force: bool = False
    ) -> None:
        """Run pre-push, and push `commit` to the branch. With `force`, replace exactly `remote_tip`.

        The commit is named by its id, since the hook may move the local branch to one that nothing has checked.
        """
        ref = f"refs/heads/{branch}"
        options = ["-q", "--no-follow-tags", "--recurse-submodules=check"]
        if force:
            # A bare --force-with-lease trusts the last fetch, which another worktree may just have refreshed.
            options.append(f"--force-with-lease={ref}:{remote_tip}")
        # LFS's own hook would upload too, but its failure is nothing that an agent could fix.
        uploads_lfs = (self.checkout.common_dir / "lfs/objects").is_dir()

        hooks = Hooks(self._git, worktree)
        if await hooks.exist("pre-push"):
            url = await self.checkout.rewritten_url(self.name, pushing=True)
            await hooks.pre_push(self.name, url, ref=ref, commit=commit, remote_tip=remote_tip, skip_lfs=uploads_lfs)
            options.append("--no-verify")

        cwd = worktree
        if self._git.sandbox:
            cwd = self.checkout.root  # where a helper with a relative path is the user's own, and not the agent's
        if uploads_lfs:
            done = await self._git.run(cwd, "lfs", "push", self.name, commit, check=False)
            await self._check(done, "push large files to", "pr_creation", no_hook=True)
        done = await self._git.run(cwd, "push", *options, "--", self.name, f"{commit}:{ref}", check=False)
        if done.returncode and "(shallow update not allowed)" in output_of(done):
            raise ShallowPushError("environment", "The remote lacks history that this shallow clone lacks too.")
        raise_for_refused_push(done, branch)
        await self._check(done, "push to", "pr_creation")

    @property
    def _git(self) -> Git:
        return self.checkout.git

    def _lock(self) -> trio.Lock:
        return self._git.lock(self.checkout.common_dir)

    def _tracking_ref(self, branch: str) -> str:
        return f"refs/remotes/{self.name}/{branch}"

    async def _address(self) -> str:
        if self.has_push_url:
            return await self.checkout.rewritten_url(self.name, pushing=True)
        return self.name

    async def _fetch(self, *args: str) -> None:
        done = await self._git.run(self.checkout.root, *FETCH, *args, check=False)
        await self._check(done, "fetch from", "environment")

    async def _check(
        self, done: CompletedProcess[bytes], verb: str, category: Category, *, no_hook: bool = False
    ) -> None:
        """Raise if a command has failed."""
        failed = f"git could not {verb} the remote {self.name}"
        output = output_of(done)
        if done.returncode and "Permission denied (publickey" in output and await self._git.ssh_agent_is_locked():
            raise CredentialsLockedError(f"{failed}: the ssh agent is gone or has no key.", ACCESS_REMEDY, output)
        raise_for_failure(done, failed, category, self.checkout.root, no_hook=no_hook)


def _rejects_branch(done: CompletedProcess[bytes], branch: str) -> bool:
    return re.search(rf"^ ?! \[.* -> {re.escape(branch)} ", output_of(done), re.M) is not None
