"""Runs in the sandbox what git would run of the repository's: hooks, filters, merge drivers and the wrapper.

A sandbox never sees the real git directory. It gets a private one, which `process/sandbox/git_view.py` writes.
"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import IO, TYPE_CHECKING

import trio

from sequantd.errors import LimitError, StepError
from sequantd.git.errors import error_line, output_of
from sequantd.git.unattended import TIMEOUT_SECONDS, UNATTENDED
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.process.sandbox.git_view import REAL, VIEWS, Contents, FilterView, GitView, Setting
from sequantd.variables import EVERY_CHILD, select

if TYPE_CHECKING:
    from sequantd.git.command import Git

IDENTITY = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
COPIED_REFS = ("refs/heads", "refs/remotes", "refs/tags")  # not `refs/stash`, which is the user's


class GitSandbox:
    """The sandbox of one repository, as git uses it. Nothing in it can sign, or sign in."""

    def __init__(self, git: "Git", project: Environment, daemon_variables: Mapping[str, str]) -> None:
        assert git.target
        self._git = git
        self._target = git.target
        self._project = project.with_defaults(
            select(daemon_variables, EVERY_CHILD, ["GIT_AUTHOR_*", "GIT_COMMITTER_*", "EMAIL"])
        )
        # Without the repository's wrapper and variables.
        self._bare = Environment(select(daemon_variables, EVERY_CHILD), sandbox=project.sandbox)
        self._identity: dict[str, str] | None = None

    def hooks_directory(self, worktree: Path) -> Path:
        hooks = self._target.hooks
        if not hooks:
            return Path(self._target.git_dir, "hooks")
        if hooks.startswith("~/"):
            return self._git.home / hooks.removeprefix("~/")
        return worktree / Path(hooks).expanduser()

    def with_hint(self, output: str) -> str:
        """Return a failed hook's output, with a hint at the end if the sandbox may be the cause."""
        return self._project.with_sandbox_hint(output)

    async def run_with_hooks(
        self, worktree: Path, subcommand: str, script: str, args: Sequence[str], stdin: bytes
    ) -> CompletedProcess[bytes]:
        """Run a script whose `git` has the repository's hooks, and a fresh private git directory."""
        options = ["-c", f"core.hooksPath={self.hooks_directory(worktree)}"]
        if subcommand == "commit":
            committer = await self._git.output(worktree, "var", "GIT_COMMITTER_IDENT")
            name, _, rest = committer.partition(" <")
            email, _, _ = rest.partition(">")
            options += ["-c", f"user.name={name}", "-c", f"user.email={email}", "-c", "commit.gpgsign=false"]
        lines = [
            f'git() {{ command git {shlex.join(options)} "$@"; }}',
            "export GIT_LFS_SKIP_PUSH=1",  # LFS's own hook has no way to sign in here
            script,
        ]
        return await self._run_in_project(worktree, "\n".join(lines), args, stdin)

    async def identity(self, worktree: Path) -> dict[str, str]:
        """Return the variables with which the wrapper says who commits. The wrapper runs only in the sandbox."""
        if not self._project.wrapper:
            return {}
        if self._identity is None:
            script = "printf '\\0%s' " + " ".join(f'"${name}"' for name in IDENTITY)
            done = await self._run_in_project(worktree, script, args=(), stdin=b"")
            values = done.stdout.decode(errors="replace").split("\0")[1:]
            self._identity = {name: value for name, value in zip(IDENTITY, values, strict=False) if value}
        return self._identity

    async def private_git(self, worktree: Path, name: str) -> GitView:
        """Return a private git directory that a sandbox has had."""
        return _view(self._git, worktree, name, await _read_config(self._git, worktree))

    async def run_in_private_git(
        self, worktree: Path, view: GitView, script: str, stdin: bytes, output: IO[bytes]
    ) -> CompletedProcess[bytes]:
        """Run a script of ours on a private git directory as it was left. That is only safe in a sandbox."""
        environment = with_view(self._bare.in_worktree(worktree), replace(view, fresh=False))
        with trio.move_on_after(TIMEOUT_SECONDS):
            return await _capture(["/bin/sh", "-c", script], worktree, environment, stdin, output)
        raise StepError("timeout", f"git did not finish in the sandbox in {TIMEOUT_SECONDS // 60} minutes.")

    def filter_config(self, worktree: Path) -> list[str]:
        """Return the settings with which git runs each filter and merge driver in the sandbox.

        The agent chooses by attributes which of them run, and they may run scripts that it can edit.
        """
        if not self._target.git_drivers:
            return []
        environment = with_view(self._bare.in_worktree(worktree), FilterView(Path(self._target.git_dir)))
        environment = environment.plus({"GIT_DIR": str(REAL), "GIT_WORK_TREE": str(worktree)})
        shell = runner.nested_command_line(["/bin/sh", "-c"], environment)
        return [f"{key}={_through_shell(shell, key, command)}" for key, command in self._target.git_drivers]

    async def _run_in_project(
        self, worktree: Path, script: str, args: Sequence[str], stdin: bytes
    ) -> CompletedProcess[bytes]:
        environment = await with_private_git(self._git, self._project.in_worktree(worktree), "hooks")
        with trio.move_on_after(TIMEOUT_SECONDS):
            return await _capture(["/bin/sh", "-c", script, "sh", *args], worktree, environment, stdin)
        raise StepError("timeout", f"A git hook did not finish in {TIMEOUT_SECONDS // 60} minutes.")


