"""Guesses a repository's `setup`, `checks` and `tests.reports` from the files in its root, for `sequantctl init`."""

import glob
import os
import re
import shlex
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sequantd.errors import UserError
from sequantd.settings import junit_options
from sequantd.settings.files import parse
from sequantd.settings.linters import RUFF_ONLY_CHECKS, PackageScripts
from sequantd.settings.lockfiles import JAVASCRIPT, PYTHON, install_command
from sequantd.settings.makefiles import Makefile
from sequantd.userfile import read_user_file

CHECK_SCRIPTS = ("lint", "typecheck", "type-check", "build", "test")  # of a package.json, in the order to run them
MAKEFILE_NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make tries them
GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
FIXING_CHECK = "`{}` may fix files, and a check that changes files has not passed. Use a form of it that only checks."
FIXING_LINT_TARGET = "`make lint` changes files, so it was left out. Add a form of it that only checks."


@dataclass
class Detected:
    """The tools that a repository uses, and the commands to suggest for it."""

    tools: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    linters: list[str] = field(default_factory=list)  # among the checks; they stand in for a `make lint` that fixes
    notes: list[str] = field(default_factory=list)  # for the user
    reports: list[str] = field(default_factory=list)  # patterns for `tests.reports`
    report_setup: list[str] = field(default_factory=list)  # among the setup; the checks need it for their reports
    report_advice: list[str] = field(default_factory=list)  # how to get reports if a Makefile runs the tests

    def add_linter(self, command: str) -> None:
        self.checks.append(command)
        self.linters.append(command)

    def add_tests(self, suggestion: junit_options.Suggestion) -> None:
        self.setup += suggestion.setup
        self.checks += suggestion.checks
        self.notes += suggestion.notes
        self.reports += suggestion.reports
        self.report_setup += suggestion.setup
        self.report_advice += suggestion.advice


def detect(root: Path) -> Detected:
    """Suggests setup and check commands for the repository at `root`."""
    found = Detected()
    _detect_javascript(root, found)
    _detect_python(root, found)
    _detect_rust(root, found)
    _detect_go(root, found)
    _detect_java(root, found)
    # Last, because a Makefile's targets are what the project itself calls its checks, and replace the guesses above.
    _detect_make(root, found)
    return found


def _detect_javascript(root: Path, found: Detected) -> None:
    if not (root / "package.json").is_file():
        return
    package = parse(root / "package.json")
    install = install_command(root, JAVASCRIPT)
    tool = _javascript_tool(package, install)
    found.tools.append(tool)
    found.setup.append(install or f"{tool} install")

    scripts = _package_scripts(root, tool)
    usable = [name for name in CHECK_SCRIPTS if scripts.is_usable(name)]
    for name in usable:
        if name == "lint":
            found.add_linter(scripts.checking_command(name))
        elif name == "build":  # which may format what it generates, and would fail if it only checked that
            found.checks.append(f"{tool} run build")
            if scripts.fixes(name):
                found.notes.append(FIXING_CHECK.format(f"{tool} run build"))
        elif name == "test":
            dependencies = _table(package, "dependencies") | _table(package, "devDependencies")
            found.add_tests(junit_options.javascript_tests(root, scripts, dependencies))
        else:
            found.checks.append(scripts.checking_command(name))
    if tool == "pnpm" and "test" not in usable and (root / "pnpm-workspace.yaml").is_file():
        found.add_tests(junit_options.unchanged("pnpm -r --if-present run test", [junit_options.GENERAL_ADVICE]))


def _javascript_tool(package: dict[str, Any], locked_install: str | None) -> str:
    """The package manager: that of the lockfile, or else the one that package.json declares, or else npm."""
    if locked_install:
        return locked_install.split()[0]
    declared = str(package.get("packageManager", "")).partition("@")[0]
    if declared in ("pnpm", "yarn", "bun"):
        return declared
    return "npm"


def _detect_python(root: Path, found: Detected) -> None:
    pyproject_text, pyproject = _read_pyproject(root)
    requirements = sorted(path.name for path in root.glob("requirements*.txt") if path.is_file())
    if not (pyproject or requirements or (root / "setup.py").is_file()):
        return
    locked_install = install_command(root, PYTHON)
    tool = _python_tool(pyproject, locked_install)
    found.tools.append(tool)
    if tool == "pip":
        found.setup += _pip_setup(root, pyproject, requirements)
        prefix = ".venv/bin/"
    else:
        found.setup.append(_uv_or_poetry_setup(tool, pyproject, locked_install))
        prefix = f"{tool} run "

    requirements_texts = [read_user_file(root / name) for name in requirements]
    dependencies = "\n".join([pyproject_text, *requirements_texts])
    if re.search(r"""^ruff\b|["']ruff\b""", dependencies, re.M):  # a dependency, and not just `[tool.ruff]`
        found.add_linter(f"{prefix}ruff check {RUFF_ONLY_CHECKS}")
    tests = _python_tests(root, dependencies)
    if tests:
        found.checks.append(prefix + tests)


