"""The repository's hooks, in the sandbox. They run against a copy, and the daemon's own git then runs without them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import HookFailed
from sequantd.git.command import Git
from sequantd.git.errors import cannot_commit, said
from sequantd.process.sandbox.bubblewrap import with_sandbox_hint

ON_COMMIT = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
REHEARSE = r"""tree=$1; shift; git "$@" >&2 || exit
{ git log -1 --no-show-signature --format=%x00%B%x00
  git diff-tree -r -z --name-only --diff-filter=A "$tree" HEAD; } | head -c 1000000"""
# LFS's own hook has no way to sign in here, and the daemon pushes its files.
RUN = 'GIT_LFS_SKIP_PUSH=1 "$@" >&2'
RUN_ALL = f"cat >/tmp/hook-input; {RUN}"  # each of an event's hooks reads its input from the start


@dataclass(frozen=True)
class Rehearsal:
    refusal: str | None  # what a hook said
    message: str
    added: tuple[bytes, ...] = ()  # files that a hook made and staged


@dataclass(frozen=True)
class Hooks:
    git: Git
    worktree: Path

    async def on_commit(self, tree: str, message: str, options: list[str]) -> Rehearsal:
        assert self.git.inside
        if not any([self._program(event) or await self.is_configured(event) for event in ON_COMMIT]):
            return Rehearsal(None, message)
        name, _, rest = (await self.git.run(self.worktree, "var", "GIT_COMMITTER_IDENT")).partition(" <")
        config = (f"user.name={name}", f"user.email={rest.partition('>')[0]}", f"core.hooksPath={self._directory}")
        command = (*(word for each in config for word in ("-c", each)), "commit", "--no-gpg-sign", "--allow-empty")
        done = await self.git.in_sandbox(self.worktree, REHEARSE, tree, *command, *options, stdin=message.encode())
        fields = done.stdout.split(b"\0")[1:]
        if done.returncode == 128 or (done.returncode == 0 and len(fields) < 2):
            raise cannot_commit(done)
        if done.returncode:
            return Rehearsal(with_sandbox_hint(said(done), self.git.inside.sandbox), message)
        added = tuple(field.removeprefix(b"\n") for field in fields[1:])
        return Rehearsal(None, fields[0].decode(errors="replace"), added)

    async def before_push(self, remote: str, url: str, ref: str, commit: str, there: str | None) -> None:
        line = f"{ref} {commit} {ref} {there or '0' * len(commit)}\n"
        if refusal := await self._run("pre-push", remote, re.sub(r"(?<=://)[^/@]*@", "", url), stdin=line.encode()):
            raise HookFailed(commit, refusal)

    async def after_checkout(self, commit: str) -> None:
        """It may fail, since setup has not run yet."""
        await self._run("post-checkout", "0" * len(commit), commit, "1")

    async def is_configured(self, event: str) -> bool:
        """Whether git's config defines a hook for the event, as it can from git 2.54."""
        return await self.git.ask(self.worktree, "hook", "list", event) is not None

    async def _run(self, name: str, *arguments: str, stdin: bytes = b"") -> str | None:
        """Run an event's hooks in the sandbox, if there is one. Returns what they said, if one failed."""
        if not self.git.inside:
            return None
        if await self.is_configured(name):
            command = ("git", "-c", f"core.hooksPath={self._directory}", "hook", "run", "--to-stdin=/tmp/hook-input")
            done = await self.git.in_sandbox(self.worktree, RUN_ALL, *command, name, "--", *arguments, stdin=stdin)
        elif program := self._program(name):
            done = await self.git.in_sandbox(self.worktree, RUN, str(program), *arguments, stdin=stdin)
        else:
            return None
        return with_sandbox_hint(said(done) or f"{name} failed.", self.git.inside.sandbox) if done.returncode else None

    @property
    def _directory(self) -> Path:
        assert self.git.target
        hooks = self.git.target.hooks
        if not hooks:
            return Path(self.git.target.git_dir, "hooks")
        if hooks.startswith("~/"):
            return self.git.home / hooks.removeprefix("~/")
        return self.worktree / Path(hooks).expanduser()

    def _program(self, name: str) -> Path | None:
        return self._directory / name if os.access(self._directory / name, os.X_OK) else None
