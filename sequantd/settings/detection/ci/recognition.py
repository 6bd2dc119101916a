"""Recognises the calls that build, lint or test. No list of harmful programs is complete, so only these are suggested.

A program is recognised by its name and subcommand. A script or task of the project's own is recognised by its name.
"""

import re
from pathlib import Path

from sequantd.settings.detection.calls import TEST_RUNNERS, Call
from sequantd.settings.detection.makefiles import read_makefile
from sequantd.settings.detection.tox import PYTHON_FACTOR
from sequantd.settings.lockfiles import PACKAGE_MANAGERS

# Programs that only check or build, whatever their arguments are.
PROGRAMS = (
    *TEST_RUNNERS,
    *("ruff", "flake8", "black", "isort", "pycodestyle", "pydocstyle", "pyflakes", "bandit", "vulture", "deptry"),
    *("mypy", "mypy.stubtest", "stubtest", "pyright", "basedpyright", "ty", "pyrefly", "pytype"),
    *("lint-imports", "check-manifest", "interrogate", "doctest", "compileall", "behave", "build", "sphinx-build"),
    *("tsc", "vue-tsc", "svelte-check", "flow", "tsd", "attw", "prettier", "biome", "dprint", "oxfmt", "xo", "knip"),
    *("standard", "markdownlint-cli2", "tsup", "tsdown", "rollup", "webpack", "esbuild", "unbuild"),
    *("gofmt", "gofumpt", "goimports", "staticcheck", "revive", "errcheck", "gosec", "ginkgo", "rustfmt"),
    *("shellcheck", "shfmt", "codespell", "cspell", "typos", "zizmor", "rubocop", "phpstan", "psalm", "phpcs"),
    *("clang-format", "clang-tidy", "cppcheck", "configure"),
)
# Programs that can do other things too, with the subcommands that check or build.
SUBCOMMANDS = {
    "cargo": "build|check|test|nextest|clippy|fmt|doc|llvm-cov|tarpaulin|hack|deny|machete|package",
    "go": "build|test|vet|fmt|generate|mod",
    "pre-commit": "run",
    "prek": "run",
    "richgo": "test",
    "deno": "test|lint|fmt|check",
    "dotnet": "restore|build|test|format",
    "swift": "build|test",
    "mix": "compile|test|format|credo|dialyzer",
    "meson": "setup|compile|test",
    "terraform": "fmt|validate",
    "coverage": "report",
    "twine": "check",
    "maturin": "build|develop",
    "manage.py": "test|check",
    "django": "test|check",
    "playwright": "test",
    "cypress": "run",
    **dict.fromkeys(("uv", "poetry", "pdm", "flit"), "build|check|lock"),
    **dict.fromkeys(("vite", "next", "nuxt", "astro", "ng", "mkdocs"), "build|check|typecheck|lint|test"),
}
# A word in the name of a task that checks or builds.
CHECKING_WORD = re.compile(
    r"\w*(tests?|lint|check)|(test|lint|check|build|type|cov)\w*|t|ci|qa|all|unit|spec|e2e|integration|smoke|verify"
    r"|validate|vet|format|fmt|style|typing|manifest|pep8|compile|generate|codegen|docs?|html|pack|package|[bs]?dist"
    r"|clean|requirements|deps"
)
# A word in the name of a task that does more, as in `docs-push` and `build-and-release`.
OTHER_WORD = re.compile(r"publish\w*|deploy\w*|upload\w*|push|release|ship|pages|sync|serve|watch|docker|image|live")
GRADLE_TASK = re.compile(
    r"(clean|build|assemble|check|test|compile|lint|detekt|javadoc|dokka|jacoco|kover|spotbugs|pmd|verify)\w*"
    r"|\w+(Check|Tests?)|jar|classes"
)
GRADLE_OTHER_TASK = re.compile(r"publish|deploy|upload|push|docker|image", re.I)
MAVEN_GOAL = re.compile(
    r"clean|validate|(test-)?compile|test|package|integration-test|verify|install"
    r"|\S+:(check\S*|verify|test|report|compare|analyze|enforce|javadoc|jar)"
)
MAVEN_VALUE_OPTIONS = re.compile(r" (-pl|--projects|-P|--activate-profiles|-s|--settings|-T|--threads|-D) \S+")
# Operands of task runners that are no task.
NO_TASK = re.compile(r"\d+|\$\(nproc\)|run-many|affected")


def is_check(call: Call, directory: Path) -> bool:
    """Whether a call is known to build, lint or test."""
    program = call.program
    if program in ("mvn", "mvnw"):
        goals = Call.parse(MAVEN_VALUE_OPTIONS.sub("", call.text)).operands
        return bool(goals) and all(map(MAVEN_GOAL.fullmatch, goals))
    if program in ("gradle", "gradlew"):
        names = [task.rpartition(":")[2] for task in call.operands]
        return bool(names) and all(GRADLE_TASK.fullmatch(name) and not GRADLE_OTHER_TASK.search(name) for name in names)
    if program == "cmake":
        return not {"--install", "install", "-E", "-P"}.intersection(call.arguments)
    if program == "tox":
        return all(map(_is_checking_name, call.tox_environments))
    if program == "nox":
        return all(map(_is_checking_name, call.operands))
    if program in ("node", "tsx"):
        return call.runs_tests or any(map(_is_checking_name, call.operands[:1]))
    if _is_checking_program(call):
        return True
    if program in PACKAGE_MANAGERS and _is_checking_program(Call.parse(" ".join(call.operands))):
        return True  # as in `pnpm playwright test`

    tasks = [task for task in call.tasks if not NO_TASK.fullmatch(task)]
    if program == "make" and not tasks:
        tasks = [read_makefile(directory).default_target() or "all"]
    is_told_more = any(map(OTHER_WORD.fullmatch, call.operands))  # as in `scripts/docs.py deploy`
    return bool(tasks) and all(map(_is_checking_name, tasks)) and not is_told_more


def _is_checking_program(call: Call) -> bool:
    if "/" in call.path and "bin/" not in call.path and call.program not in ("configure", "manage.py"):
        return False  # the project's own script, whatever its name is
    if call.program in SUBCOMMANDS:
        words = [word for word in call.arguments if not word.startswith(("-", "+"))]
        return bool(words) and bool(re.fullmatch(SUBCOMMANDS[call.program], words[0]))
    return call.program in PROGRAMS or call.program.endswith("lint")


def _is_checking_name(name: str) -> bool:
    words = re.split(r"[-_:/.]", name.lower())
    if any(map(OTHER_WORD.fullmatch, words)):
        return False
    has_python = any(map(PYTHON_FACTOR.fullmatch, name.split("-")))
    return (
        has_python or "pre-commit" in name or any(CHECKING_WORD.fullmatch(word) or word in PROGRAMS for word in words)
    )
