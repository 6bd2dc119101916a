"""Which files a common shell command prints, writes or removes."""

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
ATTACHED_VALUE_OPTIONS = {"sed": "-i", "perl": "-i -M -m -F"}
# Programs whose first operand is a pattern or a script, unless one of these options gives that.
SCRIPT_OPTIONS = {
    **dict.fromkeys(GREP_PROGRAMS, "-e --regexp -f --file --files"),
    **dict.fromkeys(("awk", "gawk"), "-f --file"),
    "jq": "-f --from-file",
    "perl": "-e -E",
    "sed": "-e --expression -f --file",
}
FILE_READERS = {
    "cat",
    "less",
    "more",
    "head",
    "tail",
    "bat",
    "base64",
    "xxd",
    "od",
    "strings",
    "cut",
    "sort",
    "nl",
    "tac",
}
FILE_READERS |= {"diff", "scp", "tar", "zip", "sed", "awk", "gawk", "jq", *GREP_PROGRAMS}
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
READ_ONLY_SUBCOMMANDS = {"ls", "list", "why", "view", "info", "show", "tree", "outdated", "metadata", "help"}


@dataclass
class FileAccess:
    """File names as a command gives them."""

    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)  # made into links, so where they lead now does not matter
    removed: list[str] = field(default_factory=list)  # with all below them; a link itself, and not what it leads to


def file_access(command: Command) -> FileAccess:
    program = command.program
    if program == "<":
        return FileAccess(read=list(command.arguments))
    if program == ">":
        return FileAccess(written=list(command.arguments))
    if program == "find":
        starts = find_start_points(command.arguments) if "-delete" in command.arguments else []
        return FileAccess(removed=starts)

    arguments = parse_arguments(
        _words(command), VALUE_OPTIONS.get(program, ""), with_attached_value=ATTACHED_VALUE_OPTIONS.get(program, "")
    )
    names = arguments.operands
    if program in SCRIPT_OPTIONS and not arguments.has(SCRIPT_OPTIONS[program]):
        names = names[1:]
    if program in ("cp", "mv", "ln", "install", "rsync"):
        return _copied(program, arguments)
    if program in ("rm", "rmdir", "unlink", "shred"):
        # A name that is not known, as in `rm $(git ls-files)`, is most likely one in this directory.
        return FileAccess(removed=[f"./{name}" if name == UNKNOWN else name for name in names])
    return FileAccess(read=_read(program, arguments, names), written=_written(command, arguments, names))


def removal_depends_on_unset_variable(command: Command) -> bool:
    """Whether a variable that is set nowhere would turn a removal on other files than were meant."""
    for name in file_access(command).removed:
        if UNSET_MARK in command.directories[0] and not name.startswith("/"):
            return True
        if UNSET_MARK not in name:
            continue
        rest = name.replace(UNSET, "")
        if not rest and command.program != "find":  # `rm ""` removes nothing, but `find` then searches `.`
            continue
        paths = real_paths([rest], command.directory, follow_links=False)
        if WHOLE_DIRECTORY.fullmatch(rest) or any(map(os.path.lexists, paths)):
            return True
    return False


def changed_by_tool(command: Command) -> list[str]:
    """Where a package manager, a build tool or a formatter would change files."""
    if command.program in FORMATTERS:
        arguments = parse_arguments(command.arguments, "--config -c --ignore-path --stdin-filename")
        writes = command.program in ("black", "isort", "rustfmt") or arguments.operand(0) == "format"
        if arguments.has("--check --diff --version --help") or not (writes or arguments.has("--fix --write -w")):
            return []
        return [name for name in arguments.operands if name not in ("check", "format", "lint")] or ["."]
    if command.program not in PROJECT_TOOLS:
        return []
    arguments = parse_arguments(command.arguments, PROJECT_TOOLS[command.program], clusters=False)
    if arguments.has("--version -v --help -h -n --dry-run") or READ_ONLY_SUBCOMMANDS.intersection(
        arguments.operands[:2]
    ):
        return []
    return arguments.values(PROJECT_TOOLS[command.program]) or ["."]


def real_paths(names: list[str], directory: Path | None, *, follow_links: bool = True) -> Iterator[Path]:
    """The paths that the names and globs stand for, without those that cannot be known."""
    for pattern in names:
        if not pattern or resolve(directory, pattern) is None:
            continue
        matches = glob.iglob(pattern.replace(UNKNOWN, "_"), root_dir=directory)  # noqa: PTH207
        for name in list(islice(matches, MAX_MATCHES)) or [pattern.replace(UNKNOWN, "_")]:
            parent, last = os.path.split(name)
            if follow_links or last in ("", ".", ".."):
                parent, last = name, ""
            if path := resolve(directory, parent):
                yield path / last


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
    sources = arguments.operands
    if program == "install" and arguments.has("-d --directory"):
        return FileAccess(written=sources)
    targets = [] if program == "rsync" else arguments.values("-t --target-directory")
    if not targets and len(sources) > 1:
        targets = sources[-1:]
        sources = sources[:-1]
    if program == "ln":
        return FileAccess(linked=targets or ["."])
    if program == "mv" or arguments.has("--remove-source-files"):
        return FileAccess(written=targets, removed=sources)
    return FileAccess(read=sources if program == "cp" else [], written=targets)


def _read(program: str, arguments: Arguments, names: list[str]) -> list[str]:
    if program == "curl":
        sent = arguments.values("-d --data --data-binary -F --form")
        return arguments.values("-T --upload-file") + [each.rpartition("@")[2] for each in sent if "@" in each]
    if program == "sed" and arguments.has("-i --in-place"):  # which prints nothing
        return []
    return names if program in FILE_READERS else []


def _written(command: Command, arguments: Arguments, names: list[str]) -> list[str]:
    match command.program:
        case "tee" | "touch" | "truncate":
            return names
        case "mkdir":  # `mkdir -p` changes nothing where the directory exists
            return [name for name in names if not any(map(os.path.isdir, real_paths([name], command.directory)))]
        case "chmod" | "chown" | "chgrp":
            return names if arguments.has("--reference") else names[1:]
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
            return arguments.values("-o --output") or arguments.values("-d --directory") or names[:1] or ["."]
    return [name for name in arguments.values(OUTPUT_OPTIONS.get(command.program, "")) if name != "-"]
