"""Running the git binary, which never prompts."""

import copy
import os
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import IO

import trio

from sequantd.errors import DiskFull, Outage, StepError
from sequantd.git import listings
from sequantd.git.errors import reason, said
from sequantd.git.sandboxed import SandboxedGit
from sequantd.git.unattended import CONFIG, FALSE, TIMEOUT_SECONDS, UNATTENDED, UNATTENDED_GPG
from sequantd.model.issue import Target
from sequantd.process.disk import require_room
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.process.sandbox.git_view import VIEWS, Contents, GitView, own_git_dir
from sequantd.process.spawn import BOUNDED, capture, launched
from sequantd.variables import EVERY_CHILD, GIT, GITHUB_TOKENS, select

NETWORK = {"fetch", "lfs", "ls-remote", "push", "submodule"}
# These too, since they fetch what a partial clone or LFS lacks.
SIGNS_IN = {*NETWORK, "cat-file", "diff", "merge", "merge-tree", "rebase", "restore", "worktree"}
WRAPPED = {"commit", "commit-tree", "merge", "push", "rebase", "var"}  # they run hooks, or go by who commits
# These write nothing and run no hook.
QUERIES = {
    *("check-attr", "config", "diff-index", "for-each-ref", "hash-object", "hook", "log", "ls-files", "ls-tree"),
    *("remote", "rev-list", "rev-parse", "status", "var"),
}
IDENTITY = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
GIVE_TOKEN = '!f() { echo username=x-access-token; echo "password=$SEQUANTD_TOKEN"; }; f'
NO_ROOM = re.compile(rb"^(?!remote:).*(No space left on device|Disk quota exceeded|Out of diskspace)", re.M)


