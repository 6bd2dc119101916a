"""Works out which files a common shell command reads, writes or removes."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from sequantd.agents.guard.shell.arguments import Arguments, parse_arguments
from sequantd.agents.guard.shell.commands import UNKNOWN, UNSET, UNSET_MARK, Command, resolve
from sequantd.agents.guard.shell.wrappers import SEARCH_OPTIONS, find_start_points

MAX_MATCHES = 200  # of one glob
# A name that stands for a directory or all that is in it, such as `/`, `.` or `build/*`.
WHOLE_DIRECTORY = re.compile(rf"(.*/)?[.*{UNKNOWN}]*")
GREP_PROGRAMS = ("grep", "egrep", "fgrep", "rg")
COPY_OPTIONS = "-t --target-directory -S --suffix"
# Each program's options that take a value, so that no value is taken for a file.
VALUE_OPTIONS = {
    **dict.fromkeys(GREP_PROGRAMS, SEARCH_OPTIONS),
    **dict.fromkeys(("cp", "mv", "ln"), COPY_OPTIONS),
    **dict.fromkeys(("head", "tail"), "-n --lines -c --bytes"),
    **dict.fromkeys(("awk", "gawk"), "-F -v -f --file -i --include"),
    "curl": "-o --output -T --upload-file -d --data --data-binary -F --form -H --header -X -w -u -A -b -c -e -m",
    "cut": "-d -f -c -b",
    "diff": "-x --exclude -I -U -L --label",
    "install": f"{COPY_OPTIONS} -m --mode -o --owner -g --group",
    "jq": "-f --from-file --indent",
    "mkdir": "-m --mode",
    "patch": "-d --directory -i --input -o --output -p",
    "perl": "-e -E -I",
    "rsync": "-e --rsh -f --filter --exclude --include --exclude-from --include-from --files-from --link-dest",
    "sed": "-e --expression -f --file -l",
    "shred": "-n -s",
    "sort": "-o --output -k -t -T -S",
    "tar": "-f --file -C --directory --exclude -X -T",
    "touch": "-r --reference -d --date -t",
    "truncate": "-s --size -r --reference",
    "unzip": "-d -x -P",
    "wget": "-O --output-document -P --directory-prefix",
    "zip": "-x",
}
# Options that have a value only if it is attached, as in `sed -i.bak`.
ATTACHED_VALUE_OPTIONS = {"sed": "-i", "perl": "-i -M -m -F"}
# Programs whose first operand is a pattern or a script, unless one of these options gives that.
SCRIPT_OPTIONS = {
    **dict.fromkeys(GREP_PROGRAMS, "-e --regexp -f --file --files"),
    **dict.fromkeys(("awk", "gawk"), "-f --file"),
    "jq": "-f --from-file",
    "perl": "-e -E",
    "sed": "-e --expression -f --file",
}
# Programs that print, pack or send the content of their operands.
FILE_READERS = {
    "awk",
    "base64",
    "bat",
    "cat",
    "cut",
    "diff",
    "gawk",
    "head",
    "jq",
    "less",
    "more",
    "nl",
    "od",
    "scp",
    "sed",
    "sort",
    "strings",
    "tac",
    "tail",
    "tar",
    "xxd",
    "zip",
    *GREP_PROGRAMS,
}
# Options whose value is a file or directory that is written.
OUTPUT_OPTIONS = {
    "curl": "-o --output",
    "sort": "-o --output",
    "wget": "-O --output-document -P --directory-prefix",
}
# These install, build or format in the project that they are run in, each with its options that name another.
PROJECT_TOOLS = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "--prefix -C --dir --cwd"),
    **dict.fromkeys(("uv", "poetry", "make"), "-C --directory"),
    **dict.fromkeys(("cargo", "mvn", "mvnw", "gradle", "gradlew", "pre-commit"), ""),
}
FORMATTERS = {"ruff", "black", "isort", "prettier", "eslint", "stylelint", "biome", "gofmt", "rustfmt"}
# With these subcommands, one of the `PROJECT_TOOLS` changes nothing.
READ_ONLY_SUBCOMMANDS = {"ls", "list", "why", "view", "info", "show", "tree", "outdated", "metadata", "help"}


@dataclass
class FileAccess:
    """The files that a command touches, by the names and globs on its command line."""

    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)  # made into links, so where they lead now does not matter
    removed: list[str] = field(default_factory=list)  # with all below them; a link itself, and not what it leads to


def file_access(command: Command) -> FileAccess:
    """Returns the files that a command touches. For a program that is not known here, there are none."""
    program = command.program
    if program == "<":
        return FileAccess(read=list(command.arguments))
    if program == ">":
        return FileAccess(written=list(command.arguments))
    if program == "find":
        if "-delete" in command.arguments:
            return FileAccess(removed=find_start_points(command.arguments))
        return FileAccess()

    arguments = parse_arguments(
        _words(command), VALUE_OPTIONS.get(program, ""), with_attached_value=ATTACHED_VALUE_OPTIONS.get(program, "")
    )
    names = arguments.operands
    if program in SCRIPT_OPTIONS and not arguments.has(SCRIPT_OPTIONS[program]):
        names = names[1:]
    if program in ("cp", "mv", "ln", "install", "rsync"):
        return _copied(program, arguments)
    if program in ("rm", "rmdir", "unlink", "shred"):
        return FileAccess(removed=[_relative_if_unknown(name) for name in names])
    return FileAccess(read=_read(program, arguments, names), written=_written(command, arguments, names))


def removal_depends_on_unset_variable(command: Command) -> bool:
    """Whether a variable that is set nowhere would make the command remove other files than were meant."""
    for name in file_access(command).removed:
        if UNSET_MARK in command.directories[0] and not name.startswith("/"):
            return True
        if UNSET_MARK not in name:
            continue
        rest = name.replace(UNSET, "")
        if not rest and command.program != "find":  # `rm ""` removes nothing, but `find` then searches `.`
            continue
        paths = real_paths([rest], command.directory, follow_links=False)
        if WHOLE_DIRECTORY.fullmatch(rest) or any(os.path.lexists(path) for path in paths):
            return True
    return False


def changed_by_tool(command: Command) -> list[str]:
    """Returns the places where a package manager, a build tool or a formatter would change files."""
    if command.program in FORMATTERS:
        return _changed_by_formatter(command)
    if command.program not in PROJECT_TOOLS:
        return []
    directory_options = PROJECT_TOOLS[command.program]
    arguments = parse_arguments(command.arguments, directory_options, clusters=False)
    if arguments.has("--version -v --help -h -n --dry-run"):
        return []
    if READ_ONLY_SUBCOMMANDS.intersection(arguments.operands[:2]):
        return []
    return arguments.values(directory_options) or ["."]


def real_paths(names: list[str], directory: Path | None, *, follow_links: bool = True) -> Iterator[Path]:
    """Yields the paths that the names and globs stand for, without those that cannot be known.

    Without `follow_links`, a name that is itself a symbolic link gives the link. Links above it are still followed.
    """
    for name in names:
        if not name or resolve(directory, name) is None:
            continue
        for match in _expand_glob(name.replace(UNKNOWN, "_"), directory):
            parent, last = os.path.split(match)
            if follow_links or last in ("", ".", ".."):
                parent = match
                last = ""
            path = resolve(directory, parent)
            if path is not None:
                yield path / last


def _expand_glob(pattern: str, directory: Path | None) -> list[str]:
    """The names that match, or as in bash the pattern itself if none does."""
    matches = glob.iglob(pattern, root_dir=directory)  # noqa: PTH207
    return list(islice(matches, MAX_MATCHES)) or [pattern]


def _is_directory(name: str, directory: Path | None) -> bool:
    return any(os.path.isdir(path) for path in real_paths([name], directory))  # noqa: PTH112


def _changed_by_formatter(command: Command) -> list[str]:
    arguments = parse_arguments(command.arguments, "--config -c --ignore-path --stdin-filename")
    if arguments.has("--check --diff --version --help"):
        return []
    writes_by_default = command.program in ("black", "isort", "rustfmt") or arguments.operand(0) == "format"
    if not writes_by_default and not arguments.has("--fix --write -w"):
        return []
    names = [name for name in arguments.operands if name not in ("check", "format", "lint")]
    return names or ["."]


def _relative_if_unknown(name: str) -> str:
    """Takes an unknown name, as in `rm $(git ls-files)`, for one in the current directory, as it most likely is."""
    if name == UNKNOWN:
        return f"./{name}"
    return name


def _words(command: Command) -> list[str]:
    """The command's arguments, with the forms that getopt does not know made ordinary."""
    words = list(command.arguments)
    if command.program == "tar" and words and not words[0].startswith("-"):
        words[0] = f"-{words[0]}"
    if command.program == "chmod":  # `-x` is a mode
        words = [re.sub(r"^-(?=[rwxXst]+$)", "a-", word) for word in words]
    if command.program == "jq":
        for option in ("--arg", "--argjson"):
            while option in words:
                at = words.index(option)
                del words[at : at + 3]
    return words


