"""Guesses from a shell command's words whether it lints, builds or installs, to know when it has to run again."""

import re
from collections.abc import Container, Iterable, Sequence

from sequantd.model.results import CommandResult

LINTER = re.compile(
    r"(?<![a-z])((es|py|style|ox)?lint|ruff|flake8|mypy|pyright|black|isort|prettier|biome|rubocop|shellcheck|clippy"
    r"|vet|(go)?fmt|format|type-?check|noemit|pre-commit)(?![a-z])",
    re.I,
)
TESTS = re.compile(r"test|jest|mocha|spec|tox|nox", re.I)
BUILD = re.compile(r"(?<![\w./-])(build(_ext)?|compile|generate|codegen|tsc|cmake|maturin)(?![\w./])|--no-editable")
# `pip install .` copies the source, unlike `pip install -e .`.
COPYING_INSTALL = re.compile(
    r"""pip3? install\b[^;&|]*(?<! -e)(?<!--editable) ['"]?\.(?=[\s\['"]|/\S*(?<!\.txt)(\s|$)|$)"""
)
INSTALL = re.compile(
    r"\s*(\S*/)?((npm|pnpm|bun|poetry|pipenv|pdm|bundle|composer|pip3?|uv pip) (ci|install)\b.*|yarn( install\b.*)?"
    r"|uv (sync|venv)\b.*|python[\d.]* -m (venv|pip install)\b.*|cargo fetch\b.*|go mod download\b.*|corepack .*)\s*"
)
BUILD_OUTPUT = re.compile(r"(^|/)(build|dist|out|target)/$|\.(so|node|wasm)$")


def is_linter(command: str) -> bool:
    """Return whether a check only reads the code, so that it neither runs tests nor makes anything that they need."""
    return bool(LINTER.search(command)) and not TESTS.search(command) and not re.search(r"build|[;&|]", command)


def is_build(command: str) -> bool:
    """Return whether a command makes something from the source, which is out of date once that changes."""
    return bool(BUILD.search(command) or COPYING_INSTALL.search(command)) and not is_linter(command)


def setup_to_repeat(
    setup: Sequence[str], rebuild: Sequence[str] | None, outputs: Iterable[str], *, services_restarted: bool
) -> tuple[str, ...]:
    """Return what has to run when a checkout that is set up gets another version of the source.

    `rebuild` is the user's own answer to that. `outputs` are the untracked paths that `setup` has left there.
    """
    if rebuild is None:
        rebuild = [command for command in setup if is_build(command)]
        if not rebuild and any(BUILD_OUTPUT.search(path) for path in outputs):
            rebuild = setup  # one of them builds, and nothing says which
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


def _only_installs(command: str) -> bool:
    return all(INSTALL.fullmatch(part) for part in re.split(r"&&|;", command))
