"""Runs the repository's hooks. The scripts are the same with and without a sandbox: see `Git.run_with_hooks`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from sequantd.errors import HookFailed
from sequantd.git.command import Git
from sequantd.git.errors import FATAL, commit_error, output_of

COMMIT_EVENTS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
# Prints the commit's message and the files that hooks have added to the tree, separated by NUL.
COMMIT = r"""tree=$1; shift; git commit --allow-empty "$@" >&2 || exit
{ git log -1 --no-show-signature --format=%x00%B%x00
  git diff-tree -r -z --name-only --diff-filter=A "$tree" HEAD; } | head -c 1000000"""
RUN_PROGRAM = '"$@" >&2 || exit 1'
# The input goes through a file, since each of an event's hooks reads it from the start.
RUN_CONFIGURED = """input=$(git rev-parse --absolute-git-dir)/sequantd-hook-input; cat >"$input"
git hook run --to-stdin="$input" "$@" >&2 || exit 1"""
SKIP_LFS_UPLOAD = "export GIT_LFS_SKIP_PUSH=1\n"
URL_CREDENTIALS = re.compile(r"(?<=://)[^/@]*@")


@dataclass(frozen=True)
class HookResult:
    """What the commit hooks made of a commit."""

    rejection: str | None  # the output, if one of them failed
    message: str
    added: tuple[bytes, ...] = ()  # the files that one of them created and staged


@dataclass(frozen=True)
class Hooks:
    """A worktree's hooks: the programs in the hooks directory, and from git 2.54 those that git's config defines."""

    git: Git
    worktree: Path

    async def exist(self, *events: str) -> bool:
        """Return whether any of the events has a hook."""
        directory = await self.git.hooks_directory(self.worktree)
        if any(os.access(directory / event, os.X_OK) for event in events):
            return True
        return await self._configured(events)

    async def commit(self, tree: str, message: str, options: Sequence[str]) -> HookResult:
        """Run `git commit` with its hooks. `tree` is what is staged."""
        done = await self.git.run_with_hooks(self.worktree, "commit", COMMIT, tree, *options, stdin=message.encode())
        fields = done.stdout.split(b"\0")[1:]  # a wrapper may print something first
        if done.returncode == FATAL or (done.returncode == 0 and len(fields) < 2):
            raise commit_error(done)
        if done.returncode:
            return HookResult(self._with_hint(output_of(done)), message)
        added = tuple(field.removeprefix(b"\n") for field in fields[1:])
        return HookResult(None, fields[0].decode(errors="replace"), added)

    async def pre_push(
        self, remote: str, url: str, *, ref: str, commit: str, remote_tip: str | None, skip_lfs: bool
    ) -> None:
        """Run pre-push as git would. Raises `HookFailed` if it fails. `skip_lfs` keeps LFS's hook from uploading."""
        line = f"{ref} {commit} {ref} {remote_tip or _null_id(commit)}\n"
        if self.git.sandbox:
            url = URL_CREDENTIALS.sub("", url)
        done = await self._run("push", "pre-push", [remote, url], stdin=line.encode(), skip_lfs=skip_lfs)
        if done.returncode:
            raise HookFailed(commit, self._with_hint(output_of(done) or "pre-push failed."))

    async def post_checkout(self, commit: str) -> None:
        """Run post-checkout in a new worktree, unless `git worktree add` has. It may fail, as setup has not run yet."""
        if self.git.sandbox and await self.exist("post-checkout"):
            await self._run("worktree", "post-checkout", [_null_id(commit), commit, "1"])

    async def _run(
        self, subcommand: str, event: str, arguments: Sequence[str], *, stdin: bytes = b"", skip_lfs: bool = False
    ) -> CompletedProcess[bytes]:
        if await self._configured([event]):
            script = RUN_CONFIGURED
            arguments = [event, "--", *arguments]
        else:
            script = RUN_PROGRAM
            arguments = [str(await self.git.hooks_directory(self.worktree) / event), *arguments]
        if skip_lfs:
            script = SKIP_LFS_UPLOAD + script
        return await self.git.run_with_hooks(self.worktree, subcommand, script, *arguments, stdin=stdin)

    async def _configured(self, events: Sequence[str]) -> bool:
        """Return whether git's config defines a hook for any of the events, and this git would run it."""
        listing = await self.git.output_or_none(self.worktree, "config", "-z", "--get-regexp", r"^hook\..*\.event$")
        if listing is None:
            return False
        named = {entry.partition("\n")[2] for entry in listing.split("\0")}
        for event in named.intersection(events):
            if await self.git.output_or_none(self.worktree, "hook", "list", event) is not None:
                return True
        return False

    def _with_hint(self, output: str) -> str:
        if self.git.sandbox:
            return self.git.sandbox.with_hint(output)
        return output


def _null_id(commit: str) -> str:
    return "0" * len(commit)
