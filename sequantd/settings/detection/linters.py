"""Finds the form of a project's linter that only checks, since a check that changes tracked files has not passed.

Here a command *fixes* if it rewrites files, as `eslint --fix` does. Its *checking* form reports the same problems and
fails instead.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import PurePosixPath

from sequantd.settings.lockfiles import PACKAGE_MANAGERS

FIXING_CHECK = "`{}` may fix files, and a check that changes files has not passed. Use a form of it that only checks."
# `fix-only` in ruff's configuration turns fixing on by itself, so `--no-fix` is not enough.
RUFF_ONLY_CHECKS = "--no-fix --no-fix-only"
# A script that watches or is interactive, or the placeholder that `npm init` writes.
NEVER_ENDS_OR_NEVER_PASSES = re.compile(r"no test specified|--watch(All)?(\s|$)|\bcypress open\b")
# Just enough shell syntax to find the words of each command, and to put a changed command back in its place.
QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
WORD = re.compile(rf"(?:{QUOTED}|\S)+")
COMMAND_PIECE = rf"(?:{QUOTED}|[<>]&|[^\s;&|()])"  # anything but a space or an operator between commands
SIMPLE_COMMAND = re.compile(rf"{COMMAND_PIECE}(?:[ \t]*{COMMAND_PIECE})*")
# Programs that run several of a package's scripts.
SCRIPT_RUNNERS = ("npm-run-all", "npm-run-all2", "run-s", "run-p")
# What goes before a line of shell, so that it finds the project's programs as one of its scripts would.
SHELL_PREFIXES = {"npm": "npm exec -c", "pnpm": "pnpm exec sh -c", "yarn": "yarn exec -- sh -c", "bun": "bun run sh -c"}
# What is added to a script's name for its checking variant, as in `lint:check`.
CHECKING_WORDS = ("check", "ci", "nofix", "no-fix", "verify", "only")


@dataclass(frozen=True)
class Fixer:
    """How to keep a program from changing files, where dropping `--fix` is not enough."""

    fixing: str = ""  # the options that make it write. Without any, it writes unless it is told not to
    checking: str = ""  # the options that make it fail instead, of which the first is added if none is there


FIXERS = {
    **dict.fromkeys(("biome", "rome"), Fixer("--write --apply --apply-unsafe --unsafe")),
    **dict.fromkeys(("black", "ruff format", "cargo fmt", "deno fmt", "oxfmt"), Fixer(checking="--check --diff")),
    "isort": Fixer(checking="--check --check-only -c --diff"),
    "markdownlint": Fixer("-f"),
    "oxlint": Fixer("--fix-suggestions --fix-dangerously"),
    "prettier": Fixer("--write -w", "--check -c --list-different -l"),
    "rubocop": Fixer("-a -A --autocorrect --autocorrect-all --auto-correct"),
    "ruff": Fixer("--fix-only"),
    "shfmt": Fixer("-w", "-d"),
    "sort-package-json": Fixer(checking="--check -c"),
    "terraform fmt": Fixer(checking="-check"),
    "vue-cli-service lint": Fixer(checking="--no-fix"),
}
# They pass whatever they find, so their checking form looks at what they print.
GO_FORMATTERS = ("gofmt", "gofumpt", "goimports")
# Subcommands that fix, each with the one that checks.
CHECKING_SUBCOMMANDS = {"dprint fmt": "check", "gts fix": "lint", "ultracite fix": "check"}
# Words that can stand before the program that a command runs.
LAUNCHER = re.compile(
    r"(cross-)?env|npx|bunx|pnpx|uvx|npm|pnpm|yarn|bun|uv|poetry|pipenv|pipx|pdm|hatch|rye|bundle|go|node|python[\d.]*"
    r"|run|exec|dlx|tool|xargs|time|nice|if|then|else|do|[!{]"
)
# Their options that take a value, which is not the program.
LAUNCHER_OPTIONS = ("--with", "--from", "--group", "--extra", "--python", "--package", "--filter", "-p", "-n", "-P")
CONTAINER_TOOLS = ("docker", "docker-compose", "podman")


def without_fixing(words: list[str]) -> list[str]:
    """Returns the words of one simple command, changed so that it reports what it would have fixed."""
    if words[:1] in (["echo"], ["printf"]) or {"--version", "--help"}.intersection(words):
        return words
    words = _without_fix_options(words)
    for index, program in _programs(words):
        after_program = index + 1
        after_subcommand = index + 2
        with_subcommand = " ".join([program, *words[after_program:after_subcommand]])
        if with_subcommand == "go fmt":
            paths = [word.removesuffix("/...") for word in words[after_subcommand:] if not word.startswith("-")]
            return _failing_on_output([*words[:index], "gofmt", "-l", *(paths or ["."])])
        if program in GO_FORMATTERS and "-w" in words[after_program:]:
            arguments = [word for word in words[after_program:] if word not in ("-w", "-l")]
            return _failing_on_output([*words[:after_program], "-l", *arguments])
        if with_subcommand in CHECKING_SUBCOMMANDS:
            return [*words[:after_program], CHECKING_SUBCOMMANDS[with_subcommand], *words[after_subcommand:]]
        if with_subcommand in FIXERS:
            return words[:after_subcommand] + _checking_arguments(FIXERS[with_subcommand], words[after_subcommand:])
        if program in FIXERS:
            return words[:after_program] + _checking_arguments(FIXERS[program], words[after_program:])
    return words


def _failing_on_output(words: list[str]) -> list[str]:
    """The words of a command that shows what this one prints, and fails unless that is nothing."""
    return ["sh", "-c", shlex.quote(f'out=$({" ".join(words)}) && echo "$out" && test -z "$out"')]


def _without_fix_options(words: list[str]) -> list[str]:
    """Drops `--fix` and `--fix-type`, with their values, whatever the program is."""
    kept = []
    for previous, word in pairwise(["", *words]):
        is_option = word.partition("=")[0] in ("--fix", "--fix-type") and word != "--fix=false"
        is_value = previous == "--fix-type" or (previous == "--fix" and word == "true")
        if not is_option and not is_value:
            kept.append(word)
    if kept != words and kept[-1:] == ["--"]:  # left over from `npm run lint -- --fix`
        kept.pop()
    return kept


def _programs(words: list[str]) -> Iterator[tuple[int, str]]:
    """The place and name of each program that a simple command runs, such as `uv` and `black` in `uv run black .`."""
    expects_program = True
    for at, word in enumerate(words):
        if word in ("--", "-exec", "-execdir"):
            expects_program = True
        is_value = at > 0 and words[at - 1] in LAUNCHER_OPTIONS
        if not expects_program or is_value or re.match(r"-|\w+=", word):
            continue
        program = re.sub(r"(?<=\w)@.*", "", PurePosixPath(word).name)
        yield at, program
        # Nothing tells a container's name from the program that follows it.
        is_in_container = words[0] in CONTAINER_TOOLS and program != "install"
        expects_program = is_in_container or bool(LAUNCHER.fullmatch(program))


def _checking_arguments(fixer: Fixer, arguments: list[str]) -> list[str]:
    """The arguments without the options that fix, and with one that checks if the program needs it."""
    kept = [word for word in arguments if word not in fixer.fixing.split()]
    writes = kept != arguments or not fixer.fixing
    checking = fixer.checking.split()
    if writes and checking and not set(checking).intersection(kept):
        return [checking[0], *kept]
    return kept


def checking_variant_names(name: str) -> Iterator[str]:
    """Yields what projects call the checking variant of a script or target, the likeliest first."""
    stem = re.sub(r"[:_-](fix|write)$", "", name)
    for word in CHECKING_WORDS:
        for separator in (":", "-", "_", ".", ""):
            yield f"{stem}{separator}{word}"
            yield f"{word}{separator}{stem}"
    if stem != name:
        yield stem


@dataclass(frozen=True)
class PackageScripts:
    """The scripts of a package.json: which of them fix files, and how to run those so that they only check.

    Scripts can run each other, even in a cycle. `callers` holds the scripts that led to the one at hand.
    """

    scripts: Mapping[str, str]
    tool: str  # the package manager

    def is_usable(self, name: str) -> bool:
        """Whether the script exists, and can end and pass without a person."""
        return name in self.scripts and not NEVER_ENDS_OR_NEVER_PASSES.search(self.scripts[name])

    def fixes(self, name: str) -> bool:
        """Whether running the script fixes files."""
        return self._script_fixes(name, ())

    def checking_command(self, name: str) -> str:
        """Returns a command that does what the script does, without fixing anything."""
        if not self.fixes(name):
            return f"{self.tool} run {name}"
        return self._with_project_programs(self._checking_call(name, arguments=[], callers=()))

    def checking_form(self, line: str) -> str:
        """Returns a line of shell that may run scripts, changed so that it fixes nothing."""
        if not self.line_fixes(line):
            return line
        checking = self._checking_line(line, callers=())
        if any(self.scripts_called(WORD.findall(command)) for command in SIMPLE_COMMAND.findall(line)):
            return self._with_project_programs(checking)
        return checking

    def _with_project_programs(self, line: str) -> str:
        """A command that runs a line which was copied from a script, with the PATH that the script would have."""
        if all(command.split()[0] in PACKAGE_MANAGERS for command in SIMPLE_COMMAND.findall(line)):
            return line
        if self.tool == "npm":
            # npm passes `-c` on in this variable, which makes any `npx` fail, however far down it is called.
            line = f"unset npm_config_call; {line}"
        return f"{SHELL_PREFIXES[self.tool]} {shlex.quote(line)}"

    def line_fixes(self, line: str, callers: tuple[str, ...] = ()) -> bool:
        """Whether a line of shell fixes files, itself or through the scripts that it runs."""
        for command in SIMPLE_COMMAND.findall(line):
            words = WORD.findall(command)
            if without_fixing(words) != words:
                return True
            for name, arguments in self.scripts_called(words):
                if self._script_fixes(name, callers):
                    return True
                with_arguments = " ".join([self.scripts[name], *arguments])
                if arguments and name not in callers and self.line_fixes(with_arguments, (*callers, name)):
                    return True
            if any(self.line_fixes(inner, callers) for inner in concurrent_lines(words)):
                return True
        return False

    def _script_fixes(self, name: str, callers: tuple[str, ...]) -> bool:
        if name in callers:
            return False
        return any(self.line_fixes(self.scripts[each], (*callers, name)) for each in self.with_hooks(name))

    def with_hooks(self, name: str) -> list[str]:
        """The script with its `pre` and `post` scripts, in the order that they run."""
        return [each for each in (f"pre{name}", name, f"post{name}") if each in self.scripts]

    def _checking_call(self, name: str, arguments: list[str], callers: tuple[str, ...]) -> str:
        """A line of shell that checks what running the script with these arguments would fix."""
        if name in callers:  # it would never end
            return "false"
        if not self._script_fixes(name, ()):
            return self._run_command(name, arguments)
        for variant in checking_variant_names(name):
            if not arguments and self.is_usable(variant) and not self._script_fixes(variant, ()):
                return f"{self.tool} run {variant}"
        lines = []
        for each in self.with_hooks(name):
            line = self.scripts[each]
            if each == name:  # its hooks do not get the arguments
                line = " ".join([line, *arguments])
            lines.append(self._checking_line(line, (*callers, name)))
        return _in_sequence(lines)

    def _run_command(self, name: str, arguments: list[str]) -> str:
        """A command that runs a script which does not fix by itself, without any argument that would make it."""
        commands = SIMPLE_COMMAND.findall(self.scripts[name]) or [""]
        last_command = commands[-1]  # the one that gets the arguments
        own = WORD.findall(last_command)
        checking = without_fixing([*own, *arguments])
        if checking[: len(own)] != own:  # an option has to go among its own words
            return self.scripts[name].rpartition(last_command)[0] + " ".join(checking)
        arguments = checking[len(own) :]
        if arguments and self.tool == "npm":
            arguments = ["--", *arguments]
        return " ".join([self.tool, "run", name, *arguments])

    def _checking_line(self, line: str, callers: tuple[str, ...]) -> str:
        """The line of shell with each command that fixes replaced by its checking form."""

        def checking(command: re.Match[str]) -> str:
            if not self.line_fixes(command[0]):
                return command[0]
            words = WORD.findall(command[0])
            lines = [self._checking_call(name, arguments, callers) for name, arguments in self.scripts_called(words)]
            lines += [self._checking_line(inner, callers) for inner in concurrent_lines(words)]
            if not lines:
                return " ".join(without_fixing(words))
            replacement = _in_sequence(lines)
            assignments = [word for word in words[: _program_index(words)] if "=" in word]
            if assignments:
                return f"(export {' '.join(assignments)}; {replacement})"
            if command[0] == line.strip():
                return replacement
            return _grouped(replacement)

        return SIMPLE_COMMAND.sub(checking, line)

    def scripts_called(self, words: list[str]) -> list[tuple[str, list[str]]]:
        """The scripts of this package that a simple command runs, each with its arguments."""
        calls = []
        for task in _tasks(words):
            if not task:
                continue
            pattern = task[0]
            arguments = [word for word in task[1:] if word != "--"]
            calls += [(name, arguments) for name in self.scripts if _name_matches(name, pattern)]
        return calls


def _tasks(words: list[str]) -> list[list[str]]:
    """What a simple command asks this package to run. Each task is a pattern for scripts' names, and then arguments."""
    program, *arguments = words[_program_index(words) :] or [""]
    if program in SCRIPT_RUNNERS:
        return [word.strip("'\"").split() for word in arguments if not word.startswith("-")]
    if program == "concurrently":
        return _concurrent_tasks(arguments)
    if program in PACKAGE_MANAGERS or (program == "node" and arguments[:1] == ["--run"]):
        task = [word for word in arguments if word not in ("-s", "--silent", "--if-present")]
        if task and task[0] in ("run", "run-script", "--run"):
            task = task[1:]
        if program == "npm" and _is_for_another_package(task):
            return []
        return [task]
    return []