class Git:
    def __init__(self, environ: Mapping[str, str], ssh_agent: Path, token: Callable[[str], Awaitable[str]]) -> None:
        self._env = select(environ, EVERY_CHILD, GIT)
        # A relative entry would be looked up in a worktree.
        self._env["PATH"] = ":".join(each for each in environ.get("PATH", os.defpath).split(":") if each[:1] == "/")
        self.home = Path(environ.get("HOME", "/"))
        self.target: Target | None = None
        self.inside: SandboxedGit | None = None  # the sandbox for the repository's hooks, which are then off out here
        self._ssh_agent, self._token = ssh_agent, token
        self._project = Environment()
        self._config: tuple[str, ...] = CONFIG
        self._https_host: str | None = None
        self._identity: dict[str, str] | None = None
        self._tokens = select(environ, GITHUB_TOKENS, ["GH_CONFIG_DIR"])  # for gh as a credential helper
        self._locks: defaultdict[Path, trio.Lock] = defaultdict(trio.Lock)
        self._started = time.time()

    def within(self, target: Target, project: Environment) -> "Git":
        """The same git, as one repository's settings want it."""
        config, inside = [], SandboxedGit(project, project.sandbox, self._env) if project.sandbox else None
        if inside:  # the wrapper and the project's variables may lead into the worktree
            project = Environment(select(project.variables, GIT))
        if target.gpg:
            config.append(f"gpg.openpgp.program={UNATTENDED_GPG}")
            project = project.plus({"SEQUANTD_GPG": target.gpg})
        if hooks := os.devnull if inside else target.hooks:
            config.append(f"core.hooksPath={hooks}")
        if https := target.https:
            helper = f"credential.https://{https.host}.helper"
            config += [f"{helper}=", f"{helper}={GIVE_TOKEN}"]  # the first keeps the token out of the user's helpers
            config += [
                f"url.{new}.{key}={old}" for old, new in https.instead_of for key in ("insteadOf", "pushInsteadOf")
            ]
        git = copy.copy(self)
        git.target, git.inside = target, inside
        git._identity = None
        git._project, git._https_host = project, https.host if https else None
        git._config = (*CONFIG, *(word for setting in config for word in ("-c", setting)))
        return git

    def own_dir(self, worktree: Path) -> Path:
        assert self.target
        return own_git_dir(worktree, Path(self.target.git_dir))

    async def with_private_git(self, sandbox: Sandbox, name: str, stash: Sequence[tuple[str, str]] = ()) -> Sandbox:
        """The sandbox, with a git directory that starts as the worktree's stands now. It replaces any of that name."""
        assert self.target
        worktree = sandbox.worktree
        own = self.own_dir(worktree)
        head = listings.head(await self.raw(worktree, *listings.HEAD))
        refs = listings.refs(await self.raw(worktree, *listings.REFS))
        config = await self.raw(worktree, *listings.CONFIG)
        view = GitView(Path(self.target.git_dir), own, own / VIEWS / name, listings.settings(config, b"global"))
        contents = Contents(head, refs, listings.settings(config, b"local", b"worktree"), stash)
        await trio.to_thread.run_sync(view.create, contents)
        return replace(sandbox, git=view)

    async def in_private_git(
        self, worktree: Path, name: str, script: str, stdin: bytes, output: IO[bytes]
    ) -> CompletedProcess[bytes]:
        """Run a script of ours on a private git directory as a sandbox has left it. That is only safe in a sandbox."""
        assert self.inside and self.target
        own = self.own_dir(worktree)
        user_config = listings.settings(await self.raw(worktree, *listings.CONFIG), b"global")
        view = GitView(Path(self.target.git_dir), own, own / VIEWS / name, user_config, fresh=False)
        sandbox = replace(self.inside.sandbox, worktree=worktree, git=view)
        return await self.inside.run_bare(sandbox, script, stdin, output)

    async def in_sandbox(self, cwd: Path, script: str, *args: str, stdin: bytes = b"") -> CompletedProcess[bytes]:
        assert self.inside
        sandbox = await self.with_private_git(replace(self.inside.sandbox, worktree=cwd), "hooks")
        return await self.inside.run(sandbox, script, *args, stdin=stdin)

    async def _wrappers_identity(self, worktree: Path) -> dict[str, str]:
        """A wrapper may say who commits. It runs only in the sandbox, so that much is carried out of there."""
        if self._identity is None and self.inside and self.inside.project.wrapper:
            script = "printf '\\0%s' " + " ".join(f'"${name}"' for name in IDENTITY)
            values = (await self.in_sandbox(worktree, script)).stdout.decode(errors="replace").split("\0")[1:]
            self._identity = {name: value for name, value in zip(IDENTITY, values, strict=False) if value}
        return self._identity or {}

    async def _without_configured_hooks(self, cwd: Path) -> list[str]:
        """The options that turn off the hooks that git's config defines, which `core.hooksPath` does not affect."""
        keys = await self.ask(cwd, "config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.command$") or ""
        hooks = {key.removesuffix(".command") for key in keys.split("\0") if key}
        return [f"--config-env={hook}.enabled={FALSE}" for hook in sorted(hooks)]  # `-c` cannot take a name with `=`

    def _confined_drivers(self, worktree: Path) -> list[str]:
        return self.inside.drivers(worktree, self.target.drivers) if self.inside and self.target else []

    def use_ssh_agent(self, socket: Path) -> None:
        """Under systemd the daemon may have none of its own. A link keeps it over a restart."""
        with suppress(OSError):
            if socket.is_socket() and self._ssh_agent.resolve() != socket.resolve():
                self._ssh_agent.unlink(missing_ok=True)
                self._ssh_agent.symlink_to(socket)

    def lock(self, common_dir: Path) -> trio.Lock:
        """Held for fetches and worktree changes, which fail on each other's lock files."""
        return self._locks[common_dir]

    def remove_if_stale(self, lock: Path) -> None:
        """For a lock file that the user's git takes too. Theirs would not have been held since before we started."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if lock.stat().st_mtime < self._started:
                lock.unlink()

    async def attempt(
        self,
        cwd: Path,
        *args: str,
        stdin: bytes | IO[bytes] = b"",
        env: Mapping[str, str] = {},
        config: Sequence[str] = (),
        probe: bool = False,
    ) -> CompletedProcess[bytes]:
        """A `probe` runs in the user's checkout, before the wrapper is known to work, and so without that."""
        if self.target and cwd != Path(self.target.checkout):
            self.own_dir(cwd)
            config = [*config, *self._confined_drivers(cwd)]
        elif args[:2] == ("worktree", "add"):
            config = [*config, *self._confined_drivers(Path(args[-2]))]
        options = [word for setting in config for word in ("-c", setting)]
        if self.inside and args[0] not in QUERIES:
            options += await self._without_configured_hooks(cwd)
        command = ["git", *self._config, *options, *args]
        if args[0] in WRAPPED and not probe:
            command = self._project.wrap(command)
        if args[0] in WRAPPED and self.inside and self.target and cwd != Path(self.target.checkout):
            env = {**await self._wrappers_identity(cwd), **env}
        env = {**await self._variables(args[0]), **env, **({BOUNDED: "1 2"} if args[0] in ("commit", "push") else {})}
        with trio.move_on_after(TIMEOUT_SECONDS):
            try:
                done = await capture(command if args[0] in QUERIES else launched(command), cwd, env, stdin)
            except OSError as error:
                message = f"git could not be started: {error.strerror}."
                raise StepError("environment", message, f"Check that {error.filename} exists") from error
            if done.returncode and NO_ROOM.search(done.stderr):
                if done.returncode == 128:  # git's own failure. Any other may be a hook's, which could say anything
                    raise DiskFull
                require_room(cwd)
            return done
        late = f"git {args[0]} did not finish in {TIMEOUT_SECONDS // 60} minutes"
        raise Outage(late) if args[0] in NETWORK else StepError("timeout", f"{late}.")

    async def _variables(self, verb: str) -> dict[str, str]:
        env = dict(self._env)
        if os.path.exists(self._ssh_agent):  # noqa: PTH110 (False on any error)
            env["SSH_AUTH_SOCK"] = str(self._ssh_agent.readlink())
        if verb in SIGNS_IN:
            env |= {"SEQUANTD_TOKEN": await self._token(self._https_host)} if self._https_host else self._tokens
        return {**env, **self._project.variables, **UNATTENDED}

    async def raw(self, cwd: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        done = await self.attempt(cwd, *args, stdin=stdin, env=env)
        if done.returncode:
            raise StepError("environment", f"git {args[0]} failed.", f"Fix this: {reason(done)}", said(done))
        return done.stdout

    async def run(self, cwd: Path, *args: str, env: Mapping[str, str] = {}) -> str:
        return os.fsdecode(await self.raw(cwd, *args, env=env)).removesuffix("\n")

    async def ask(self, cwd: Path, *args: str) -> str | None:
        """The output, or None where git answers "no" by failing."""
        done = await self.attempt(cwd, *args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    output = run
    output_bytes = raw
