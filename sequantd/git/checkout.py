"""Reads the user's own checkout: its place, its remotes and its config."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from sequantd.errors import UserError
from sequantd.git.command import Git
from sequantd.git.errors import error_line
from sequantd.model.issue import Target
from sequantd.process.environment import Environment

SETTINGS = r"^(remote\.(.*\.(push)?url|pushdefault)|core\.hookspath|commit\.gpgsign|gpg\..*)$"
FILTER_COMMANDS = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver)$"


@dataclass(frozen=True)
class Checkout:
    """The clone that the user works in. Only one that `find` returns knows its `remotes` and `config`."""

    git: Git
    root: Path
    common_dir: Path
    remotes: dict[str, str] = field(default_factory=dict)  # the URLs as configured
    config: dict[str, str] = field(default_factory=dict)  # the keys that `SETTINGS` and `FILTER_COMMANDS` match

    @classmethod
    async def find(cls, git: Git, directory: Path) -> "Checkout":
        """Return the checkout that holds a directory. Raises `UserError` if there is none."""
        remedy = "Run this in a clone of the repository, or name one with -C DIR."
        if not directory.is_dir():
            raise UserError(f"{directory} is not a directory", remedy)
        command = ("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
        done = await git.run(directory, *command, check=False)
        if done.returncode:
            message = f"{directory} is not a git repository"
            if "not a git repository" not in error_line(done):
                message += f" ({error_line(done)})"
            raise UserError(message, remedy)
        root, common_dir = done.stdout.decode(errors="replace").splitlines()

        listing = await git.output_or_none(directory, "config", "-z", "--get-regexp", f"{SETTINGS}|{FILTER_COMMANDS}")
        remotes: dict[str, str] = {}
        config: dict[str, str] = {}
        for entry in (listing or "").split("\0")[:-1]:
            key, has_value, value = entry.partition("\n")
            if not has_value:
                value = "true"
            # Of a remote's URLs the first counts, and of any other key's values the last.
            if key.endswith(".url"):
                remotes.setdefault(key.removeprefix("remote.").removesuffix(".url"), value)
            if key.endswith(".pushurl"):
                config.setdefault(key, value)
            else:
                config[key] = value
        return cls(git, Path(root), Path(common_dir).resolve(), remotes, config)

    def within(self, target: Target) -> "Checkout":
        """Return a copy whose git runs as the target says, without the repository's variables."""
        return replace(self, git=self.git.within(target, Environment()))

    @property
    def hooks(self) -> str | None:
        """`core.hooksPath`. It is relative if a worktree has that directory too, or can be given it."""
        path = self.config.get("core.hookspath")
        if not path:
            return None
        if path.startswith(("/", "~")):
            return path
        relative = os.path.normpath(path)
        resolved = (self.root / relative).resolve()
        behind_link = resolved != self.root / relative
        if behind_link or resolved.is_relative_to(self.common_dir) or relative.startswith(".."):
            return str(resolved)
        return relative

    @property
    def drivers(self) -> tuple[tuple[str, str], ...]:
        """The key and command of each filter and merge driver.

        LFS's are left out. They run nothing of the worktree's, and need the repository and its remote.
        """
        found = []
        for key, command in self.config.items():
            if re.match(FILTER_COMMANDS, key) and command and not command.startswith("git-lfs "):
                found.append((key, command))
        return tuple(found)

    @property
    def signs(self) -> bool:
        return self.config.get("commit.gpgsign", "").lower() not in ("", "false", "no", "off", "0")

    @property
    def gpg(self) -> str | None:
        """The program that signs, if it is GnuPG."""
        if not self.signs or self.config.get("gpg.format", "openpgp") != "openpgp":
            return None
        program = self.config.get("gpg.openpgp.program") or self.config.get("gpg.program", "gpg")
        if Path(program).name in ("gpg", "gpg2"):
            return program
        return None

    def push_remote(self, otherwise: str) -> str:
        """Return the remote that branches are pushed to: `remote.pushDefault`, else `origin`, else `otherwise`."""
        chosen = self.config.get("remote.pushdefault")
        if chosen and chosen not in self.remotes:
            raise UserError(f"remote.pushDefault names {chosen!r}, which is no remote", "Fix it with `git config`.")
        if chosen:
            return chosen
        if "origin" in self.remotes:
            return "origin"
        return otherwise

    def push_url(self, remote: str) -> str | None:
        return self.config.get(f"remote.{remote}.pushurl")

    @property
    def main_remote(self) -> str | None:
        """The remote that holds the base: `upstream`, else `origin`, else the first by name."""
        for name in ("upstream", "origin"):
            if name in self.remotes:
                return name
        return min(self.remotes, default=None)

    async def rewritten_url(self, remote: str, *, pushing: bool = False) -> str:
        """Return a remote's URL after `insteadOf`."""
        command = ["remote", "get-url"]
        if pushing:
            command.append("--push")
        return await self.git.output(self.root, *command, "--", remote)

    async def current_branch(self) -> str | None:
        name = await self.git.output_or_none(self.root, "rev-parse", "--symbolic-full-name", "HEAD")
        if name and name.startswith("refs/heads/"):
            return name.removeprefix("refs/heads/")
        return None

    async def branch_tip(self, branch: str) -> str | None:
        return await self.git.output_or_none(self.root, "rev-parse", "--verify", "-q", f"refs/heads/{branch}")

    async def blob(self, sha: str) -> bytes:
        return await self.git.output_bytes(self.root, "cat-file", "blob", sha)

    async def email(self, role: Literal["AUTHOR", "COMMITTER"]) -> str:
        """Return the address that git would put into a commit, or "" if it knows none."""
        identity = await self.git.output_or_none(self.root, "var", f"GIT_{role}_IDENT") or ""
        return identity.partition("<")[2].partition(">")[0]

    async def require_identity(self) -> None:
        if await self.git.output_or_none(self.root, "var", "GIT_COMMITTER_IDENT") is None:
            remedy = "Set user.name and user.email with `git config --global`."
            raise UserError(f"git does not know whose name to commit in, in {self.root}", remedy)
