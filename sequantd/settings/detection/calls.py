"""Finds the programs that a command runs in the end, through launchers, scripts, make, tox and pre-commit."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sequantd.settings.detection import pre_commit, tox
from sequantd.settings.detection.javascript import package_scripts
from sequantd.settings.detection.linters import SIMPLE_COMMAND, WORD, concurrent_lines
from sequantd.settings.detection.makefiles import read_makefile
from sequantd.settings.detection.project_files import read_text
from sequantd.settings.lockfiles import PACKAGE_MANAGERS

# Words that run the program which follows them and their options.
LAUNCHER = re.compile(
    r"(\S*/)?((cross-)?env|npx|bunx|pnpx|uvx|time|xvfb-run|bash|sh|c8|nyc|if|then|elif|else|do|!"
    r"|(uv|uv tool|poetry|pipenv|pipx|pdm|coverage) run|(npm|pnpm|yarn|bundle) (exec|dlx)"
    r"|python[\d.]*|\{env_?python\}|go tool|timeout \d+\w?)(\s+|$)"
)
LAUNCHER_OPTION = re.compile(
    r"((--(with(-requirements|-editable)?|from|spec|(only-|no-)?group|extra|python|package|directory|project"
    r"|resolution|source|include|omit|rcfile)|-[WX]|-[eux]*o(?= pipefail)|-p(?= [\dp]))\s+\S+|-\S*)(\s+|$)"
)
VARIABLES = re.compile(r"""(\w+=("[^"]*"|'[^']*'|\S)*(\s+|$))*""")
TASK_RUNNERS = (*PACKAGE_MANAGERS, "make", "just", "task", "turbo", "nx", "lerna", "hatch", "poe", "invoke", "rake")
TEST_RUNNERS = (
    *("pytest", "py.test", "unittest", "nose2", "trial", "nox", "vitest", "jest", "mocha", "ava", "tap", "tape"),
    *("uvu", "karma", "jasmine", "borp", "gotestsum", "rspec", "phpunit", "ctest", "bats"),
)
TEST_NAME = re.compile(r"test(?!.*(type|lint|format|style))|^cov(erage)?$|^(unit|spec)$")
OTHER_TASK = re.compile(r"typing|types|typecheck|mypy|pyright|lint|style|docs?")
MAVEN_TEST_PHASES = ("test", "package", "integration-test", "verify", "install")
# Options of task runners whose value is no task.
VALUE_OPTIONS = ("-C", "-f", "-o", "-x", "-F", "--file", "--filter", "--prefix", "--dir", "--cwd", "--workspace")
WORKSPACE_OPTIONS = (("npm", "-w"), ("yarn", "workspace"))


@dataclass(frozen=True)
class Call:
    """A program with its arguments, without the variables and launchers before it."""

    path: str
    arguments: tuple[str, ...]

    @classmethod
    def parse(cls, command: str) -> "Call":
        rest = _without(VARIABLES, command.strip())
        rest = re.sub(r"^\$\{\w+\}(?=[a-z])", "", rest)  # as in `${PREFIX}pytest`
        while LAUNCHER.match(rest):
            after = _without(LAUNCHER, rest)
            while LAUNCHER_OPTION.match(after):
                after = _without(LAUNCHER_OPTION, after)
            after = _without(VARIABLES, after)
            if not after:  # as in `python --version`
                break
            rest = after
        path, *arguments = WORD.findall(rest) or [""]
        return cls(path, tuple(arguments))

    @property
    def program(self) -> str:
        return re.sub(r"(?<=\w)(@|==).*", "", self.path.rpartition("/")[2])

    @property
    def text(self) -> str:
        return " ".join([self.program, *self.arguments])

    @property
    def operands(self) -> list[str]:
        """The subcommands, tasks or paths: its arguments before any `--`, without options and variables."""
        found = []
        for previous, word in zip(("", *self.arguments), self.arguments, strict=False):
            if word == "--":
                break
            is_value = previous in VALUE_OPTIONS or (self.program, previous) in WORKSPACE_OPTIONS
            if not re.match(r"[-+]|\w+=", word) and not is_value and word not in ("run", "run-script"):
                found.append(word.strip("'\""))
        return found

    @property
    def tasks(self) -> list[str]:
        """The names of the project's own tasks or scripts that it runs."""
        if self.program in PACKAGE_MANAGERS:
            return [word for word in self.operands if word not in ("workspace", "workspaces", "foreach")][:1]
        if self.program in (*TASK_RUNNERS, "setup.py"):
            return self.operands
        if self.program == "tox":
            return self.tox_environments
        if self.program in ("gradle", "gradlew", "mvn", "mvnw"):
            return []
        if "/" in self.path.replace("/bin/", "") or self.path.endswith((".sh", ".py")):
            return [PurePosixPath(self.path).stem]
        return []

    @property
    def tox_environments(self) -> list[str]:
        """The environments, factors or labels that a call of tox names."""
        values = re.findall(r"(?:^| )-[efm][ =]?(\S+)", self.text.partition(" -- ")[0])
        return [name for value in values for name in value.strip("'\"").split(",")]

    @property
    def runs_tests(self) -> bool:
        program = self.program
        if program in ("mvn", "mvnw"):
            skips = re.search(r"-D(skipTests|maven\.test\.skip)(?!=false)", self.text)
            return not skips and any(phase in self.operands for phase in MAVEN_TEST_PHASES)
        if program in ("gradle", "gradlew"):
            names = [task.rpartition(":")[2] for task in self.operands]
            return "-x test" not in self.text and any(re.fullmatch(r"build|check|\w*[tT]ests?", name) for name in names)
        if program in ("node", "tsx"):
            return "--test" in self.arguments
        if program in TEST_RUNNERS or any(TEST_NAME.search(task) for task in self.tasks):
            return True
        if program in PACKAGE_MANAGERS:  # as in `pnpm vitest`
            return bool(set(self.tasks) & set(TEST_RUNNERS))
        # As in `go test`, `cargo nextest run` and `manage.py test`, but not `mypy test`.
        has_subcommands = ("go", "cargo", "deno", "dotnet", "swift", "mix", "manage.py", "django", "playwright", "ng")
        return program in has_subcommands and bool({"test", "nextest", "llvm-cov"} & set(self.operands[:2]))


