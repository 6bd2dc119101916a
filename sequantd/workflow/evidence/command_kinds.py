"""Guesses from a shell command's words whether it lints, builds or installs, to know when it has to run again."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import pairwise

from sequantd.model.results import CommandResult

SEPARATOR = re.compile(r"(?<!>)[;&|\n]+")  # but not the `&` of `2>&1`
OPTION_WITH_VALUE = re.compile(r" (--(group|extra|with|package|filter|prefix|workspace|dir)|-C) (?!-)\S+")
# What comes before the program that does the work.
LAUNCHERS = re.compile(
    r"(\w+=\S*\s+|-\S+\s+|(\S*/)?(env|sudo|npx|bunx|uvx|bash|sh|python[\d.]*( -m)?"
    r"|(uv|poetry|pipenv|pdm|hatch) run|(npm|pnpm|yarn|bundle) exec)\s+)*"
)
RUN_ONE_TASK = ("npm", "pnpm", "yarn", "bun", "deno", "cargo", "go", "composer", "dotnet", "mix")
RUN_MANY_TASKS = ("make", "just", "task", "rake", "turbo", "tox", "nox")

LINTER = re.compile(
    r"(?<![a-z])((es|py|style|ox|yaml|markdown)?lint|ruff|flake8|mypy|pyright|black|isort|prettier|biome|rubocop"
    r"|shellcheck|clippy|vet|(go)?fmt|format|type-?check|typing|types|pre-commit|prek)(?![a-z])",
    re.I,
)
MORE_THAN_LINTING = re.compile(r"test|jest|mocha|spec|build", re.I)
BUILD = re.compile(
    r"(?<![\w./-])(build(_ext)?|compile|generate|codegen|tsc|cmake|maturin|webpack|rollup|tsup)(?![\w./])"
    r"|^build[\w-]*\.\w+|^make( -\S+)*( all| install)?$|^setup\.py install|^(go|cargo) install( --path)? \."
    r"|^mvnw? .*\b(package|install)\b|^gradlew? .*\b(assemble|installDist)\b"
)
INSTALL = re.compile(
    r"(npm|pnpm|bun|poetry|pipenv|pdm|bundle|composer|pip3?|uv pip) (ci|i|install)\b|yarn( install\b| -\S+$|$)"
    r"|uv (sync|venv)\b|venv |cargo fetch\b|go mod download\b|corepack |(apt(-get)?|apk|dnf|brew) "
)
LOCAL_PACKAGE = re.compile(r"\.\.?(/.*|\[.*)?")
NOT_A_COPY = re.compile(r"-[a-z]*[ercft]|--(editable|requirement|constraint|find-links|target|python|cache-dir)")
BUILD_OUTPUT = re.compile(r"(^|/)(build|dist|out|target|lib|esm?|cjs|gen|generated)/$|\.(so|node|wasm)$")
# What else may be made from the source: code, or a directory that is not hidden and holds no dependencies or logs.
MAYBE_BUILT = re.compile(r"(^|/)[^./][^/]*(/|\.(py|[cm]?[jt]sx?|go|rs|rb|java|[ch]|cpp|o|a|jar|class|css))$")
NOT_BUILT = re.compile(r"(^|/)(node_modules|venv|vendor|deps|__pycache__|logs?|tmp|[^/]*\.egg-info)/$|version\.\w+$")
COMMENT = re.compile(r"^\s*#.*", re.M)


def is_linter(command: str) -> bool:
    """Return whether a check only reads the code, so that it neither runs tests nor makes anything that they need."""
    calls = _calls(command)
    return bool(calls) and all(map(_lints, calls))


def is_build(command: str) -> bool:
    """Return whether a command makes something from the source, which is out of date once that changes."""
    return any(map(_builds, _calls(command)))


def setup_to_repeat(
    setup: Sequence[str],
    rebuild: Sequence[str] | None,
    outputs: Sequence[str],
    *,
    services_restarted: bool,
    scripts: Mapping[str, str] = {},
) -> tuple[str, ...]:
    """Return what has to run when a checkout that is set up gets another version of the source.

    `rebuild` is the user's own answer to that. `outputs` are the untracked paths that `setup` has left there.
    `scripts` has, by command, the text of the shell scripts that it names.
    """
    if rebuild is None:
        rebuild = _setup_that_builds(setup, outputs, scripts)
    if not services_restarted:
        return tuple(rebuild)
    # A service starts empty, and any command but an install may be the one that fills it.
    commands = [command for command in setup if command in rebuild or not _only_installs(command)]
    return tuple(dict.fromkeys([*commands, *rebuild]))


def with_prerequisites(wanted: Container[str], results: Sequence[CommandResult]) -> tuple[str, ...]:
    """Return the wanted checks in their order, with the earlier ones that may build something for them.

    `results` are those of all checks on the head.
    """
    commands: list[str] = []
    earlier: list[str] = []
    for result in results:
        if result.command in wanted:
            commands += [*earlier, result.command]
            earlier = []
        elif result.tests is None and not is_linter(result.command):
            earlier.append(result.command)
    return tuple(commands)


def checks_with_tests(results: Iterable[CommandResult]) -> tuple[str, ...]:
    """Return the checks whose failure in an experiment would say something about the tests."""
    return tuple(each.command for each in results if each.tests or (each.passed and not is_linter(each.command)))


def _setup_that_builds(setup: Sequence[str], outputs: Sequence[str], scripts: Mapping[str, str]) -> Sequence[str]:
    builds = [command for command in setup if is_build(command) or is_build(COMMENT.sub("", scripts.get(command, "")))]
    if builds:
        return builds
    if any(BUILD_OUTPUT.search(path) for path in outputs):
        return setup  # one of them builds, and nothing says which
    if any(MAYBE_BUILT.search(path) and not NOT_BUILT.search(path) for path in outputs):
        return [command for command in setup if not _only_installs(command)]
    return []


def _calls(command: str) -> list[str]:
    """Return the parts of a command line that do something, each beginning with its program's bare name."""
    calls = []
    for part in SEPARATOR.split(command):
        part = OPTION_WITH_VALUE.sub("", part.strip("() \t"))
        words = LAUNCHERS.sub("", part, count=1).split()
        if words and words[0] not in ("cd", "echo", "export", "mkdir", "rm", "true"):
            calls.append(" ".join([words[0].rpartition("/")[2], *words[1:]]))
    return calls


