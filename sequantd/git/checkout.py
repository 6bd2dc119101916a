"""The user's own checkout, which is only ever read."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from sequantd.errors import UserError
from sequantd.git.command import Git
from sequantd.git.errors import error_line
from sequantd.model.issue import Target
from sequantd.process.environment import Environment

OF_INTEREST = r"^(remote\.(.*\.(push)?url|pushdefault)|core\.hookspath|commit\.gpgsign|gpg\..*)$"
DRIVERS = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver)$"


@dataclass(frozen=True)
class Checkout:
    git: Git
    root: Path
    common_dir: Path
    remotes: dict[str, str] = field(default_factory=dict)  # the URLs as configured
    config: dict[str, str] = field(default_factory=dict)  # the keys that those two match

    @classmethod
    async def find(cls, git: Git, directory: Path) -> "Checkout":
        remedy = "Run this in a clone of the repository, or name one with -C DIR."
        if not directory.is_dir():
            raise UserError(f"{directory} is not a directory", remedy)
        done = await git.run(
            directory, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", check=False)
        if done.returncode:
            why = "" if "not a git repository" in error_line(done) else f" ({error_line(done)})"
            raise UserError(f"{directory} is not a git repository{why}", remedy)
        root, common_dir = done.stdout.decode(errors="replace").splitlines()
        listed = await git.output_or_none(directory, "config", "-z", "--get-regexp", f"{OF_INTEREST}|{DRIVERS}") or ""
        entries = (entry.partition("\n") for entry in listed.split("\0")[:-1])
        pairs = [(key, value if has_value else "true") for key, has_value, value in entries]
        urls = (pair for pair in reversed(pairs) if pair[0].endswith(".url"))  # a remote's first URL counts
        remotes = {key.removeprefix("remote.").removesuffix(".url"): url for key, url in urls}
        first = {key: value for key, value in reversed(pairs) if key.endswith(".pushurl")}
        return cls(git, Path(root), Path(common_dir).resolve(), remotes, dict(pairs) | first)

    def within(self, target: Target) -> "Checkout":
        return replace(self, git=self.git.within(target, Environment()))

    @property
    def hooks(self) -> str | None:
        """`core.hooksPath`: relative if a worktree has that place too, or can be given it, and else absolute."""
        path = self.config.get("core.hookspath")
        if not path or path.startswith(("/", "~")):
            return path or None
        path, real = os.path.normpath(path), (self.root / path).resolve()
        return (
            path
            if real == self.root / path and not real.is_relative_to(self.common_dir) and path[:2] != ".."
            else str(real)
        )

    @property
    def drivers(self) -> tuple[tuple[str, str], ...]:
        """Not LFS's, which runs nothing of the worktree's, and needs the repository and its remote."""
        found = ((key, command) for key, command in self.config.items() if re.match(DRIVERS, key))
        return tuple((key, command) for key, command in found if command and not command.startswith("git-lfs "))

    @property
    def signs(self) -> bool:
        return self.config.get("commit.gpgsign", "").lower() not in ("", "false", "no", "off", "0")

    @property
    def gpg(self) -> str | None:
        """The program that signs, if it is GnuPG."""
        program = self.config.get("gpg.openpgp.program") or self.config.get("gpg.program", "gpg")
        openpgp = self.signs and self.config.get("gpg.format", "openpgp") == "openpgp"
        return program if openpgp and Path(program).name in ("gpg", "gpg2") else None

    def push_remote(self, otherwise: str) -> str:
        chosen = self.config.get("remote.pushdefault")
        if chosen and chosen not in self.remotes:
            raise UserError(f"remote.pushDefault names {chosen!r}, which is no remote", "Fix it with `git config`.")
        return chosen or ("origin" if "origin" in self.remotes else otherwise)

    def push_url(self, remote: str) -> str | None:
        return self.config.get(f"remote.{remote}.pushurl")

    @property
    def main_remote(self) -> str | None:
        return next((name for name in ("upstream", "origin", *sorted(self.remotes)) if name in self.remotes), None)

    async def rewritten_url(self, remote: str, *, pushing: bool = False) -> str:
        """The URL after `insteadOf`."""
        return await self.git.output(self.root, "remote", "get-url", *["--push"] * pushing, "--", remote)

    async def current_branch(self) -> str | None:
        name = await self.git.output_or_none(self.root, "rev-parse", "--symbolic-full-name", "HEAD")
        return name.removeprefix("refs/heads/") if name and name.startswith("refs/heads/") else None

    async def branch_tip(self, branch: str) -> str | None:
        return await self.git.output_or_none(self.root, "rev-parse", "--verify", "-q", f"refs/heads/{branch}")

    async def blob(self, sha: str) -> bytes:
        return await self.git.output_bytes(self.root, "cat-file", "blob", sha)

    async def require_identity(self) -> None:
        if await self.git.output_or_none(self.root, "var", "GIT_COMMITTER_IDENT") is None:
            remedy = "Set user.name and user.email with `git config --global`."
            raise UserError(f"git does not know whose name to commit in, in {self.root}", remedy)
