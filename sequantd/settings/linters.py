"""Finds the form of a project's linter that only checks, since a check that changes tracked files has not passed."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

# `fix-only` in ruff's configuration turns fixing on by itself, so `--no-fix` is not enough.
RUFF_ONLY_CHECKS = "--no-fix --no-fix-only"
NEVER_ENDS_OR_NEVER_PASSES = re.compile(r"no test specified|--watch(All)?(\s|$)|\bcypress open\b")
QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
WORD = re.compile(rf"(?:{QUOTED}|\S)+")
SIMPLE_COMMAND = re.compile(rf"(?:{QUOTED}|[<>]&|[^\s;&|()])(?:[ \t]*(?:{QUOTED}|[<>]&|[^\s;&|()]))*")
PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
SCRIPT_RUNNERS = ("npm-run-all", "npm-run-all2", "run-s", "run-p")
# What goes before a line of shell, so that it finds the project's programs as one of its scripts would.
SHELL_PREFIXES = {"npm": "npm exec -c", "pnpm": "pnpm exec sh -c", "yarn": "yarn exec -- sh -c", "bun": "bun run sh -c"}
CHECKING_WORDS = ("check", "ci", "nofix", "no-fix", "verify", "only")


@dataclass(frozen=True)
class Fixer:
    """A program that has more ways to change files than `--fix`."""

    fixing: str = ""  # the options that make it write. Without any, it writes unless it is told not to
    checking: str = ""  # the options that make it fail instead, of which the first is added if none is there


FIXERS = {
    **dict.fromkeys(("biome", "rome"), Fixer("--write --apply --apply-unsafe --unsafe")),
    **dict.fromkeys(("black", "ruff format", "cargo fmt", "deno fmt", "oxfmt"), Fixer(checking="--check --diff")),
    **dict.fromkeys(("gofmt", "gofumpt", "goimports", "shfmt"), Fixer("-w", "-d")),
    "go fmt": Fixer(checking="-n"),
    "isort": Fixer(checking="--check --check-only -c --diff"),
    "markdownlint": Fixer("-f"),
    "oxlint": Fixer("--fix-suggestions --fix-dangerously"),
    "prettier": Fixer("--write -w", "--check -c --list-different -l"),
    "rubocop": Fixer("-a -A --autocorrect --autocorrect-all --auto-correct"),
    "ruff": Fixer("--fix-only"),
    "sort-package-json": Fixer(checking="--check -c"),
    "terraform fmt": Fixer(checking="-check"),
    "vue-cli-service lint": Fixer(checking="--no-fix"),
}
CHECKING_SUBCOMMANDS = {"dprint fmt": "check", "gts fix": "lint", "ultracite fix": "check"}
# Words that can stand before the program that a command runs.
LAUNCHER = re.compile(
    r"(cross-)?env|npx|bunx|pnpx|uvx|npm|pnpm|yarn|bun|uv|poetry|pipenv|pipx|pdm|hatch|rye|bundle|go|node|python[\d.]*"
    r"|run|exec|dlx|tool|xargs|time|nice|if|then|else|do|[!{]"
)
LAUNCHER_OPTIONS = ("--with", "--from", "--group", "--extra", "--python", "--package", "--filter", "-p", "-n", "-P")
CONTAINER_TOOLS = ("docker", "docker-compose", "podman")


def without_fixing(words: list[str]) -> list[str]:
    """The words of one simple command, changed so that it reports what it would have fixed."""
    if words[:1] in (["echo"], ["printf"]) or {"--version", "--help"}.intersection(words):
        return words
    kept = []
    for before, word in zip(["", *words], words, strict=False):
        is_fix_option = word.partition("=")[0] in ("--fix", "--fix-type") and word != "--fix=false"
        if not is_fix_option and before != "--fix-type" and (before, word) != ("--fix", "true"):
            kept.append(word)
    if kept != words and kept[-1:] == ["--"]:
        kept.pop()

    for at, program in _programs(kept):
        with_subcommand = " ".join([program, *kept[at + 1 : at + 2]])
        if with_subcommand in CHECKING_SUBCOMMANDS:
            return [*kept[: at + 1], CHECKING_SUBCOMMANDS[with_subcommand], *kept[at + 2 :]]
        if with_subcommand in FIXERS:
            return kept[: at + 2] + _checking_arguments(FIXERS[with_subcommand], kept[at + 2 :])
        if program in FIXERS:
            return kept[: at + 1] + _checking_arguments(FIXERS[program], kept[at + 1 :])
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
    kept = [word for word in arguments if word not in fixer.fixing.split()]
    writes = kept != arguments or not fixer.fixing
    checking = fixer.checking.split()
    if writes and checking and not set(checking).intersection(kept):
        return [checking[0], *kept]
    return kept


def sibling_names(name: str) -> Iterator[str]:
    """What projects call the checking counterpart of a script or target, the likeliest first."""
    stem = re.sub(r"[:_-](fix|write)$", "", name)
    for word in CHECKING_WORDS:
        for separator in (":", "-", "_", ".", ""):
            yield f"{stem}{separator}{word}"
            yield f"{word}{separator}{stem}"
    if stem != name:
        yield stem


@dataclass(frozen=True)
class PackageScripts:
    """The scripts of a package.json."""

    scripts: Mapping[str, str]
    tool: str  # the package manager

    def is_usable(self, name: str) -> bool:
        return name in self.scripts and not NEVER_ENDS_OR_NEVER_PASSES.search(self.scripts[name])

    def fixes(self, name: str) -> bool:
        return self._script_fixes(name, ())

    def checking_command(self, name: str) -> str:
        """A command that does what the script does, without fixing anything."""
        if not self.fixes(name):
            return f"{self.tool} run {name}"
        line = self._checking_call(name, [], ())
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
            for name, arguments in self._calls(words):
                if self._script_fixes(name, callers):
                    return True
                with_arguments = " ".join([self.scripts[name], *arguments])
                if arguments and name not in callers and self.line_fixes(with_arguments, (*callers, name)):
                    return True
            if any(self.line_fixes(inner, callers) for inner in _concurrent_lines(words)):
                return True
        return False

    def _script_fixes(self, name: str, callers: tuple[str, ...]) -> bool:
        if name in callers:
            return False
        return any(self.line_fixes(self.scripts[each], (*callers, name)) for each in self._with_hooks(name))

    def _with_hooks(self, name: str) -> list[str]:
        return [each for each in (f"pre{name}", name, f"post{name}") if each in self.scripts]

    def _checking_call(self, name: str, arguments: list[str], callers: tuple[str, ...]) -> str:
        """A line of shell that stands for running a script with these arguments."""
        if name in callers:  # it would never end
            return "false"
        if not self._script_fixes(name, ()):
            return self._run(name, arguments)
        for sibling in sibling_names(name):
            if not arguments and self.is_usable(sibling) and not self._script_fixes(sibling, ()):
                return f"{self.tool} run {sibling}"
        lines = []
        for each in self._with_hooks(name):
            line = " ".join([self.scripts[each], *arguments]) if each == name else self.scripts[each]
            lines.append(self._checking_line(line, (*callers, name)))
        return _in_sequence(lines)

    def _run(self, name: str, arguments: list[str]) -> str:
        """Runs a script that does not fix by itself, without any argument that would make it."""
        last_command = (SIMPLE_COMMAND.findall(self.scripts[name]) or [""])[-1]
        own = WORD.findall(last_command)
        checking = without_fixing([*own, *arguments])
        if checking[: len(own)] != own:  # an option has to go among its own words
            return self.scripts[name].rpartition(last_command)[0] + " ".join(checking)
        arguments = checking[len(own) :]
        separator = ["--"] if arguments and self.tool == "npm" else []
        return " ".join([self.tool, "run", name, *separator, *arguments])

    def _checking_line(self, line: str, callers: tuple[str, ...]) -> str:
        def checking(command: re.Match[str]) -> str:
            if not self.line_fixes(command[0]):
                return command[0]
            words = WORD.findall(command[0])
            lines = [self._checking_call(name, arguments, callers) for name, arguments in self._calls(words)]
            lines += [self._checking_line(inner, callers) for inner in _concurrent_lines(words)]
            if not lines:
                return " ".join(without_fixing(words))
            replacement = _in_sequence(lines)
            if assignments := [word for word in words[: _program_index(words)] if "=" in word]:
                return f"(export {' '.join(assignments)}; {replacement})"
            return replacement if command[0] == line.strip() else _grouped(replacement)

        return SIMPLE_COMMAND.sub(checking, line)

    def _calls(self, words: list[str]) -> list[tuple[str, list[str]]]:
        """The scripts of this package that a simple command runs, each with its arguments."""
        program, *rest = words[_program_index(words) :] or [""]
        if program in SCRIPT_RUNNERS:
            tasks = [word.strip("'\"").split() for word in rest if not word.startswith("-")]
        elif program == "concurrently":
            shorthands = (re.fullmatch(r"(?:npm|pnpm|yarn|bun):(.+)", word.strip("'\"")) for word in rest)
            tasks = [found[1].replace("*", "**").split() for found in shorthands if found]
        elif program in PACKAGE_MANAGERS or (program == "node" and rest[:1] == ["--run"]):
            rest = [word for word in rest if word not in ("-s", "--silent", "--if-present")]
            if rest[:1] in (["run"], ["run-script"], ["--run"]):
                rest = rest[1:]
            own_options = rest[: rest.index("--")] if "--" in rest else rest
            if program == "npm" and any(word.startswith(("-w", "--workspace", "--prefix")) for word in own_options):
                return []  # another package's
            tasks = [rest]
        else:
            return []
        return [
            (name, [word for word in task[1:] if word != "--"])
            for task in tasks
            if task
            for name in self.scripts
            if _matches(name, task[0])
        ]


def _program_index(words: list[str]) -> int:
    """Where the program stands, after the variables that are set for it."""
    return next((at for at, word in enumerate(words) if not re.match(r"\w+=|(cross-)?env$|npx$", word)), len(words))


def _matches(name: str, pattern: str) -> bool:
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
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^:]*"), name))


def _concurrent_lines(words: list[str]) -> list[str]:
    """The quoted commands that are given to `concurrently`."""
    if "concurrently" not in words[:2]:
        return []
    quoted = [word[1:-1] for word in words if word[0] in "'\"" and " " in word]
    return [line for line in quoted if not re.match(r"\w+:", line)]


def _in_sequence(lines: list[str]) -> str:
    return lines[0] if len(lines) == 1 else " && ".join(map(_grouped, lines))


def _grouped(line: str) -> str:
    """The line in a subshell if it has several commands, so that its operators and any `cd` stay its own."""
    return line if SIMPLE_COMMAND.fullmatch(line) else f"({line})"