def _lints(call: str) -> bool:
    """Judge by the program or its tasks. Other words say nothing, as in `mypy tests` and `behave --format plain`."""
    program, *arguments = call.split()
    if program.endswith("tsc") or "tsc" in arguments[:2]:
        return "--noemit" in call.lower()
    tasks = [task for word in arguments if not word.startswith("-") and word != "run" for task in word.split(",")]
    names = [program.removesuffix("@latest")]
    if program in RUN_ONE_TASK:
        names = tasks[:1]
    elif program in RUN_MANY_TASKS:
        names = tasks
    return bool(names) and all(LINTER.search(name) and not MORE_THAN_LINTING.search(name) for name in names)


def _builds(call: str) -> bool:
    if INSTALL.match(call):  # whose packages may have any name, such as `build` or `cmake`
        return _installs_a_copy(call)
    return bool(BUILD.search(call)) and not _lints(call)


def _installs_a_copy(call: str) -> bool:
    """Return whether an install copies the source, as `pip install .` does and `pip install -e .` does not."""
    if "--no-editable" in call:
        return True
    if not call.startswith(("pip ", "pip3 ", "uv pip ")):
        return False
    words = [word.strip("'\"") for word in call.split()]
    return any(LOCAL_PACKAGE.fullmatch(word) and not NOT_A_COPY.fullmatch(before) for before, word in pairwise(words))


def _only_installs(command: str) -> bool:
    return all(INSTALL.match(call) for call in _calls(command))