def _python_tool(pyproject: dict[str, Any], locked_install: str | None) -> str:
    """The package manager: that of the lockfile, or else one that pyproject.toml configures, or else pip."""
    if locked_install:
        return locked_install.split()[0]
    for name in ("uv", "poetry"):
        if name in _table(pyproject, "tool"):
            return name
    return "pip"


def _pip_setup(root: Path, pyproject: dict[str, Any], requirements: list[str]) -> list[str]:
    extras = _needed_extras(pyproject)
    groups = _needed_groups(pyproject)
    arguments = [f"-r {name}" for name in requirements if re.fullmatch(r"[\w.-]+", name)]  # safe without quotes
    if "project" in pyproject or (root / "setup.py").is_file():
        if extras:
            arguments.append(f"-e '.[{','.join(extras)}]'")
        else:
            arguments.append("-e .")
    arguments += [f"--group {name}" for name in groups]

    commands = ["python3 -m venv .venv"]
    if groups:
        commands.append(".venv/bin/pip install -q 'pip>=25.1'")  # the first with `--group`
    if arguments:
        commands.append(f".venv/bin/pip install -q {' '.join(arguments)}")
    return commands


def _uv_or_poetry_setup(tool: str, pyproject: dict[str, Any], locked_install: str | None) -> str:
    extras = _needed_extras(pyproject)
    groups = [name for name in _needed_groups(pyproject) if name != "dev"]  # both install that one by default
    if tool == "uv":
        words = [locked_install or "uv sync"]
        words += [f"--extra {name}" for name in extras]
        words += [f"--group {name}" for name in groups]
    else:
        words = [locked_install or "poetry install"]
        words += [f"--extras {name}" for name in extras]
        words += [f"--with {name}" for name in groups]
    return " ".join(words)


def _python_tests(root: Path, dependencies: str) -> str | None:
    """The command that runs the tests, if there seem to be any."""
    if re.search(r"\bpytest\b", dependencies) or (root / "pytest.ini").is_file():
        return "python -m pytest -q"
    if (root / "manage.py").is_file():
        return "python manage.py test"
    for directory in ("tests", "test"):
        if (root / directory).is_dir():
            return f"python -m unittest discover -s {directory}"
    return None


def _detect_rust(root: Path, found: Detected) -> None:
    if not (root / "Cargo.toml").is_file():
        return
    options = ""
    if (root / "Cargo.lock").is_file():
        options = " --locked"
    found.tools.append("cargo")
    found.setup.append(f"cargo fetch{options}")
    if not (root / ".config/nextest.toml").is_file():
        found.checks.append(f"cargo test --workspace{options}")
        return
    found.add_tests(junit_options.nextest_tests(f"--workspace{options}", _nextest_report(root)))
    # nextest does not run doctests, and `--doc` is an error where there is no library.
    if _has_rust_library(root):
        found.checks.append(f"cargo test --workspace{options} --doc")


def _nextest_report(root: Path) -> str | None:
    """A pattern for the report that the project has configured for nextest's default profile, if it has."""
    _, config = _read_toml(root / ".config/nextest.toml")
    name = _table(_table(_table(config, "profile"), "default"), "junit").get("path")
    if not name:
        return None
    store = _table(config, "store").get("dir", "target/nextest")
    path = os.path.relpath(root / str(store) / "default" / str(name), root)
    if path.startswith("../"):  # `tests.reports` takes only paths inside the repository
        return None
    return glob.escape(path)


def _has_rust_library(root: Path) -> bool:
    """Whether the package at `root`, or a member of its workspace, has a library that can have doctests."""
    _, manifest = _read_toml(root / "Cargo.toml")
    directories = [root]
    for member in _table(manifest, "workspace").get("members", []):
        # Unlike Path.glob, this takes any pattern, such as `.` or an absolute one.
        directories += [root / name for name in glob.glob(str(member), root_dir=root)]  # noqa: PTH207
    return any(_is_rust_library(directory) for directory in directories)


def _is_rust_library(directory: Path) -> bool:
    _, manifest = _read_toml(directory / "Cargo.toml")
    library = _table(manifest, "lib")
    has_source = "path" in library or (directory / "src/lib.rs").is_file()
    crate_types = library.get("crate-type", ["lib"])
    return has_source and any(kind in crate_types for kind in ("lib", "rlib", "proc-macro"))


def _detect_go(root: Path, found: Detected) -> None:
    if not (root / "go.mod").is_file():
        return
    found.tools.append("go")
    found.setup.append("go mod download")
    found.add_linter("go vet ./...")
    found.add_tests(junit_options.go_tests(root))


