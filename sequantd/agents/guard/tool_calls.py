"""Checks an agent's tool calls against the guard's rules, and explains each refusal to the agent."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import trio

from sequantd.agents.driver import GuardScope
from sequantd.agents.guard.file_access import (
    FileAccess,
    changed_by_tool,
    file_access,
    real_paths,
    removal_depends_on_unset_variable,
)
from sequantd.agents.guard.git_rules import GitRules
from sequantd.agents.guard.path_rules import PathRules
from sequantd.agents.guard.program_rules import program_rule
from sequantd.agents.guard.shell.commands import UNKNOWN, Command, UnreadableScriptError, commands_in, resolve
from sequantd.text import one_line

logger = logging.getLogger(__name__)

SCRATCH_CLONE = "To experiment, make a clone of your own: `git clone . /tmp/NAME`."
# What the agent is told, by rule. The names of the rules are stored in `guard_refused` events.
EXPLANATIONS = {
    "push": "The daemon pushes, once the checks and the review have passed.",
    "gh": "The daemon does all that concerns the forge, and you have no token.",
    "sudo": "Nothing here may run as another user.",
    "deploy": "Nothing may be deployed or published from here.",
    "outside-worktree": "Only files in the worktree may be changed. Use /tmp for scratch files.",
    "other-checkout": f"That checkout is not yours: you may read it, but only change your worktree. {SCRATCH_CLONE}",
    "shared-refs": (
        "Your worktree shares its branches, tags and history with the user's clone. Stay on your branch, or look at"
        f" another with `git switch --detach NAME`. {SCRATCH_CLONE}"
    ),
    "shared-stash": (
        "The stash is shared with the user, and this could take an entry that is not yours: `git stash` saves nothing"
        " if nothing has changed. If `git stash list` shows an entry on your branch, name it, as in"
        " `git stash pop 'stash@{1}'`. To test older code, use `git worktree add --detach /tmp/NAME COMMIT`."
    ),
    "shared-config": (
        "That would change the user's own git configuration or hooks. Use `git -c NAME=VALUE` for one command,"
        " or give a URL in place of a remote. To add hooks, write their files, and try them without installing them:"
        " `pre-commit run`, `lefthook run --no-auto-install HOOK` or `sh .husky/HOOK`."
    ),
    "unknown-directory": (
        "Which files this removes or resets depends on a value that may be empty: variables do not last from one call"
        ' to the next. Write the path out, or use `"${NAME:?}"`, which stops if the variable is empty.'
    ),
    "no-verify": (
        "Your commits are published, so they must pass the project's hooks. Fix what the hook reports, or leave the"
        " changes as they are: the daemon commits whatever is left uncommitted."
    ),
    "secret-file": "That file may hold secrets. The project's own commands can still use it.",
    "read-only": "This phase only reads. Report what should change.",
    "unreadable": "That is not valid bash, or is too involved to check. Write it more simply, or put it in a file.",
    "fault": "It could not be checked. Try another way.",
}
MAY_RUN_ELSEWHERE = "If a `cd` before it fails or is skipped, it runs in {}. Join the two with `&&`."
ROOT_IF_EMPTY = re.compile(rf"{UNKNOWN}+/+[.*]*")  # as in `rm -rf $(tool --cache-dir)/*`
T = TypeVar("T")
# For each file tool, the field of its input that holds the path.
PATH_FIELDS = {"Read": "file_path", "Grep": "path", "Glob": "path", "Edit": "file_path", "Write": "file_path"}


@dataclass(frozen=True)
class ToolCallDenied:
    """The guard's refusal of one tool call."""

    rule: str
    text: str  # the command or call that broke the rule
    elsewhere: Path | None = None  # the directory that it is refused in, if that is not its likeliest

    @property
    def reason(self) -> str:
        """The message for the agent."""
        why = EXPLANATIONS[self.rule]
        if self.elsewhere:
            why = f"{MAY_RUN_ELSEWHERE.format(self.elsewhere)} {why}"
        return f"sequantd refused `{one_line(self.text, 200)}`. {why} Do not try to get round this."


@dataclass(frozen=True)
class _InThread(Generic[T]):
    """Takes each item of an iterator in a thread. A long script can take seconds to go through."""

    items: Iterator[T]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        item = await trio.to_thread.run_sync(lambda: next(self.items, None))
        if item is None:
            raise StopAsyncIteration
        return item


