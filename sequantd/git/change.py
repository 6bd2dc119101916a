"""Sorts the files that a change touches by their part in it: source, tests, what runs the tests, and the rest."""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from sequantd.git.file_types import CI_AND_AGENT_CONFIG, DOCUMENTS, GENERATED, MANIFESTS, matching

# The harness: files that say which tests run, and how.
HARNESS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "tox.toml", "noxfile.py", "setup.cfg"),
    *("jest.config.*", "jest.setup.*", "vitest.*.*", "setupTests.*", ".mocharc*", "ava.config.*", "karma.conf.*"),
    *("playwright.config.*", "cypress.config.*", "nextest.toml", "phpunit.xml*", ".rspec", "junit-platform.properties"),
    *("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile", "Taskfile.y*ml", "Rakefile"),
    *("check.sh", "checks.sh", "check[-_]*.sh", "test*.sh", "lint*.sh", "ci.sh"),
    *(
        "/run[-_]test*",
        "/runtests*",
        "/script*/test*",
        "/script*/check",
        "/script*/check[-_.]*",
        "/script*/run[-_]test*",
    ),
)
SCRIPT_LISTS = ("package.json", "Makefile", "makefile", "GNUmakefile", "justfile", "tox.ini")  # they call scripts too
NOT_RUN_BY_TESTS = (*CI_AND_AGENT_CONFIG, *GENERATED, ".*", "*.pyi", "*.d.ts", "*.d.[cm]ts")
# What comes before a script's path where a shell runs it.
BEFORE_A_SCRIPT = r"(^|[;&|(]|\b\w+=\S* |\b(sh|bash|zsh|python[\d.]*|node|tsx|ruby|perl|run)( -\w+)* )[ \t@]*(\./)?"
JSON_ENTRY = re.compile(r'"([^"\n]+)": *"((?:[^"\\\n]|\\.)*)"')
# A rule of a Makefile or a justfile, or a variable there or in tox.ini, with the indented lines under it.
BLOCK = re.compile(r"^(\S[^:=\n]*)[:=].*((?:\n[ \t].*)+)", re.M)
CHECKING_TASK = re.compile(r"(?<![a-z])((pre|post)?test|check|lint|verify|cover|spec|unit|e2e|ci\b|commands)", re.I)
# The name of a script that only runs checks. Any other program that a check runs may be what is being checked.
CHECKING_SCRIPT = re.compile(r"(?<![a-z])(run)?(test|check|lint|verify|ci(?![a-z]))|^(?!build).*\.(ba)?sh$", re.I)
BUILDING_TASK = re.compile(r"(pre|post)?(build|compile|generate|install|prepare)\b")
SOURCE_DIRECTORIES = ("src/", "lib/")

# The parts of a manifest that belong to the harness. The rest, such as the dependencies, belongs to the source.
PACKAGE_JSON_HARNESS = ("scripts", "jest", "mocha", "ava", "tap", "c8", "nyc")
PYPROJECT_HARNESS = ("pytest", "tox", "nox", "coverage", "poe", "taskipy")  # tables under `tool`
PYPROJECT_PARTLY_HARNESS = {"hatch": "envs", "pdm": "scripts"}  # their other tables are about building and installing


@dataclass(frozen=True)
class Change:
    """The paths that differ between two commits, deleted ones included. Each is in one list."""

    tests: list[str]
    harness: list[str]
    manifests: list[str]
    documents: list[str]
    other: list[str]  # such as CI's configuration, and type stubs
    sources: list[str]

    @property
    def in_reading_order(self) -> list[list[str]]:
        """The lists, beginning with what a reviewer has to read first."""
        return [self.sources, self.tests, self.harness, self.manifests, self.other, self.documents]


def classify(paths: Sequence[str], test_patterns: Iterable[str], commands: str) -> Change:
    """Sort the changed paths. `commands` is the text of the checks, and of the files in `SCRIPT_LISTS`."""
    rest = list(paths)

    def take(found: Iterable[str]) -> list[str]:
        taken = set(found)
        rest[:] = [path for path in rest if path not in taken]
        return sorted(taken)

    tests = take(matching(rest, test_patterns))
    harness = take(matching(rest, HARNESS) + [path for path in rest if _is_run_by(commands, path)])
    manifests = take(matching(rest, MANIFESTS))
    documents = take(matching(rest, DOCUMENTS))
    other = take(matching(rest, NOT_RUN_BY_TESTS))
    return Change(tests, harness, manifests, documents, other, sources=rest)


def with_old_harness(path: str, old: str, new: str) -> str | None:
    """Return a manifest's new text with its old scripts and test settings, or None if those have not changed."""
    name = PurePosixPath(path).name
    try:
        if name == "package.json":
            return _package_json_with_old_harness(old.removeprefix("\ufeff"), new.removeprefix("\ufeff"))
        if name == "pyproject.toml":
            return _pyproject_with_old_harness(old, new)
    except (ValueError, AttributeError, TypeError):
        return old  # one of the two is not valid, so its parts cannot be told apart
    return None


def _package_json_with_old_harness(old: str, new: str) -> str | None:
    """Put back all but the scripts that build, which the new source may need. The indentation stays, for formatters."""
    package = json.loads(new)
    old_package = json.loads(old)
    for name, script in package.get("scripts", {}).items():
        if BUILDING_TASK.match(name):
            old_package.setdefault("scripts", {})[name] = script
    if not _copy_keys(PACKAGE_JSON_HARNESS, source=old_package, target=package):
        return None
    indent = re.search(r"^[ \t]+", new, re.M)
    return json.dumps(package, indent=indent[0] if indent else None, ensure_ascii=False) + "\n"


def _pyproject_with_old_harness(old: str, new: str) -> str | None:
    pyproject = tomllib.loads(new)
    old_tools = tomllib.loads(old).get("tool", {})
    tools = pyproject.setdefault("tool", {})
    changed = _copy_keys(PYPROJECT_HARNESS, source=old_tools, target=tools)
    for tool, key in PYPROJECT_PARTLY_HARNESS.items():
        if old_tools.get(tool, {}).get(key) != tools.get(tool, {}).get(key):
            changed = _copy_keys([key], source=old_tools.get(tool, {}), target=tools.setdefault(tool, {}))
    if not changed:
        return None
    return tomlkit.dumps(pyproject)


def _copy_keys(keys: Iterable[str], *, source: dict[str, Any], target: dict[str, Any]) -> bool:
    """Make these keys of `target` what they are in `source`. Return whether that changed anything."""
    differing = [key for key in keys if source.get(key) != target.get(key)]
    for key in differing:
        if key in source:
            target[key] = source[key]
        else:
            del target[key]
    return bool(differing)


def _is_run_by(commands: str, path: str) -> bool:
    """Return whether a file is a script that checks the project.

    The project's own program is not, though `main`, `start` or `make run` names it. If it counted as one, the base's
    tests would run on the base's version of it, and show no regression there.
    """
    if path not in commands or path.startswith(SOURCE_DIRECTORIES):
        return False
    if not CHECKING_SCRIPT.search(PurePosixPath(path).name):
        return False
    tasks = JSON_ENTRY.findall(commands)
    rest = JSON_ENTRY.sub("", commands)
    tasks += BLOCK.findall(rest)
    scripts = [BLOCK.sub(lambda block: block[0].removesuffix(block[2]), rest)]  # which leaves the checks themselves
    scripts += [script for name, script in tasks if CHECKING_TASK.search(name)]
    return bool(re.search(rf"{BEFORE_A_SCRIPT}{re.escape(path)}(?![\w./:-])", "\n".join(scripts), re.M))
