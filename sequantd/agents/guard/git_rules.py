"""The guard's rules for git.

With or without a sandbox, the agent may not push, read credentials, or commit past the project's hooks.

Without a sandbox, its worktree shares refs, the stash and config with the user's clone. So in that worktree it may
change only its own files, index, branch and stash entries. In anyone else's checkout it may only read, and in a
repository that it has made for itself it may do anything. In the sandbox none of this is needed, since the agent has a
private git directory there.
"""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

import trio

from sequantd.agents.driver import GuardScope
from sequantd.agents.guard.git_calls import (
    BRANCH_SETTINGS,
    READ_ONLY_ACTIONS,
    READ_ONLY_SUBCOMMANDS,
    VALUE_OPTIONS,
    GitCall,
    parse_git_call,
)
from sequantd.agents.guard.path_rules import PathRules
from sequantd.agents.guard.program_rules import installs_hooks
from sequantd.agents.guard.shell.arguments import Arguments
from sequantd.agents.guard.shell.commands import UNKNOWN, Command, UnreadableScriptError, commands_in, resolve
from sequantd.process import runner
from sequantd.process.environment import Environment

MAX_ALIAS_DEPTH = 5
# git ignores an alias that has the name of one of its own commands.
BUILT_IN = {
    *READ_ONLY_SUBCOMMANDS,
    *READ_ONLY_ACTIONS,
    *VALUE_OPTIONS,
    "",
    "add",
    "apply",
    "mv",
    "reset",
    "restore",
    "rm",
}
HISTORY_REWRITERS = {"filter-branch", "filter-repo", "fast-import", "prune", "reflog", "replace", "notes"}
DISCARDING = {"checkout", "clean", "reset", "restore", "rm"}  # these can lose changes that are not committed
# The variables with which hook managers skip hooks, each with a pattern of the values that do.
HOOK_SWITCHES = {"HUSKY": "0", "HUSKY_SKIP_HOOKS": "1|true", "LEFTHOOK": "0|false", "SKIP": ".+"}
OUTPUT_OPTIONS = {"archive": "-o --output", "format-patch": "-o --output-directory"}
STASH_INDEX = re.compile(r"(?:(?:refs/)?stash@\{)?(\d{1,6})\}?")  # `1` or `stash@{1}`
STASH_SUBJECT = re.compile(r"(?:WIP on|On) (?P<branch>[^:]+):")


class RepositoryKind(Enum):
    """Whose repository a command acts on."""

    WORKTREE = auto()  # the agent's worktree of the user's clone
    SCRATCH = auto()  # one of the agent's own, which shares nothing
    OTHER = auto()  # anyone else's, such as the user's checkout


@dataclass(frozen=True)
class StashChange:
    """A command that adds an entry to the stash, or removes one."""

    command: Command
    removed: int | None = None  # the index of the entry that it removes, or None if it adds one