class Guard:
    """Judges the tool calls of one session. It remembers what the agent has made, which the agent may then remove."""

    def __init__(self, worktree: Path, variables: Mapping[str, str], scope: GuardScope) -> None:
        self.worktree = worktree
        self.variables = variables
        self.scope = scope
        self._paths = PathRules(worktree, variables, scope)
        self._git = GitRules(self._paths, variables, scope)

    async def check_or_refuse(self, tool: str, given: Mapping[str, Any], cwd: Path) -> ToolCallDenied | None:
        """Like `check`, but refuses a call that it fails to judge. An agent may take an error for consent."""
        try:
            return await self.check(tool, given, cwd)
        except Exception:
            logger.exception("the guard could not judge a call of %s", tool)
            return ToolCallDenied("fault", tool)

    async def check(self, tool: str, given: Mapping[str, Any], cwd: Path) -> ToolCallDenied | None:
        """Returns the refusal, or None if the call may go ahead."""
        if tool == "Bash":
            return await self._check_script(given["command"], cwd)
        name = given.get(PATH_FIELDS.get(tool, ""))
        if not name:
            return None
        rule = await self._file_tool_rule(tool, name, cwd)
        if rule is None:
            return None
        return ToolCallDenied(rule, f"{tool} {name}")

    async def _file_tool_rule(self, tool: str, name: str, cwd: Path) -> str | None:
        if name.startswith("~/"):
            name = str(self._paths.home / name[2:])
        path = Path(os.path.realpath(cwd / name))
        if tool in ("Edit", "Write") and not self._paths.may_write(path):
            return "outside-worktree"
        if tool == "Write":
            self._record_if_new(path)
        elif await self._paths.is_secret(path):
            return "secret-file"
        return None

    async def _check_script(self, script: str, cwd: Path) -> ToolCallDenied | None:
        git = self._git.for_script()
        shared_git_dir = None
        if not self.scope.sandboxed:
            shared_git_dir = self._paths.git_dir
        commands = commands_in(script, self.variables, resolve(cwd, "."), shared_git_dir)
        try:
            async for command in _InThread(commands):
                refused = await self._check_command(command, git)
                if refused:
                    return refused
        except UnreadableScriptError:
            return ToolCallDenied("unreadable", script)
        return None

    async def _check_command(self, command: Command, git: GitRules) -> ToolCallDenied | None:
        """Judges a command in each directory that it may run in."""
        git_before = replace(git)  # a copy: the command changes the stash only once, wherever it runs
        rule = await self._first_broken_rule(command, git)
        if rule:
            return ToolCallDenied(rule, command.text)
        if self.scope.sandboxed:  # its /tmp is its own, so there is no telling which `cd` may fail
            return None
        for directory in command.directories[1:]:
            elsewhere = replace(command, directories=(directory,))
            rule = await self._first_broken_rule(elsewhere, replace(git_before))
            if rule:
                return ToolCallDenied(rule, command.text, elsewhere.directory)
        return None

    async def _first_broken_rule(self, command: Command, git: GitRules) -> str | None:
        for expanded in await git.expand_alias(command):
            rule = program_rule(expanded)
            if rule is None:
                rule = await git.rule(expanded)
            if rule is None:
                rule = await self._files_rule(expanded)
            if rule:
                return rule
        return None

    async def _files_rule(self, command: Command) -> str | None:
        files = await trio.to_thread.run_sync(file_access, command)
        async for path in _InThread(real_paths(files.read, command.directory)):
            if await self._paths.is_secret(path):
                return "secret-file"
        return await trio.to_thread.run_sync(self._changes_rule, command, files)

    def _changes_rule(self, command: Command, files: FileAccess) -> str | None:
        for path in real_paths(files.written, command.directory):
            if not self._paths.may_write(path):
                return "outside-worktree"
            self._record_if_new(path)
        for path in real_paths(files.linked, command.directory, follow_links=False):
            if not self._paths.may_write(path):
                return "outside-worktree"
        for path in real_paths(files.removed, command.directory, follow_links=False):
            if not self._paths.may_remove(path):
                return "outside-worktree"
        if removal_depends_on_unset_variable(command):
            return "unknown-directory"
        if self.scope.sandboxed:  # the sandbox protects against the rest
            return None
        if any(ROOT_IF_EMPTY.fullmatch(name) for name in files.removed):
            return "unknown-directory"
        changed = real_paths(changed_by_tool(command), command.directory)
        if any(self._paths.is_in_another_checkout(path) for path in changed):
            return "other-checkout"
        return None

    def _record_if_new(self, path: Path) -> None:
        """Remembers a file that the agent creates, such as a key for a test, since that is no secret from it."""
        if not os.path.lexists(path):
            self._paths.created_files.add(path)
