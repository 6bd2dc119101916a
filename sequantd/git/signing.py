"""Signatures and sign-offs, on every commit that is still to be published, whoever made it."""

import re
from dataclasses import dataclass
from subprocess import CompletedProcess

import trio

from sequantd.closing_keywords import strip_closing_keywords
from sequantd.errors import StepError
from sequantd.git.checkout import Checkout
from sequantd.git.errors import cannot_commit, said
from sequantd.git.history import History, Recorded
from sequantd.git.unattended import REFLOG_ACTION
from sequantd.git.worktree import Worktree

PROBE_SECONDS = 30
CANNOT_SIGN = re.compile(r"failed to sign the data|failed to write commit object|signingkey|ssh-keygen -Y sign", re.I)
UNLOCK = "Unlock it, with `ssh-add` for an ssh key or by signing anything for a gpg one"


def raise_if_locked(done: CompletedProcess[bytes]) -> None:
    if done.returncode and CANNOT_SIGN.search(said(done)):
        raise _locked(said(done))


def _locked(output: str) -> StepError:
    return StepError("auth", "The signing key is locked or missing, so git cannot sign unattended.", UNLOCK, output)


@dataclass(frozen=True)
class Signer:
    checkout: Checkout
    files: Worktree
    history: History
    signs: bool
    signs_off: bool
    remote: str | None  # what it has is published, and stays as it is
    issue: int | None

    async def probe(self, commit: str) -> None:
        """Sign a commit that nothing refers to, so that a locked key is found before any work is paid for."""
        if self.signs:
            command = ("commit-tree", "-S", "-m", "Can sequantd sign?", f"{commit}^{{tree}}")
            with trio.move_on_after(PROBE_SECONDS) as waiting:
                done = await self.checkout.git.attempt(self.checkout.root, *command, probe=True)
            if waiting.cancelled_caught or done.returncode:
                raise _locked(f"No signature in {PROBE_SECONDS} seconds." if waiting.cancelled_caught else said(done))

    async def complete(self, head: str, base: str, agents_since: str | None = None) -> str:
        """Make anew each commit that lacks something, with its tree, author and parents. Returns the branch's head.

        The commits after `agents_since` are an agent's, whose messages must not act on GitHub.
        """
        if not (self.signs or self.signs_off or agents_since):
            return head
        agents = set(await self.unpublished(head, agents_since)) if agents_since else set()
        git, where, trailer = self.files.git, self.files.path, await self._trailer()
        anew: dict[str, str] = {}
        for name in await self.unpublished(head, base):
            commit = await self.history.commit(name)
            parents, message = [anew.get(parent, parent) for parent in commit.parents], commit.message
            message = strip_closing_keywords(message, self.issue) if name in agents else message
            if trailer and trailer not in message.splitlines() and len(parents) == 1:
                adding = ("interpret-trailers", "--no-divider", "--trailer", trailer)
                message = (await git.raw(where, *adding, stdin=message.encode())).decode()
            if (parents, message) != (commit.parents, commit.message) or (self.signs and not commit.signed):
                anew[name] = await self.remake(commit, commit.tree, parents, message)
        if head in anew:
            await git.run(where, "update-ref", "-m", f"{REFLOG_ACTION}: sign", "HEAD", anew[head], head)
        return anew.get(head, head)

    async def require_signed(self, head: str, base: str) -> None:
        for name in await self.unpublished(head, base) if self.signs else ():
            if not (await self.history.commit(name)).signed:
                raise StepError("environment", f"The commit {name[:12]} is not signed. A retry signs it.")

    async def unpublished(self, head: str, base: str) -> list[str]:
        published = [f"--remotes={self.remote}"] if self.remote else []
        command = ("rev-list", "--reverse", "--topo-order", head, "--not", base, *published, "--")
        return (await self.files.git.run(self.files.path, *command)).split()

    async def _trailer(self) -> str | None:
        if not self.signs_off:
            return None
        identity = await self.files.git.run(self.files.path, "var", "GIT_COMMITTER_IDENT")
        return f"Signed-off-by: {identity.splitlines()[-1].rpartition('>')[0]}>"

    async def remake(self, commit: Recorded, tree: str, parents: list[str], message: str) -> str:
        """A new commit with the author and date of `commit`, signed if the repository signs."""
        name, _, email = commit.author.rpartition(" <")
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email.rstrip(">"), "GIT_AUTHOR_DATE": commit.date}
        options = [*["-S"] * self.signs, *(word for parent in parents for word in ("-p", parent))]
        done = await self.files.git.attempt(
            self.files.path, "commit-tree", *options, tree, stdin=message.encode(), env=author
        )
        if done.returncode:
            raise _locked(said(done)) if self.signs else cannot_commit(done)
        return done.stdout.split()[-1].decode()  # a wrapper may have had its say first
