"""Finds the commands that wrappers such as `env`, `timeout`, `xargs` and `find` run.

It also knows the few other effects that following a script depends on: which file names a program prints into a pipe,
and which directories it makes.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from sequantd.agents.guard.shell.arguments import Arguments, parse_arguments

UNKNOWN = "\0"  # stands for what only running the script would tell
UV_OPTIONS = (
    "--from --with -w --with-requirements --with-editable --extra --group --only-group --no-group --package"
    " -p --python --project --directory --env-file --index"
)
# Programs that run their operands, each with its options that take a value.
WRAPPERS = {
    **dict.fromkeys(("builtin", "command", "nohup", "setsid", "chronic", "pnpx", "corepack"), ""),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "bundle exec", "yarn exec", "mise exec"), ""),
    **dict.fromkeys(("npx", "bunx", "yarn dlx", "pnpm dlx"), "-p --package"),
    **dict.fromkeys(("npm exec", "pnpm exec"), "--package -w --workspace --filter"),
    **dict.fromkeys(("uvx", "uv run"), UV_OPTIONS),
    **dict.fromkeys(("python -m", "python3 -m"), ""),
    "env": "-u --unset -C --chdir",
    "exec": "-a",
    "ionice": "-c -n",
    "nice": "-n --adjustment",
    "stdbuf": "-i -o -e",
    "time": "-f --format -o --output",
    "timeout": "-s --signal -k --kill-after",
    "watch": "-n --interval",
    "xargs": "-I -n -P -d -L -a -s -E --max-args --max-procs --delimiter --arg-file",
}
ATTACHED_VALUE_OPTIONS = {"xargs": "-i -l"}
# The options of grep and rg that take a value.
SEARCH_OPTIONS = (
    "-e --regexp -f --file -A -B -C -m -d -g -t --glob --iglob --type --type-not --context --after-context"
    " --before-context --max-count --max-depth --exclude --exclude-dir --include"
)
FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
ASSIGNMENT = re.compile(r"\w+=")


@dataclass(frozen=True)
class WrappedCommand:
    """A command that another one runs."""

    words: Sequence[str]
    directory: str = "."
    variables: dict[str, str] = field(default_factory=dict)


def wrapped_commands(program: str, words: Sequence[str], piped: Sequence[str]) -> Iterator[WrappedCommand]:
    """The commands that a program runs. `piped` holds the file names on its input, as far as they are known."""
    if program == "find":
        yield from _commands_of_find(words)
        return
    if words and f"{program} {words[0]}" in WRAPPERS:
        program = f"{program} {words[0]}"
        words = words[1:]
    if program not in WRAPPERS:
        return
    attached = ATTACHED_VALUE_OPTIONS.get(program, "")
    arguments = parse_arguments(words, WRAPPERS[program], with_attached_value=attached, stop_at_operand=True)
    if program == "command" and arguments.has("-v -V"):  # these only look the program up
        return

    operands = arguments.operands
    if program == "timeout":
        operands = operands[1:]  # the first is the duration
    elif program == "mise exec" and "--" in operands:
        operands = operands[operands.index("--") + 1 :]
    assignments = list(takewhile(ASSIGNMENT.match, operands))
    operands = operands[len(assignments) :]
    if not operands:
        return
    if program == "xargs":
        operands = _with_input(operands, arguments, piped or [f"./{UNKNOWN}"])
    directories = arguments.values("-C --chdir --directory") or ["."]
    variables = dict(assignment.split("=", 1) for assignment in assignments)
    yield WrappedCommand(operands, directories[-1], variables)


def names_printed_by(program: str, words: Sequence[str]) -> list[str]:
    """Stand-ins for the file names that a program prints, or none if it is not known to print any."""
    if program == "find":
        return [f"{start}/{UNKNOWN}" for start in find_start_points(words)]
    if program in ("grep", "rg"):
        arguments = parse_arguments(words, SEARCH_OPTIONS)
        if arguments.has("-l --files-with-matches --files"):
            starts = arguments.operands
            if not arguments.has("-e --regexp -f --file --files"):
                starts = starts[1:]  # the first is the pattern
            return [f"{start}/{UNKNOWN}" for start in starts]
    if program == "echo":
        return parse_arguments(words).operands
    if program == "ls":  # which prints the names in a directory without the directory
        return [name for name in parse_arguments(words).operands if "*" in name]
    return []


def directories_made_by(program: str, words: Sequence[str]) -> list[str]:
    """The directories that a command can be trusted to make. A clone over the network is not one, as it often fails."""
    operands = parse_arguments(words, "-m --mode -b -B --branch --depth").operands
    match [program, *operands]:
        case ["mkdir", *names]:
            return names
        case ["cp" | "rsync" | "mv", _, *_, name] | ["git", "init", name] | ["git", "worktree", "add", name, *_]:
            return [name]
        case ["git", "clone", source, name] if ":" not in source:
            return [name]
    return []


def find_start_points(words: Sequence[str]) -> list[str]:
    """The directories that `find` searches."""
    words = [word for word in words if word not in ("-H", "-L", "-P")]
    return list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words)) or ["."]


def _commands_of_find(words: Sequence[str]) -> Iterator[WrappedCommand]:
    """The command of each `-exec` or the like, once for each directory that is searched."""
    for at, action in enumerate(words):
        if action not in FIND_ACTIONS:
            continue
        template = list(takewhile(lambda word: word not in (";", "+"), words[at + 1 :]))
        if not template:
            continue
        for start in find_start_points(words):
            if action.endswith("dir"):
                yield WrappedCommand([word.replace("{}", f"./{UNKNOWN}") for word in template], start)
            else:
                yield WrappedCommand([word.replace("{}", f"{start}/{UNKNOWN}") for word in template])


def _with_input(template: list[str], xargs: Arguments, names: Sequence[str]) -> list[str]:
    """The command that xargs builds from its template and the names on its input."""
    if not xargs.has("-I -i --replace"):
        return [*template, *names]
    placeholders = xargs.values("-I -i --replace") or ["{}"]
    return [word.replace(placeholders[0], names[0]) for word in template]
