"""Parses a git command line: its subcommand, the repository that it acts on, and whether it only reads."""

from dataclasses import dataclass
from pathlib import Path

from sequantd.agents.guard.shell.arguments import Arguments, parse_arguments
from sequantd.agents.guard.shell.commands import UNSET_MARK, Command, directory_after_cd, resolve

GLOBAL_OPTIONS = "-C -c --git-dir --work-tree --namespace --config-env"  # those that take a value
LIST_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
MERGE_OPTIONS = "-s --strategy -X --strategy-option"
FETCH_OPTIONS = "--depth --deepen --shallow-since --shallow-exclude -j --jobs --filter --upload-pack"
# Each subcommand's options that take a value.
VALUE_OPTIONS = {
    "archive": "-o --output --format --prefix",
    "branch": "-u --set-upstream-to --sort --format",
    "checkout": "-b -B --orphan --pathspec-from-file",
    "clean": "-e --exclude",
    "clone": f"{FETCH_OPTIONS} -b --branch -o --origin -c --config --reference --template --separate-git-dir",
    "commit": "-m --message -F --file -C -c -t --author --date --fixup --squash --trailer --cleanup",
    "config": "-f --file --blob -t --type --default --comment --value",
    "fetch": FETCH_OPTIONS,
    "format-patch": "-o --output-directory",
    "init": "-b --initial-branch --template --separate-git-dir --object-format --ref-format",
    "merge": f"{MERGE_OPTIONS} -m -F",
    "notes": "--ref",
    "pull": f"{FETCH_OPTIONS} {MERGE_OPTIONS}",
    "push": "-o --push-option --repo",
    "rebase": f"{MERGE_OPTIONS} --onto -x --exec",
    "remote": "-t -m",
    "stash": "-m --message",
    "switch": "-c --create -C --force-create --orphan",
    "symbolic-ref": "-m",
    "tag": "-m --message -F --file -u --sort --format",
    "update-ref": "-m",
    "worktree": "-b -B --reason",
}
ATTACHED_VALUE_OPTIONS = {"commit": "-u -S"}
# Subcommands that never change a repository's refs, index, config or tracked files.
READ_ONLY_SUBCOMMANDS = {
    "annotate",
    "archive",
    "blame",
    "bundle",
    "cat-file",
    "check-attr",
    "check-ignore",
    "check-mailmap",
    "check-ref-format",
    "cherry",
    "count-objects",
    "describe",
    "diff",
    "diff-files",
    "diff-index",
    "diff-tree",
    "fast-export",
    "for-each-ref",
    "format-patch",
    "fsck",
    "grep",
    "hash-object",
    "help",
    "log",
    "ls-files",
    "ls-remote",
    "ls-tree",
    "merge-base",
    "merge-tree",
    "name-rev",
    "patch-id",
    "range-diff",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "show-branch",
    "show-ref",
    "status",
    "var",
    "verify-commit",
    "verify-pack",
    "verify-tag",
    "version",
    "whatchanged",
}
# Subcommands that only read when their first operand is one of these. An empty one means that there is none.
READ_ONLY_ACTIONS = {
    "bisect": ("log", "visualize", "view"),
    "lfs": ("", "ls-files", "status", "env", "version"),
    "notes": ("", "list", "show"),
    "remote": ("", "show", "get-url"),
    "sparse-checkout": ("list",),
    "stash": ("list", "show"),
    "submodule": ("", "status", "summary"),
    "worktree": ("list",),
}
BRANCH_CHANGES = "-d -D --delete -m -M --move -c -C --copy -f --force"
BRANCH_SETTINGS = "-u --set-upstream-to --unset-upstream --edit-description"
CONFIG_CHANGES = "--add --unset --unset-all --replace-all --rename-section --remove-section -e --edit"
CONFIG_QUERIES = "--get --get-all --get-regexp --get-urlmatch --get-color --get-colorbool -l --list"


@dataclass(frozen=True)
class GitCall:
    """A parsed git command line."""

    subcommand: str
    words: tuple[str, ...]  # those after the subcommand
    arguments: Arguments  # the same, parsed
    settings: dict[str, str]  # from `-c`, by name in lower case
    directory: Path | None  # after each `-C`
    depends_on_unset_variable: bool  # whether that directory does
    git_dir: str | None
    other_targets: list[str]  # a work tree, an index or a common directory that is named apart from the repository

    @property
    def action(self) -> str:
        """The first operand, such as `pop` in `git stash pop`."""
        return self.arguments.operand(0)

    @property
    def only_reads(self) -> bool:
        """Whether the command is known to leave the repository as it is."""
        arguments = self.arguments
        if not self.subcommand or self.subcommand in READ_ONLY_SUBCOMMANDS or arguments.has("-h --help"):
            return True
        if self.subcommand in READ_ONLY_ACTIONS:
            return self.action in READ_ONLY_ACTIONS[self.subcommand]
        match self.subcommand:
            case "branch":
                lists = not arguments.operands or arguments.has(f"-l --list -a --all -r --remotes {LIST_FILTERS}")
                return lists and not arguments.has(f"{BRANCH_CHANGES} {BRANCH_SETTINGS}")
            case "tag":
                lists = not arguments.operands or arguments.has(f"-l --list -n -v --verify {LIST_FILTERS}")
                return lists and not arguments.has("-d --delete")
            case "config":
                if arguments.has(CONFIG_QUERIES) or self.action in ("get", "list"):
                    return True
                return len(arguments.operands) < 2 and not arguments.has(CONFIG_CHANGES) and self.action != "edit"
            case "reflog":
                return self.action not in ("expire", "delete", "drop") or arguments.has("-n --dry-run")
            case "symbolic-ref":
                return len(arguments.operands) < 2 and not arguments.has("-d --delete")
            case "replace":
                return not arguments.operands or arguments.has("-l --list")
            case "apply":
                return arguments.has("--check --stat --numstat --summary") and not arguments.has("--apply")
            case "add" | "clean" | "mv" | "prune" | "rm":
                return arguments.has("-n --dry-run")
            case "commit" | "fetch":
                return arguments.has("--dry-run")
        return False


def parse_git_call(command: Command) -> GitCall:
    """Parses a command whose program is git."""
    options = parse_arguments(command.arguments, GLOBAL_OPTIONS, stop_at_operand=True)
    subcommand = options.operand(0)
    words = tuple(options.operands[1:])

    directory = command.directories[0]
    for name in options.values("-C"):
        directory = directory_after_cd(directory, name)
    settings = {}
    for setting in options.values("-c"):
        name, _, value = setting.partition("=")
        settings[name.lower()] = value

    git_dir = _option_or_variable(options, "--git-dir", command.variables.get("GIT_DIR"))
    other_targets = [
        _option_or_variable(options, "--work-tree", command.variables.get("GIT_WORK_TREE")),
        command.variables.get("GIT_INDEX_FILE"),
        command.variables.get("GIT_COMMON_DIR"),
    ]
    arguments = parse_arguments(
        words, VALUE_OPTIONS.get(subcommand, ""), with_attached_value=ATTACHED_VALUE_OPTIONS.get(subcommand, "")
    )
    return GitCall(
        subcommand=subcommand,
        words=words,
        arguments=arguments,
        settings=settings,
        directory=resolve(None, directory),
        depends_on_unset_variable=UNSET_MARK in directory,
        git_dir=git_dir or None,
        other_targets=[target for target in other_targets if target],
    )


def _option_or_variable(options: Arguments, option: str, variable_value: str | None) -> str | None:
    """The option's last value, which overrides the environment variable's."""
    values = options.values(option)
    if values:
        return values[-1]
    return variable_value