async def with_private_git(git: "Git", environment: Environment, name: str) -> Environment:
    """Give the environment's sandbox, if it has one, a new private git directory."""
    if environment.sandbox is None:
        return environment
    view, _ = await create_private_git(git, environment.sandbox.worktree, name)
    return with_view(environment, view)


async def create_private_git(
    git: "Git", worktree: Path, name: str, stash: Sequence[tuple[str, str]] = ()
) -> tuple[GitView, Contents]:
    """Write a git directory that starts as the worktree's is now. Return it, and what it holds.

    It replaces any earlier one of that name. git is asked for the contents, so it does not matter how they are stored.
    """
    head, refs = await _read_refs(git, worktree)
    config = await _read_config(git, worktree)
    view = _view(git, worktree, name, config)
    settings = [setting for scope, setting in config if scope in (b"local", b"worktree")]
    contents = Contents(head, refs, settings, stash)
    await trio.to_thread.run_sync(view.create, contents)
    return view, contents


def with_view(environment: Environment, view: GitView | FilterView) -> Environment:
    """Return the environment with this private git directory in its sandbox."""
    assert environment.sandbox
    return replace(environment, sandbox=replace(environment.sandbox, git=view))


def _view(git: "Git", worktree: Path, name: str, config: list[tuple[bytes, Setting]]) -> GitView:
    assert git.target
    own_dir = git.own_dir(worktree)
    user_config = [setting for scope, setting in config if scope == b"global"]
    return GitView(Path(git.target.git_dir), own_dir, own_dir / VIEWS / name, user_config)


async def _read_refs(git: "Git", worktree: Path) -> tuple[bytes, dict[bytes, bytes]]:
    """Return the value of HEAD and of each ref: a commit, or `ref: ` and another ref."""
    fields = "--format=%(HEAD)%00%(refname)%00%(objectname)%00%(symref)"
    listing = await git.output_bytes(worktree, "for-each-ref", fields, *COPIED_REFS)
    head = None
    refs = {}
    for line in listing.splitlines():
        current, name, commit, target = line.split(b"\0")
        if current == b"*":
            head = b"ref: " + name
        if target:
            refs[name] = b"ref: " + target
        else:
            refs[name] = commit
    if head is None:  # it is detached
        head = (await git.output(worktree, "rev-parse", "HEAD")).encode()
    return head, refs


async def _read_config(git: "Git", worktree: Path) -> list[tuple[bytes, Setting]]:
    """Return each setting with its scope, such as `global`."""
    listing = await git.output_bytes(worktree, "config", "--list", "-z", "--show-scope")
    fields = listing.split(b"\0")
    config = []
    for scope, entry in zip(fields[0::2], fields[1::2], strict=False):
        key, has_value, value = entry.partition(b"\n")
        if not has_value:
            value = b"true"
        config.append((scope, (key, value)))
    return config


def _through_shell(shell: Sequence[str], key: str, command: str) -> str:
    """Return a filter's or merge driver's command as run by `shell`, with git's placeholders as its arguments."""
    if key.endswith(".process"):  # git fills nothing in
        return shlex.join([*shell, command, "sh"])
    placeholders = ["%O", "%A", "%B", "%L", "%P"]
    if key.startswith("filter."):
        placeholders = ["%f"]
    for number, placeholder in enumerate(placeholders, start=1):
        command = command.replace(placeholder, f'"${number}"')
    line = shlex.join([*shell, command, "sh"]).replace("%", "%%")
    return " ".join([line, *placeholders])


async def _capture(
    command: Sequence[str], worktree: Path, environment: Environment, stdin: bytes, output: IO[bytes] | None = None
) -> CompletedProcess[bytes]:
    watch = environment.watch()
    done = await runner.capture(
        command, worktree, environment.plus(UNATTENDED), stdin=stdin, stdout=output, truncate=runner.Truncate.STDERR
    )
    if done.returncode == 0:
        return done
    if done.stderr.startswith((b"bwrap: ", b"nsenter: ")):
        message = f"The sandbox could not be set up: {error_line(done)}"
        raise StepError("environment", message, "Run `sequantctl doctor`, and fix what it reports")
    printed = output_of(done)
    reached = watch.limit_reached(printed)
    if reached:
        raise LimitError("A git hook", reached, printed)
    done.stderr += watch.notes(printed).encode()
    return done