def _concurrent_tasks(arguments: list[str]) -> list[list[str]]:
    """The tasks that are given to `concurrently` in its short form, such as `npm:lint:*`."""
    tasks = []
    for word in arguments:
        shorthand = re.fullmatch(r"(?:npm|pnpm|yarn|bun):(.+)", word.strip("'\""))
        if shorthand:
            tasks.append(shorthand[1].replace("*", "**").split())  # its `*` matches colons too
    return tasks


def _is_for_another_package(npm_arguments: list[str]) -> bool:
    npm_options = takewhile(lambda word: word != "--", npm_arguments)
    return any(word.startswith(("-w", "--workspace", "--prefix")) for word in npm_options)


def _program_index(words: list[str]) -> int:
    """Where the program stands, after the variables that are set for it."""
    for index, word in enumerate(words):
        if not re.match(r"\w+=|(cross-)?env$|npx$", word):
            return index
    return len(words)


def _name_matches(name: str, pattern: str) -> bool:
    """Whether a script's name fits a pattern of npm-run-all's, or a regular expression of pnpm's between slashes."""
    pattern = pattern.strip("'\"")
    if len(pattern) > 2 and pattern[0] == pattern[-1] == "/":
        try:
            return bool(re.search(pattern[1:-1], name))
        except re.error:
            return False
    pattern, _, excluded = pattern.removesuffix(")").partition("(!")  # concurrently's `lint:*(!fix)`
    if excluded and excluded in name:
        return False
    # `*` matches one part of a name such as `lint:js:fix`, and `**` any number of them.
    expression = re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^:]*")
    return bool(re.fullmatch(expression, name))


def concurrent_lines(words: list[str]) -> list[str]:
    """The quoted commands that are given to `concurrently`."""
    if "concurrently" not in words[:2]:
        return []
    quoted = [word[1:-1] for word in words if word[0] in "'\"" and " " in word]
    return [line for line in quoted if not re.match(r"\w+:", line)]  # `npm:lint` names a script


def _in_sequence(lines: list[str]) -> str:
    """One line of shell that runs these in turn, and stops at the first that fails."""
    if len(lines) == 1:
        return lines[0]
    return " && ".join(_grouped(line) for line in lines)


def _grouped(line: str) -> str:
    """The line in a subshell if it has several commands, so that its operators and any `cd` stay its own."""
    if SIMPLE_COMMAND.fullmatch(line):
        return line
    return f"({line})"
