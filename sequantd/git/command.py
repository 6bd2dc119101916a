"""Runs the git binary, in such a way that it never prompts."""

import copy
import os
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess
from typing import IO

import trio

from sequantd.errors import DiskFull, Outage, StepError
from sequantd.git.errors import FATAL, clone_gone_error, error_line, how_to_reproduce, output_of, raise_if_locked
from sequantd.git.sandboxed import GitSandbox
from sequantd.git.unattended import CONFIG, FALSE, TIMEOUT_SECONDS, UNATTENDED, UNATTENDED_GPG
from sequantd.model.issue import Target
from sequantd.process import runner
from sequantd.process.disk import require_room
from sequantd.process.environment import Environment
from sequantd.process.sandbox.git_view import own_git_dir
from sequantd.variables import EVERY_CHILD, GIT, GITHUB_TOKENS, absolute_path, select

# How a git command is launched depends on which of these sets hold its subcommand.
NETWORK = {"fetch", "lfs", "ls-remote", "push", "submodule"}
# The others here fetch what a partial clone or LFS lacks.
NEEDS_CREDENTIALS = NETWORK | {"cat-file", "diff", "diff-tree", "merge", "merge-tree", "rebase", "restore", "worktree"}
# These run hooks, or depend on who commits.
NEEDS_WRAPPER = {"commit", "commit-tree", "merge", "push", "rebase", "var"}
READ_ONLY = {
    "cat-file",
    "check-attr",
    "config",
    "diff-index",
    "diff-tree",
    "for-each-ref",
    "hash-object",
    "hook",
    "log",
    "ls-files",
    "ls-tree",
    "remote",
    "rev-list",
    "rev-parse",
    "status",
    "var",
    "worktree list",
}
# These write neither a ref nor the index.
RUNS_NO_HOOK = READ_ONLY | {"commit-tree", "interpret-trailers", "ls-remote"}
PRINTS_HOOK_OUTPUT = {"commit", "push"}

SSH_AGENT_SECONDS = 5
TOKEN_HELPER = '!f() { echo username=x-access-token; echo "password=$SEQUANTD_TOKEN"; }; f'
NO_ROOM = re.compile(rb"^(?!remote:).*(No space left on device|Disk quota exceeded|Out of diskspace)", re.M)