@dataclass
class GitRules:
    """Checks git commands, in the order that they would run, and remembers what they would make.

    A whole script is checked before any of it runs, so what its earlier commands do has to be tracked here.
    """

    paths: PathRules
    variables: Mapping[str, str]
    scope: GuardScope
    # What the agent has made in this session.
    created_refs: set[str] = field(default_factory=set)
    remotes: dict[tuple[Path, str], Path | None] = field(default_factory=dict)  # by repository and name
    # What the script has done so far, which is not on disk yet.
    repositories: dict[Path, RepositoryKind] = field(default_factory=dict)
    stash_changes: tuple[StashChange, ...] = ()
    worktree_may_be_clean: bool = False  # then a `git stash` may save nothing, whatever the disk shows now

    def for_script(self) -> "GitRules":
        """Returns the rules for one script. They share with these what the agent has made in the session."""
        return replace(self, repositories={}, stash_changes=(), worktree_may_be_clean=False)

    async def expand_alias(self, command: Command, depth: int = 0) -> list[Command]:
        """Returns the commands that a git alias stands for, or else the command itself."""
        if command.program != "git":
            return [command]
        call = parse_git_call(command)
        if call.subcommand in BUILT_IN:
            return [command]
        name = f"alias.{call.subcommand.lower()}"
        alias = call.settings.get(name) or await self._query("config", "--get", name)
        if not alias:
            return [command]
        if depth > MAX_ALIAS_DEPTH:
            raise UnreadableScriptError
        if alias.startswith("!"):
            script = alias.removeprefix("!")
            if "()" not in script:  # in `!f() { …; }; f` the arguments go to a function, where they are not followed
                script += f" {shlex.join(call.words)}"
            commands = commands_in(script, command.variables, call.directory)
        else:
            global_options = command.arguments[: len(command.arguments) - len(call.words) - 1]
            script = f"git {shlex.join(global_options)} {alias} {shlex.join(call.words)}"
            commands = commands_in(script, command.variables, command.directory)
        expanded = []
        for each in commands:
            expanded += await self.expand_alias(each, depth + 1)
        return expanded

    async def rule(self, command: Command) -> str | None:
        """Returns the git rule that refuses the command, if one does. Give it every command, not only git's."""
        if command.program in ("git-filter-repo", "git-lfs"):
            subcommand = command.program.removeprefix("git-")
            command = replace(command, program="git", arguments=(subcommand, *command.arguments))
        if command.program in ("cp", "rsync", "rm"):
            await trio.to_thread.run_sync(self._record_copy, command)  # it may name thousands of files
        if installs_hooks(command) and not self.scope.sandboxed:
            kind = self._kind_of(parse_git_call(replace(command, arguments=())))
            return {RepositoryKind.WORKTREE: "shared-config", RepositoryKind.OTHER: "other-checkout"}.get(kind)
        if command.program != "git":
            return None
        call = parse_git_call(command)
        if call.words in (("--help",), ("-h",)):
            return None
        kind = self._kind_of(call)
        if call.subcommand.startswith("credential"):
            return "secret-file"
        if call.subcommand == "push" and kind is RepositoryKind.SCRATCH and await self._pushes_to_scratch(call):
            return None
        if _pushes(call):
            return "push"
        if kind is RepositoryKind.WORKTREE and self._skips_hooks(call, command.variables):
            return "no-verify"
        if call.depends_on_unset_variable and call.subcommand in DISCARDING and not call.only_reads:
            return "unknown-directory"
        self._record_repository(call, kind)
        if self.scope.sandboxed:
            return None
        return await self._unsandboxed_rule(call, kind, command)

    async def _unsandboxed_rule(self, call: GitCall, kind: RepositoryKind, command: Command) -> str | None:
        outputs = call.arguments.values(OUTPUT_OPTIONS.get(call.subcommand, "--output"))
        if not all(self._may_write(call, name) for name in outputs):
            return "outside-worktree"
        if call.only_reads:
            return None
        if call.subcommand in ("init", "clone"):
            if self._may_write(call, _new_repository(call)):
                return None
            return "outside-worktree"
        config_file = _config_file(call, command.variables)
        if config_file:
            if self._may_write(call, config_file):
                return None
            return "shared-config"
        if kind is RepositoryKind.OTHER:
            return "other-checkout"
        if kind is RepositoryKind.SCRATCH:
            return None
        return await self._shared_clone_rule(call, command)

    async def _shared_clone_rule(self, call: GitCall, command: Command) -> str | None:
        """Checks a command in the agent's worktree for changes to what that shares with the user's clone."""
        if _changes_config(call):
            return "shared-config"
        if call.subcommand == "stash":
            return await self._stash_rule(call, command)
        if call.subcommand not in ("add", "fetch", "mv", "rm"):
            self.worktree_may_be_clean = True
        if call.subcommand == "worktree":
            return await self._worktree_rule(call)
        if await self._changes_shared_refs(call):
            return "shared-refs"
        return None

    def _may_write(self, call: GitCall, name: str) -> bool:
        """Whether the agent may write to a name in the command. One that cannot be known is allowed."""
        path = resolve(call.directory, name)
        return path is None or self.paths.may_write(path)

    # Whose repository it is

    def _kind_of(self, call: GitCall) -> RepositoryKind:
        """Finds the repository that the command acts on as git would, and tells whose it is."""
        if not all(self._may_write(call, name) for name in call.other_targets):
            return RepositoryKind.OTHER
        start = resolve(call.directory, call.git_dir or ".")
        if start is None:
            return RepositoryKind.WORKTREE  # the likeliest place, and its rules protect all that is shared
        if call.git_dir and start in (self.paths.worktree / ".git", _linked_git_dir(self.paths.worktree)):
            return RepositoryKind.WORKTREE
        if not self.paths.may_write(start):
            return RepositoryKind.OTHER
        for directory in (start, *start.parents):
            if directory == self.paths.worktree or directory in self.paths.added_worktrees:
                return RepositoryKind.WORKTREE
            if directory in self.repositories:
                return self.repositories[directory]
            if os.path.lexists(directory / ".git"):
                return self._kind_of_existing(directory)
        return RepositoryKind.SCRATCH

    def _kind_of_existing(self, root: Path) -> RepositoryKind:
        if not self.paths.may_write(root):
            return RepositoryKind.OTHER
        git_dir = _linked_git_dir(root) or Path(os.path.realpath(root / ".git"))
        if root.is_relative_to(self.paths.worktree) and "modules" in git_dir.parts:
            return RepositoryKind.SCRATCH  # a worktree has its own clone of each submodule
        if git_dir == _linked_git_dir(self.paths.worktree):
            return RepositoryKind.WORKTREE  # a copy of it
        if self.paths.may_write(git_dir):
            return RepositoryKind.SCRATCH
        return RepositoryKind.OTHER

    def _record_copy(self, command: Command) -> None:
        """Remembers a copy of the worktree, whose `.git` file still leads to the user's clone until it is removed."""
        paths = [resolve(command.directory, word) for word in command.arguments if not word.startswith("-")]
        if command.program == "rm":
            self.repositories |= {path.parent: RepositoryKind.SCRATCH for path in paths if path and path.name == ".git"}
            return
        leaves_git_out = any(word.rstrip("/").endswith(".git") for word in command.arguments)
        if self.paths.worktree in paths[:-1] and paths[-1] and not leaves_git_out:
            self.repositories[paths[-1]] = RepositoryKind.WORKTREE

    def _record_repository(self, call: GitCall, kind: RepositoryKind) -> None:
        """Remembers a repository that the agent makes, and where its remotes lead."""
        if call.subcommand in ("init", "clone"):
            root = resolve(call.directory, _new_repository(call))
            if root and root not in self.repositories and not os.path.lexists(root / ".git"):
                self.repositories[root] = RepositoryKind.SCRATCH
            if root and call.subcommand == "clone":
                self.remotes[root, "origin"] = _local_path(call.directory, call.action)
        elif call.subcommand == "remote" and kind is RepositoryKind.SCRATCH and call.directory:
            remote = (call.directory, call.arguments.operand(1))
            if call.action == "set-url" or (call.action == "add" and remote not in self.remotes):
                self.remotes[remote] = _local_path(call.directory, call.arguments.operand(2))

    # With or without a sandbox

    async def _pushes_to_scratch(self, call: GitCall) -> bool:
        """Whether a push goes to another of the agent's own repositories, as when it tries out a hook."""
        if call.directory is None or call.git_dir or call.settings or call.arguments.has("--repo"):
            return False
        remote = call.action or "origin"
        url = await self._query("remote", "get-url", "--push", remote, directory=call.directory)
        if url:
            target = _local_path(call.directory, url)
        elif "/" in remote:
            target = _local_path(call.directory, remote)
        else:
            target = self.remotes.get((call.directory, remote))
        return target is not None and self._kind_of(replace(call, directory=target)) is RepositoryKind.SCRATCH

    def _skips_hooks(self, call: GitCall, variables: Mapping[str, str]) -> bool:
        """Whether a commit or merge would bypass the project's hooks, by an option, a setting or a variable."""
        if call.subcommand not in ("commit", "merge") or call.only_reads:
            return False
        if call.arguments.has("--no-verify --no-verif --no-veri"):  # git takes any unambiguous prefix
            return True
        if "core.hookspath" in call.settings and not self._is_in_worktree(call.settings["core.hookspath"]):
            return True
        if call.subcommand == "commit" and call.arguments.has("-n"):
            return True
        changed = [name for name in HOOK_SWITCHES if variables.get(name) != self.variables.get(name)]
        return any(re.fullmatch(HOOK_SWITCHES[name], variables.get(name, "")) for name in changed)

    def _is_in_worktree(self, name: str) -> bool:
        path = resolve(self.paths.worktree, name)
        return path is not None and self.paths.worktree in path.parents

    # Refs

    async def _changes_shared_refs(self, call: GitCall) -> bool:
        """Whether the command moves or deletes a ref that is not the agent's, or destroys shared history."""
        arguments = call.arguments
        match call.subcommand:
            case "branch":
                return await self._branch_changes_shared_refs(call)
            case "tag":
                if arguments.has("-d --delete"):
                    return not all(f"refs/tags/{name}" in self.created_refs for name in arguments.operands)
                is_ours = await self._claim_ref(f"refs/tags/{call.action}")
                return arguments.has("-f --force") and not is_ours
            case "checkout" | "switch":
                return await self._takes_shared_branch(call)
            case "rebase":
                branch = arguments.operand(1)
                if arguments.has("--root"):  # which takes the place of the upstream
                    branch = arguments.operand(0)
                return arguments.has("--update-refs") or await self._is_shared_branch(branch)
            case "fetch" | "pull":
                return await self._fetch_changes_shared_refs(arguments)
            case "update-ref":
                if arguments.has("-d"):
                    return call.action not in self.created_refs
                return call.action != "HEAD" and not self._is_own_ref(call.action)
            case "symbolic-ref":
                return call.action != "HEAD" or not self._is_own_ref(arguments.operand(1))
            case "gc":
                return arguments.has("--prune") and arguments.values("--prune") != ["never"]
            case "repack":
                return arguments.has("-a") and arguments.has("-d")
            case "lfs":
                return call.action in ("migrate", "prune")
        return call.subcommand in HISTORY_REWRITERS

    async def _fetch_changes_shared_refs(self, arguments: Arguments) -> bool:
        forces_tags = arguments.has("-t --tags") and arguments.has("-f --force")
        if forces_tags or arguments.has("-P --prune-tags"):
            return True
        changes_shared_refs = False
        for refspec in arguments.operands[1:]:
            ref = _local_destination(refspec)
            if ref and ("*" in ref or not await self._claim_ref(ref)):
                changes_shared_refs = True
        return changes_shared_refs

    async def _branch_changes_shared_refs(self, call: GitCall) -> bool:
        arguments = call.arguments
        names = [f"refs/heads/{name}" for name in arguments.operands]
        if arguments.has("-d -D --delete"):
            return arguments.has("-r --remotes") or not self.created_refs.issuperset(names)
        if arguments.has("-m -M --move") and (len(names) < 2 or names[0] not in self.created_refs):
            return True  # with one name it renames the current branch, which the daemon knows by its name
        if not names:
            return False
        target = names[0]
        if arguments.has("-m -M --move -c -C --copy"):
            target = names[-1]
        is_ours = await self._claim_ref(target)
        return arguments.has("-f --force -M -C") and not is_ours

    async def _takes_shared_branch(self, call: GitCall) -> bool:
        """Whether it resets one of the user's branches, or switches to one, which the next commit would then move."""
        arguments = call.arguments
        forced = arguments.values("-B -C --force-create")
        if forced:
            return not await self._claim_ref(f"refs/heads/{forced[0]}")
        created = arguments.values("-b -c --create --orphan")
        if created:
            await self._claim_ref(f"refs/heads/{created[0]}")
            return False
        before_paths = arguments.operands[: arguments.separator]
        names_paths = len(arguments.operands) > 1 or arguments.has("-p --patch --pathspec-from-file")
        if names_paths or not before_paths or arguments.has("-d --detach"):
            return False
        return await self._is_shared_branch(call.action)

    async def _worktree_rule(self, call: GitCall) -> str | None:
        """Checks `git worktree`. The agent may add one in a scratch place, to try older code, and remove it again."""
        arguments = call.arguments
        path = resolve(call.directory, arguments.operand(1))
        if call.action == "prune":
            if arguments.has("-n --dry-run") or not self.paths.has_missing_worktree():
                return None
            return "other-checkout"
        if call.action != "add":
            if call.action in ("remove", "lock", "unlock") and self._is_scratch_worktree(call):
                return None
            return "other-checkout"
        if path and not self.paths.may_write(path):
            return "outside-worktree"
        # Adding a worktree checks a branch out, by default the one that has the directory's name.
        start = arguments.operand(2) or Path(arguments.operand(1)).name
        checkout = replace(call, arguments=replace(arguments, operands=[start], separator=None))
        if await self._takes_shared_branch(checkout):
            return "shared-refs"
        if path and not os.path.lexists(path / ".git"):
            self.paths.added_worktrees.add(path)
        return None

    def _is_scratch_worktree(self, call: GitCall) -> bool:
        """Whether the command names a worktree that the agent added, or a scratch place where nobody has one."""
        name = call.arguments.operand(1)
        path = resolve(call.directory, name)
        if path in self.paths.added_worktrees:
            return True
        if path is None or UNKNOWN in name or not name.startswith("/"):  # git also takes the end of any worktree's path
            return False
        return path != self.paths.worktree and self.paths.may_write(path)

    def _is_own_ref(self, ref: str) -> bool:
        return ref == f"refs/heads/{self.scope.branch}" or ref in self.created_refs

    async def _is_shared_branch(self, name: str) -> bool:
        ref = f"refs/heads/{name}"
        if not name or UNKNOWN in name or self._is_own_ref(ref):
            return False
        return bool(await self._query("show-ref", "--verify", ref))

    async def _claim_ref(self, ref: str) -> bool:
        """Counts a ref that does not exist yet as the agent's. Returns whether it is the agent's."""
        if UNKNOWN not in ref and await self._query("for-each-ref", ref) == "":
            self.created_refs.add(ref)
        return self._is_own_ref(ref)

    # The stash

    async def _stash_rule(self, call: GitCall, command: Command) -> str | None:
        """Follows the stash through the script, and lets the agent take only entries that are surely its own."""
        action = call.action
        if call.arguments.separator == 0:  # `git stash -- PATH`
            action = "push"
        if action == "clear":
            return "shared-stash"
        if action == "create":
            return None
        if action not in ("pop", "drop", "apply", "branch"):
            if action == "store" or await self._saves_something(call):
                self.stash_changes += (StashChange(command),)
            self.worktree_may_be_clean = True
            return None

        return await self._stash_entry_rule(call, command)

    async def _stash_entry_rule(self, call: GitCall, command: Command) -> str | None:
        """Checks `git stash pop`, `drop`, `apply` and `branch`, which each act on one entry."""
        is_own = await self._stash_before(command)
        entry = call.arguments.operand(1)
        if call.action == "branch":
            entry = call.arguments.operand(2)
        number = STASH_INDEX.fullmatch(entry or "0")
        if number is None:  # such as a commit from `git stash create`
            if call.action == "apply" or all(is_own):
                return None
            return "shared-stash"

        index = int(number[1])
        candidates = is_own[index : index + 1]
        if self.worktree_may_be_clean:
            # An entry that the script may or may not have saved is not in the list, so the newer ones count too.
            candidates = is_own[: index + 1]
        if not all(candidates):
            return "shared-stash"
        if call.action != "apply":
            self.stash_changes += (StashChange(command, removed=index),)
        if call.action != "drop":
            self.worktree_may_be_clean = False
        return None

    async def _stash_before(self, command: Command) -> list[bool]:
        """Whether each entry is the agent's by the time that the command runs, the newest first."""
        stash = await self._stash_entries()
        for change in self.stash_changes:
            if change.command.excludes(command):
                continue
            if change.removed is None:
                stash.insert(0, True)
            elif stash[change.removed : change.removed + 1] == [True]:  # two branches may each remove the same entry
                del stash[change.removed]
        return stash

    async def _stash_entries(self) -> list[bool]:
        """Whether each entry is the agent's, going by the branch that it was made on."""
        subjects = await self._query("stash", "list", "--format=%gs", directory=self.paths.worktree)
        if subjects is None:
            return [False]  # the stash cannot be read, so assume an entry of the user's
        return [self._is_own_stash_entry(subject) for subject in subjects.splitlines()]

    def _is_own_stash_entry(self, subject: str) -> bool:
        found = STASH_SUBJECT.match(subject)
        return found is not None and self._is_own_ref(f"refs/heads/{found['branch']}")

    async def _saves_something(self, call: GitCall) -> bool:
        """Whether a `git stash push` is sure to make an entry."""
        if self.worktree_may_be_clean or call.directory is None or call.arguments.has("-p --patch"):
            return False
        paths = _stashed_paths(call)
        if any(UNKNOWN in path for path in paths):
            return False
        with_untracked = call.arguments.has("-u --include-untracked -a --all")
        if paths and not with_untracked:  # git saves nothing if one of the paths is untracked
            known = await self._query("ls-files", "--error-unmatch", "--", *paths, directory=call.directory)
            if known is None:
                return False
        if call.arguments.has("-S --staged"):
            query = ["diff", "--cached", "--name-only"]
        elif with_untracked:
            query = ["status", "--porcelain", "--ignore-submodules", "-unormal"]
        else:
            query = ["status", "--porcelain", "--ignore-submodules", "-uno"]
        return await self._query(*query, "--", *paths, directory=call.directory) != ""

    async def _query(self, *words: str, directory: Path | None = None) -> str | None:
        """Runs a git command that only reads, and returns its output, or None if it fails.

        With a sandbox nothing is run: git would obey config that the agent wrote, outside the sandbox.
        """
        if self.scope.sandboxed or any(UNKNOWN in word for word in words):
            return None
        place = directory or self.paths.worktree
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(place), *words]
        environment = Environment({"PATH": os.defpath, **self.variables})
        done = await runner.capture(command, Path("/"), environment)
        if done.returncode:
            return None
        return done.stdout.decode(errors="replace").strip()