def calls_of(line: str, directory: Path) -> list[Call]:
    """Returns each call in a line of shell, followed by those that it makes in turn."""
    found: list[Call] = []
    seen: set[tuple[Call, Path]] = set()  # which ends a cycle

    def follow(line: str, directory: Path) -> None:
        for command in SIMPLE_COMMAND.findall(line):
            call = Call.parse(command)
            if call.program == "cd" and call.operands:
                directory = Path(os.path.normpath(directory / call.operands[0]))
            elif (call, directory) not in seen and os.path.isdir(directory):  # noqa: PTH112 - it takes any text
                seen.add((call, directory))
                found.append(call)
                for inner in _lines_run_by(call, directory):
                    follow(inner, directory)

    follow(line, directory)
    return found


def tests_are_run(line: str, directory: Path) -> bool:
    """Whether a line of shell runs the project's tests. A task such as `typing` does not, even if it uses pytest."""
    for command in SIMPLE_COMMAND.findall(line):
        tasks = Call.parse(command).tasks
        if (tasks and all(OTHER_TASK.fullmatch(task) for task in tasks)) or _only_reports_coverage(command, directory):
            line = line.replace(command, "true")
    return any(call.runs_tests for call in calls_of(line, directory))


def _only_reports_coverage(command: str, directory: Path) -> bool:
    """Whether a script or task with a name such as `coverage` reports on tests that have run before it."""
    if not any(re.fullmatch(r"cov(erage)?", task) for task in Call.parse(command).tasks):
        return False
    inner = calls_of(command, directory)[1:]
    reports = any(re.match(r"coverage (report|xml|html)\b", call.text) for call in inner)
    return reports and not any(call.runs_tests for call in inner)


def programs_of(lines: Iterable[str], directory: Path) -> set[str]:
    """Returns the names of the programs that do the work of these lines of shell."""
    programs = set()
    for line in lines:
        for call in calls_of(line, directory):
            if call.program in PACKAGE_MANAGERS:  # `pnpm tsc` runs the program, unless a script has that name
                programs.update(call.tasks)
            else:
                programs.add(call.program)
    return programs


def _lines_run_by(call: Call, directory: Path) -> Iterator[str]:
    words = [call.program, *call.arguments]
    if call.path[:1] in ("'", '"'):  # what `sh -c` is given
        yield call.path[1:-1]
    elif call.program == "make":
        if "-C" not in call.arguments:
            makefile = read_makefile(directory)
            for target in call.operands or [makefile.default_target()]:
                for needed in sorted(makefile.needed_by(target)):
                    yield from makefile.commands_of(needed)
    elif call.program == "tox":
        config = tox.read_config(directory)
        if config:
            for environment in call.tox_environments or config.default_environments():
                yield from config.commands_of(environment)
    elif call.program in pre_commit.PROGRAMS:
        yield from pre_commit.hook_commands(directory)
    elif os.path.isfile(directory / call.path):  # noqa: PTH113 - it takes any text
        text = read_text(directory / call.path)
        is_shell = call.path.endswith(".sh") or re.match(r"#!.*\b(ba)?sh\b", text)
        if is_shell and call.program not in ("gradlew", "mvnw"):
            yield from (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    else:
        scripts = package_scripts(directory)
        for name, _ in scripts.scripts_called(words):
            yield from (scripts.scripts[each] for each in scripts.with_hooks(name))
        yield from concurrent_lines(words)


def _without(start: re.Pattern[str], text: str) -> str:
    match = start.match(text)
    return text[match.end() :] if match else text