def _copied(program: str, arguments: Arguments) -> FileAccess:
    """The files of a program that takes sources and a target, as `cp` does."""
    sources = arguments.operands
    if program == "install" and arguments.has("-d --directory"):
        return FileAccess(written=sources)
    targets = []
    if program != "rsync":  # whose `-t` keeps times
        targets = arguments.values("-t --target-directory")
    if not targets and len(sources) > 1:
        targets = sources[-1:]
        sources = sources[:-1]
    if program == "ln":
        return FileAccess(linked=targets or ["."])
    if program == "mv" or arguments.has("--remove-source-files"):
        return FileAccess(written=targets, removed=sources)
    if program == "cp":
        return FileAccess(read=sources, written=targets)
    return FileAccess(written=targets)


def _read(program: str, arguments: Arguments, names: list[str]) -> list[str]:
    """The files whose content the command prints, packs or sends."""
    if program == "curl":
        sent = arguments.values("-d --data --data-binary -F --form")
        return arguments.values("-T --upload-file") + [each.rpartition("@")[2] for each in sent if "@" in each]
    if program == "sed" and arguments.has("-i --in-place"):  # which prints nothing
        return []
    if program in FILE_READERS:
        return names
    return []


def _written(command: Command, arguments: Arguments, names: list[str]) -> list[str]:
    """The files that the command changes, and the directories that it writes into."""
    match command.program:
        case "tee" | "touch" | "truncate":
            return names
        case "mkdir":  # `mkdir -p` changes nothing where the directory exists
            return [name for name in names if not _is_directory(name, command.directory)]
        case "chmod" | "chown" | "chgrp":
            if arguments.has("--reference"):
                return names
            return names[1:]  # the first is the mode or the owner
        case "sed" | "perl" if arguments.has("-i --in-place"):
            return names
        case "dd":
            return [name.removeprefix("of=") for name in names if name.startswith("of=")]
        case "tar" if arguments.has("-x --extract") and not arguments.has("-O --to-stdout"):
            return arguments.values("-C --directory") or ["."]
        case "tar" if arguments.has("-c --create -r --append"):
            return [name for name in arguments.values("-f --file") if name != "-"]
        case "unzip" if not arguments.has("-l -p -t -v -Z -c"):
            return arguments.values("-d") or ["."]
        case "patch" if not arguments.has("--dry-run"):
            return _patched(arguments, names)
    return [name for name in arguments.values(OUTPUT_OPTIONS.get(command.program, "")) if name != "-"]


def _patched(arguments: Arguments, names: list[str]) -> list[str]:
    """Where `patch` writes. If nothing says, the names in the patch are relative to the current directory."""
    if arguments.values("-o --output"):
        return arguments.values("-o --output")
    if arguments.values("-d --directory"):
        return arguments.values("-d --directory")
    return names[:1] or ["."]