def _stashed_paths(call: GitCall) -> list[str]:
    """The paths that a `git stash` is limited to, if any."""
    if call.arguments.separator == 0:
        return call.arguments.operands
    if call.action == "push":
        return call.arguments.operands[1:]
    return []


def _pushes(call: GitCall) -> bool:
    if call.subcommand == "submodule" and call.action == "foreach":
        return bool(re.search(r"\bgit push\b", " ".join(call.words)))
    if call.subcommand in ("lfs", "subtree"):
        return call.action == "push"
    return call.subcommand in ("push", "send-pack")


def _config_file(call: GitCall, variables: Mapping[str, str]) -> str | None:
    """The file that the command writes settings to, if that is not the repository's own config."""
    arguments = call.arguments
    installs_lfs = call.subcommand == "lfs" and call.action in ("install", "uninstall")
    if call.subcommand != "config" and not installs_lfs:
        return None
    if arguments.has("--system"):
        return variables.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig")
    if arguments.has("--global") or (installs_lfs and not arguments.has("--local --worktree")):
        return variables.get("GIT_CONFIG_GLOBAL") or f"{variables.get('HOME', '')}/.gitconfig"
    return next(iter(arguments.values("-f --file")), None)


def _changes_config(call: GitCall) -> bool:
    """Whether a command that does not only read changes the config of the clone."""
    match call.subcommand:
        case "config" | "sparse-checkout":
            return True
        case "remote":
            return call.action != "update"
        case "branch":
            return call.arguments.has(BRANCH_SETTINGS)
        case "submodule":
            return call.action in ("deinit", "set-url", "sync")
        case "lfs":
            return call.action in ("install", "uninstall")
        case "maintenance":
            return call.action != "run"
    return False


def _local_destination(refspec: str) -> str | None:
    """The full name of the ref that a fetch writes, unless that is none or a remote-tracking one."""
    name = refspec.partition(":")[2]
    if not name or name.startswith(("refs/remotes/", "remotes/")):
        return None
    if name.startswith(("refs/", "heads/", "tags/")):
        return f"refs/{name.removeprefix('refs/')}"
    return f"refs/heads/{name}"


def _new_repository(call: GitCall) -> str:
    """The directory that `init` or `clone` makes."""
    if call.subcommand == "init":
        return call.action or "."
    return call.arguments.operand(1) or Path(call.action).name.removesuffix(".git")


def _local_path(directory: Path | None, url: str) -> Path | None:
    """The path that a remote's URL names, or None if it is on another machine or cannot be known."""
    name = url.removeprefix("file://")
    if ":" in name:
        return None
    return resolve(directory, name)


def _linked_git_dir(root: Path) -> Path | None:
    """Where the `.git` of a worktree or submodule leads. None if it is not such a file."""
    with suppress(OSError, ValueError):
        if (root / ".git").is_file():
            with (root / ".git").open() as file:
                return resolve(root, file.readline(4096).removeprefix("gitdir:").strip())
    return None
