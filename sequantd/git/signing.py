"""Signs and signs off every commit that is still to be published, whoever made it."""

from dataclasses import dataclass

import trio

from sequantd.errors import StepError
from sequantd.git.checkout import Checkout
from sequantd.git.errors import commit_error, locked_key_error, output_of
from sequantd.git.history import CommitInfo, History
from sequantd.git.unattended import REFLOG_ACTION
from sequantd.git.worktree import Worktree
from sequantd.markdown.escape import strip_closing_keywords

PROBE_SECONDS = 30


@dataclass(frozen=True)
class Signer:
    """Gives a branch's commits the signature and the sign-off that the repository wants."""

    checkout: Checkout
    worktree: Worktree
    history: History
    signs: bool
    signs_off: bool
    remote: str | None  # what it has is published, and stays as it is
    issue: int | None

    async def probe(self, commit: str) -> None:
        """Sign a commit that nothing refers to, so that a locked key is found before any work is paid for."""
        if not self.signs:
            return
        command = ("commit-tree", "-S", "-m", "Can sequantd sign?", f"{commit}^{{tree}}")
        with trio.move_on_after(PROBE_SECONDS) as scope:
            done = await self.checkout.git.run(self.checkout.root, *command, check=False, use_wrapper=False)
        if scope.cancelled_caught:
            raise locked_key_error(f"No signature in {PROBE_SECONDS} seconds.")
        if done.returncode:
            raise locked_key_error(output_of(done))

    async def sign(self, head: str, base: str, agents_since: str | None = None) -> str:
        """Recreate each commit that lacks a signature or a sign-off, and return the branch's new head.

        The commits after `agents_since` are an agent's. Their messages also lose any keyword that closes another issue.
        """
        if not (self.signs or self.signs_off or agents_since):
            return head
        by_agent = set()
        if agents_since:
            by_agent = set(await self.unpublished(head, agents_since))
        trailer = await self._sign_off_trailer()

        recreated: dict[str, str] = {}
        for sha in await self.unpublished(head, base):
            commit = await self.history.commit(sha)
            parents = [recreated.get(parent, parent) for parent in commit.parents]
            message = commit.message
            if sha in by_agent:
                message = strip_closing_keywords(message, self.issue)
            if trailer and trailer not in message.splitlines() and len(parents) == 1:
                message = await self._with_trailer(message, trailer)
            lacks_signature = self.signs and not commit.signed
            if lacks_signature or parents != commit.parents or message != commit.message:
                recreated[sha] = await self.recreate(commit, commit.tree, parents, message)

        if head not in recreated:
            return head
        command = ("update-ref", "-m", f"{REFLOG_ACTION}: sign", "HEAD", recreated[head], head)
        await self.worktree.git.run(self.worktree.path, *command)
        return recreated[head]

    async def require_signed(self, head: str, base: str) -> None:
        if not self.signs:
            return
        for sha in await self.unpublished(head, base):
            commit = await self.history.commit(sha)
            if not commit.signed:
                raise StepError("environment", f"The commit {sha[:12]} is not signed. A retry signs it.")

    async def unpublished(self, head: str, base: str) -> list[str]:
        """Return the commits after `base` that the remote lacks, oldest first."""
        excluded = [base]
        if self.remote:
            excluded.append(f"--remotes={self.remote}")
        command = ("rev-list", "--reverse", "--topo-order", head, "--not", *excluded, "--")
        listing = await self.worktree.git.output(self.worktree.path, *command)
        return listing.split()

    async def recreate(self, commit: CommitInfo, tree: str, parents: list[str], message: str) -> str:
        """Create a commit with the author and date of `commit`, signed if the repository signs. Return its id."""
        name, _, email = commit.author.rpartition(" <")
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email.rstrip(">"), "GIT_AUTHOR_DATE": commit.date}
        command = ["commit-tree"]
        if self.signs:
            command.append("-S")
        for parent in parents:
            command += ["-p", parent]
        command.append(tree)
        done = await self.worktree.git.run(
            self.worktree.path, *command, stdin=message.encode(), env=author, check=False
        )
        if done.returncode and self.signs:
            raise locked_key_error(output_of(done))
        if done.returncode:
            raise commit_error(done)
        return done.stdout.split()[-1].decode()  # a wrapper may print something first

    async def _sign_off_trailer(self) -> str | None:
        if not self.signs_off:
            return None
        output = await self.worktree.git.output(self.worktree.path, "var", "GIT_COMMITTER_IDENT")
        name_and_email, _, _ = output.splitlines()[-1].rpartition(">")
        return f"Signed-off-by: {name_and_email}>"

    async def _with_trailer(self, message: str, trailer: str) -> str:
        command = ("interpret-trailers", "--no-divider", "--trailer", trailer)
        output = await self.worktree.git.output_bytes(self.worktree.path, *command, stdin=message.encode())
        return output.decode()
