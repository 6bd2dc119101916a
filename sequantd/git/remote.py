"""Talking to a remote, and telling an outage from a refusal."""

import re
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

import trio

from sequantd.errors import Outage, StepError
from sequantd.git.checkout import Checkout
from sequantd.git.command import reason, said
from sequantd.workflow.failures import Category

LIST_SECONDS = 120
NO_PROMPT = "Give git access that works without a prompt"
REFUSED = re.compile(
    r"permission denied \(|permission to \S+ denied|authentication failed|could not read (username|password)"
    r"|host key verification failed|returned error: 40[13]|repository .*not found"
    r"|marked as read only|SAML SSO|too many authentication failures",
    re.I,
)
UNREACHABLE = re.compile(
    r"could not resolve|couldn't connect|failed to connect|network is unreachable|no route to host"
    r"|connection (refused|reset|timed out|closed)|operation timed out|returned error: (5\d\d|429)"
    r"|empty reply from server|early eof|rpc failed|hung up unexpectedly|internal server error"
    r"|could not read from remote repository|unable to access '[^']*': (?!.*(error: 4\d\d|certificate))",
    re.I,
)
BROKE_OFF = re.compile(
    r"^error: RPC failed; (?!HTTP 4)|^ ?! \[remote (rejected|failure)\].*\((Internal Server|remote fail)", re.M
)


@dataclass(frozen=True)
class Tips:
    default: str | None
    branches: dict[str, str]


@dataclass(frozen=True)
class Remote:
    checkout: Checkout
    name: str

    async def tips(self, *branches: str) -> Tips:
        """Where the given branches are right now, and which branch is the default."""
        refs = [f"refs/heads/{branch}" for branch in branches]
        with trio.move_on_after(LIST_SECONDS) as scope:
            done = await self.checkout.git.attempt(
                self.checkout.root, "ls-remote", "--symref", "--", self.name, "HEAD", *refs
            )
        if scope.cancelled_caught:
            raise Outage(f"the remote {self.name} does not answer")
        self._check(done, "read", "environment")
        default, found = None, {}
        for line in done.stdout.decode(errors="replace").splitlines():
            value, _, ref = line.partition("\t")
            if ref == "HEAD" and value.startswith("ref: refs/heads/"):
                default = value.removeprefix("ref: refs/heads/")
            elif ref in refs:
                found[ref.removeprefix("refs/heads/")] = value
        return Tips(default, found)

    async def fetch(self, branch: str) -> str:
        tracking = f"refs/remotes/{self.name}/{branch}"
        options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        async with self.checkout.git.lock(self.checkout.common_dir):
            self.checkout.git.remove_if_stale(self.checkout.common_dir / f"{tracking}.lock")
            done = await self.checkout.git.attempt(
                self.checkout.root, "fetch", *options, "--", self.name, f"+refs/heads/{branch}:{tracking}"
            )
            self._check(done, "fetch from", "environment")
            return await self.checkout.git.run(self.checkout.root, "rev-parse", tracking)

    async def push(self, worktree: Path, commit: str, branch: str, replacing: str | None) -> None:
        """From the worktree, so that a pre-push hook sees the work."""
        # A bare --force-with-lease trusts the last fetch, which another worktree may just have refreshed.
        lease = [f"--force-with-lease=refs/heads/{branch}:{replacing}"] if replacing else []
        options = ("-q", "--no-follow-tags", "--recurse-submodules=no", *lease)
        done = await self.checkout.git.attempt(
            worktree, "push", *options, "--", self.name, f"{commit}:refs/heads/{branch}"
        )
        self._check(done, "push to", "pr_creation")

    def _check(self, done: CompletedProcess[bytes], verb: str, category: Category) -> None:
        if done.returncode == 0:
            return
        failed = f"git could not {verb} the remote {self.name}"
        # 128 is git's own failure. With 1, the output may be a pre-push hook's, and could say anything.
        if done.returncode == 128 and REFUSED.search(said(done)):
            raise StepError("auth", f"{failed}: {_what_was_refused(said(done))}.", NO_PROMPT, said(done))
        if (done.returncode == 128 and UNREACHABLE.search(said(done))) or BROKE_OFF.search(said(done)):
            raise Outage(f"{failed}: {reason(done)}")
        raise StepError(category, f"{failed}.", f"Mend this: {reason(done)}", said(done))


def _what_was_refused(output: str) -> str:
    if "Host key verification" in output:
        return "ssh does not know or trust the host's key"
    over_ssh = "publickey" in output or "Could not read from remote" in output
    return "the ssh key was refused" if over_ssh else "the token or password for https was missing or refused"
