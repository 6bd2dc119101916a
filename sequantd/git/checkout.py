"""The user's own checkout, which is only ever read."""

from dataclasses import dataclass, field
from pathlib import Path

from sequantd.errors import Refusal
from sequantd.git.command import Git, reason


@dataclass(frozen=True)
class Checkout:
    git: Git
    root: Path
    common_dir: Path
    remotes: dict[str, str] = field(default_factory=dict)  # the URLs as configured

    @classmethod
    async def find(cls, git: Git, directory: Path) -> "Checkout":
        remedy = "Run this in a clone of the repository, or name one with -C DIR."
        if not directory.is_dir():
            raise Refusal(f"{directory} is not a directory", remedy)
        done = await git.attempt(
            directory, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"
        )
        if done.returncode:
            why = "" if "not a git repository" in reason(done) else f" ({reason(done)})"
            raise Refusal(f"{directory} is not a git repository{why}", remedy)
        root, common_dir = done.stdout.decode(errors="replace").splitlines()
        listed = await git.ask(directory, "config", "--get-regexp", r"^remote\..*\.url$") or ""
        pairs = (line.partition(" ") for line in reversed(listed.splitlines()))  # a remote's first URL counts
        remotes = {key.removeprefix("remote.").removesuffix(".url"): url for key, _, url in pairs}
        return cls(git, Path(root), Path(common_dir).resolve(), remotes)

    @property
    def main_remote(self) -> str | None:
        return next((name for name in ("upstream", "origin", *sorted(self.remotes)) if name in self.remotes), None)

    async def rewritten_url(self, remote: str) -> str:
        """The URL after `insteadOf`."""
        return await self.git.run(self.root, "remote", "get-url", "--", remote)

    async def current_branch(self) -> str | None:
        name = await self.git.ask(self.root, "rev-parse", "--symbolic-full-name", "HEAD")
        return name.removeprefix("refs/heads/") if name and name.startswith("refs/heads/") else None

    async def branch_tip(self, branch: str) -> str | None:
        return await self.git.ask(self.root, "rev-parse", "--verify", "-q", f"refs/heads/{branch}")

    async def can_commit(self) -> bool:
        return await self.git.ask(self.root, "var", "GIT_COMMITTER_IDENT") is not None