def _detect_java(root: Path, found: Detected) -> None:
    """Adds Maven or Gradle. Neither needs setup, as both download what they need when they run."""
    has_maven = (root / "pom.xml").is_file()
    has_gradle = any((root / name).is_file() for name in GRADLE_FILES)
    # A project with both would run the same tests twice. Its wrapper tells which one it uses.
    prefers_gradle = (root / "gradlew").is_file() and not (root / "mvnw").is_file()
    if has_gradle and (prefers_gradle or not has_maven):
        found.tools.append("gradle")
        found.add_tests(junit_options.gradle_tests(_wrapper_or(root / "gradlew", "gradle")))
    elif has_maven:
        found.tools.append("maven")
        found.add_tests(junit_options.maven_tests(_wrapper_or(root / "mvnw", "mvn")))


def _wrapper_or(wrapper: Path, program: str) -> str:
    """The command that runs the project's wrapper script, or the installed program if there is none."""
    if not wrapper.is_file():
        return program
    if os.access(wrapper, os.X_OK):
        return f"./{wrapper.name}"
    return f"bash {wrapper.name}"  # as when it was committed on Windows


def _detect_make(root: Path, found: Detected) -> None:
    """Replaces the checks with the Makefile's, if it has a `test` or `check` target."""
    paths = [root / name for name in MAKEFILE_NAMES if (root / name).is_file()]
    if not paths:
        return
    text = paths[0].read_text(encoding="utf-8-sig", errors="replace")
    makefile = Makefile(text, _package_scripts(root, "npm"), _ruff_fixes(root))
    test_target = next((name for name in ("test", "check") if name in makefile.prerequisites), None)
    if test_target is None:
        return
    found.tools.append("make")
    found.notes.clear()  # they are about checks that are replaced here
    found.setup = [command for command in found.setup if command not in found.report_setup]
    found.report_setup.clear()

    skipped = makefile.fixers_before(test_target)
    skip_options = [f"-o {shlex.quote(name)}" for name in skipped]  # `-o` keeps make from running a prerequisite
    tests = " ".join(["make", *skip_options, test_target])
    if makefile.fixes(test_target, skipped=skipped):
        found.notes.append(FIXING_CHECK.format(tests))
    found.notes += [junit_options.NO_REPORT.format(tests, advice) for advice in found.report_advice]

    if makefile.fixes("lint"):
        checking_target = makefile.checking_variant("lint")
        if checking_target:
            found.checks = [f"make {checking_target}", tests]
        else:
            found.notes.append(FIXING_LINT_TARGET)
            found.checks = [*found.linters, tests]
    elif "lint" in makefile.prerequisites and "lint" not in makefile.needed_by(test_target, skipped):
        found.checks = ["make lint", tests]
    else:
        found.checks = [tests]


def _package_scripts(root: Path, tool: str) -> PackageScripts:
    if not (root / "package.json").is_file():
        return PackageScripts({}, tool)
    scripts = _table(parse(root / "package.json"), "scripts")
    return PackageScripts({name: str(script) for name, script in scripts.items()}, tool)


def _ruff_fixes(root: Path) -> bool:
    """Whether ruff's configuration makes a plain `ruff check` fix files."""
    for name in (".ruff.toml", "ruff.toml"):
        if (root / name).is_file():
            return bool(re.search(r"^\s*fix(-only)?\s*=\s*true", read_user_file(root / name), re.M))
    _, pyproject = _read_pyproject(root)
    ruff = _table(_table(pyproject, "tool"), "ruff")
    return bool(ruff.get("fix") or ruff.get("fix-only"))


def _needed_extras(pyproject: dict[str, Any]) -> list[str]:
    return _needed_by_checks(_table(_table(pyproject, "project"), "optional-dependencies"))


def _needed_groups(pyproject: dict[str, Any]) -> list[str]:
    return _needed_by_checks(_table(pyproject, "dependency-groups"))


def _needed_by_checks(dependency_sets: dict[str, Any]) -> list[str]:
    """The names of the extras or groups that are for tests, or that hold pytest or ruff."""
    needed = []
    for name, dependencies in dependency_sets.items():
        if not re.fullmatch(r"\w[\w.-]*", name):  # it goes into a command without quotes
            continue
        if name in ("test", "tests") or re.search(r"\b(pytest|ruff)\b", str(dependencies)):
            needed.append(name)
    return needed


def _read_pyproject(root: Path) -> tuple[str, dict[str, Any]]:
    return _read_toml(root / "pyproject.toml")


def _read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    """The text of a TOML file and its parsed content, both empty if there is none."""
    if not path.exists():
        return "", {}
    text = read_user_file(path)
    try:
        return text, tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}", "Fix it first.") from error


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    """The table under a key, or an empty one if the key is missing or holds something else."""
    value = parent.get(key)
    if isinstance(value, dict):
        return value
    return {}