class Git:
    """The git binary. `within` returns a copy for one repository."""

    def __init__(self, environ: Mapping[str, str], ssh_agent: Path, token: Callable[[str], Awaitable[str]]) -> None:
        """`ssh_agent` is where the link to an ssh agent's socket is kept. `token` returns the token for a host."""
        self.home = Path(environ.get("HOME", "/"))
        self.target: Target | None = None
        # Where the repository's hooks and filters run. If there is one, this git's own commands run no hook.
        self.sandbox: GitSandbox | None = None

        self._variables = select(environ, EVERY_CHILD, GIT)
        self._variables["PATH"] = absolute_path(environ)
        self._gh_variables = select(environ, GITHUB_TOKENS, ["GH_CONFIG_DIR"])  # for gh as a credential helper
        self._ssh_agent = ssh_agent
        self._token = token
        self._project = Environment()
        self._config: tuple[str, ...] = CONFIG
        self._locks: defaultdict[Path, trio.Lock] = defaultdict(trio.Lock)
        self._started = time.time()

    def within(self, target: Target, project: Environment) -> "Git":
        """Return a copy that runs as a repository's settings say. It shares this one's locks."""
        git = copy.copy(self)
        git.target = target
        git.sandbox = None
        config = list(CONFIG)
        if project.sandbox:
            git.sandbox = GitSandbox(git, project, self._variables)
            project = Environment(
                select(project.variables, GIT)
            )  # the rest, and the wrapper, may lead into the worktree
            config.append(f"core.hooksPath={os.devnull}")
        elif target.hooks:
            config.append(f"core.hooksPath={target.hooks}")
        if target.gpg:
            config.append(f"gpg.openpgp.program={UNATTENDED_GPG}")
            project = project.plus({"SEQUANTD_GPG": target.gpg})
        if target.https:
            url = target.https.url or f"https://{target.https.host}"
            helper = f"credential.{url}.helper"
            config.append(f"{helper}=")  # keeps the token out of the user's helpers
            config.append(f"{helper}={TOKEN_HELPER}")
            for old, new in target.https.instead_of:
                config.append(f"url.{new}.insteadOf={old}")
                config.append(f"url.{new}.pushInsteadOf={old}")
        git._project = project
        git._config = tuple(config)
        return git

    async def run(
        self,
        cwd: Path,
        *args: str,
        check: bool = True,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        env: Mapping[str, str] = {},
        config: Sequence[str] = (),
        use_wrapper: bool = True,
    ) -> CompletedProcess[bytes]:
        """Run a git command. With `check`, raise `StepError` if it fails.

        `config` holds settings as `key=value`. Turn `use_wrapper` off in the user's checkout, for a command that runs
        before the wrapper is known to work. With `stdout`, the output goes to that file.
        """
        subcommand = args[0]
        if args[:2] == ("worktree", "list"):
            subcommand = "worktree list"  # unlike the other worktree commands, it only reads
        in_worktree = self.target is not None and cwd != Path(self.target.checkout)
        if in_worktree:
            self.own_dir(cwd)  # fails if its `.git` file was replaced
        options = _as_options(config)
        if self.sandbox:
            if in_worktree:
                options += _as_options(self.sandbox.filter_config(cwd))
            elif args[:2] == ("worktree", "add"):
                options += _as_options(self.sandbox.filter_config(Path(args[-2])))
            if subcommand not in RUNS_NO_HOOK:
                options += await self._disable_configured_hooks(cwd)
            if in_worktree and subcommand in NEEDS_WRAPPER:
                env = {**await self.sandbox.identity(cwd), **env}

        truncate = runner.Truncate.NOTHING
        if subcommand in PRINTS_HOOK_OUTPUT:
            truncate = runner.Truncate.BOTH
        environment = await self._environment(subcommand, env, use_wrapper=use_wrapper)
        done = await self._launch(
            cwd, subcommand, [*options, *args], environment, stdin=stdin, stdout=stdout, truncate=truncate
        )
        done.args = ["git", *args]  # for messages, which need none of our own options
        if check and done.returncode:
            raise_if_locked(done)
            message = f"git {subcommand} failed: {error_line(done)}"
            raise StepError("environment", message, how_to_reproduce(done, cwd), output_of(done))
        return done

    async def output_bytes(self, cwd: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        """Run a git command that has to succeed, and return what it printed."""
        done = await self.run(cwd, *args, stdin=stdin, env=env)
        return done.stdout

    async def output(self, cwd: Path, *args: str, env: Mapping[str, str] = {}) -> str:
        """Run a git command that has to succeed, and return its text without the last newline."""
        return _text(await self.run(cwd, *args, env=env))

    async def output_or_none(self, cwd: Path, *args: str) -> str | None:
        """Return a git command's text, or None if it fails, which is how many commands answer "no"."""
        done = await self.run(cwd, *args, check=False)
        if done.returncode:
            return None
        return _text(done)

    async def run_with_hooks(
        self, worktree: Path, subcommand: str, script: str, *args: str, stdin: bytes = b""
    ) -> CompletedProcess[bytes]:
        """Run a shell script in which git runs the repository's hooks. They get what they would from `subcommand`.

        In a sandbox the script works on a throwaway git directory, so only its edits to files last.
        """
        if self.sandbox:
            return await self.sandbox.run_with_hooks(worktree, subcommand, script, args, stdin)
        self.own_dir(worktree)
        # As an alias, the script inherits our settings and git's variables, just as a hook does.
        options = _as_options([f"alias.sequantd-hooks=!f() {{\n{script}\n}}; f"])
        environment = await self._environment(subcommand, {}, use_wrapper=True)
        arguments = [*options, "sequantd-hooks", *args]
        return await self._launch(
            worktree, subcommand, arguments, environment, stdin=stdin, truncate=runner.Truncate.STDERR
        )

    async def hooks_directory(self, worktree: Path) -> Path:
        """Return the directory in which `run_with_hooks` finds hooks."""
        if self.sandbox:
            return self.sandbox.hooks_directory(worktree)
        return worktree / await self.output(worktree, "rev-parse", "--git-path", "hooks")

    def own_dir(self, worktree: Path) -> Path:
        """Return a worktree's own git directory. Raises `StepError` if its `.git` file names any other."""
        assert self.target
        return own_git_dir(worktree, Path(self.target.git_dir))

    def use_ssh_agent(self, socket: Path) -> None:
        """Use a client's ssh agent from now on, and after a restart too. Under systemd the daemon may have none."""
        with suppress(OSError):
            if socket.is_socket() and self._ssh_agent.resolve() != socket.resolve():
                self._ssh_agent.unlink(missing_ok=True)
                self._ssh_agent.symlink_to(socket)

    async def ssh_agent_is_locked(self) -> bool:
        """Return whether git has been given an ssh agent that is gone or has no key, as after a reboot."""
        environment = await self._environment("ssh-add", {}, use_wrapper=False)
        if not self._ssh_agent.is_symlink() and "SSH_AUTH_SOCK" not in environment.variables:
            return False
        with trio.move_on_after(SSH_AGENT_SECONDS), suppress(OSError):
            done = await runner.capture(["ssh-add", "-l"], Path("/"), environment)
            return done.returncode != 0
        return False

    def lock(self, common_dir: Path) -> trio.Lock:
        """Return the lock for a clone's fetches and worktree changes, which fail on each other's lock files."""
        return self._locks[common_dir]

    def remove_if_stale(self, lock: Path) -> None:
        """Remove a lock file that is older than the daemon. A newer one may belong to the user's git."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if lock.stat().st_mtime < self._started:
                lock.unlink()

    async def _disable_configured_hooks(self, cwd: Path) -> list[str]:
        """Return the options that turn off the hooks in git's config, which `core.hooksPath` does not affect."""
        done = await self.run(cwd, "config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.command$", check=False)
        hooks = {key.removesuffix(".command") for key in _text(done).split("\0") if key}
        return [f"--config-env={hook}.enabled={FALSE}" for hook in sorted(hooks)]  # `-c` cannot take a name with `=`

    async def _environment(self, subcommand: str, extra: Mapping[str, str], *, use_wrapper: bool) -> Environment:
        variables = dict(self._variables)
        if os.path.exists(self._ssh_agent):  # noqa: PTH110 (False on any error)
            variables["SSH_AUTH_SOCK"] = str(self._ssh_agent.readlink())
        if subcommand in NEEDS_CREDENTIALS:
            variables |= await self._credentials()
        variables |= {**self._project.variables, **UNATTENDED, **extra}
        if use_wrapper and subcommand in NEEDS_WRAPPER:
            return Environment(variables, self._project.wrapper)
        return Environment(variables)

    async def _credentials(self) -> Mapping[str, str]:
        if self.target and self.target.https:
            return {"SEQUANTD_TOKEN": await self._token(self.target.https.host)}
        return self._gh_variables

    def _only_reads(self, subcommand: str) -> bool:
        """Return whether a subcommand changes nothing. In a partial clone, one that reads files may start a fetch."""
        if subcommand not in READ_ONLY:
            return False
        if subcommand not in NEEDS_CREDENTIALS:
            return True
        return self.target is not None and not any(Path(self.target.git_dir).glob("objects/pack/*.promisor"))

    async def _launch(
        self,
        cwd: Path,
        subcommand: str,
        arguments: Sequence[str],
        environment: Environment,
        *,
        stdin: bytes | IO[bytes],
        stdout: IO[bytes] | None = None,
        truncate: runner.Truncate,
    ) -> CompletedProcess[bytes]:
        command = ["git", *_as_options(self._config), *arguments]
        with trio.move_on_after(TIMEOUT_SECONDS):
            try:
                done = await runner.capture(
                    command,
                    cwd,
                    environment,
                    stdin=stdin,
                    stdout=stdout,
                    truncate=truncate,
                    read_only=self._only_reads(subcommand),
                )
            except OSError as error:
                if self.target and not Path(self.target.checkout).is_dir():
                    raise clone_gone_error() from error
                message = f"git could not be started: {error.strerror}."
                raise StepError("environment", message, f"Check that {error.filename} exists") from error
            if done.returncode and NO_ROOM.search(done.stderr):
                if done.returncode == FATAL:
                    raise DiskFull
                require_room(cwd)  # the output may be a hook's, which could say anything
            return done
        message = f"git {subcommand} did not finish in {TIMEOUT_SECONDS // 60} minutes"
        if subcommand in NETWORK:
            raise Outage(message)
        raise StepError("timeout", f"{message}.")


def _as_options(settings: Iterable[str]) -> list[str]:
    options = []
    for setting in settings:
        options += ["-c", setting]
    return options


def _text(done: CompletedProcess[bytes]) -> str:
    return os.fsdecode(done.stdout).removesuffix("\n")
