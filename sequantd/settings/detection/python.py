"""Suggests commands for a Python project, and runs them in the environment that its setup makes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sequantd.settings.detection import tox
from sequantd.settings.detection.detected import Detected
from sequantd.settings.detection.linters import RUFF_ONLY_CHECKS
from sequantd.settings.detection.makefiles import read_makefile
from sequantd.settings.detection.project_files import read_ini, read_text, read_toml, table
from sequantd.settings.lockfiles import PYTHON, find_lockfile

VENV = ".venv"
# Packages that checks run, each of which has the name of its program.
CHECK_TOOLS = (
    *("pytest", "coverage", "tox", "pre-commit", "ruff", "flake8", "pylint", "black", "isort"),
    *("mypy", "pyright", "basedpyright", "pyrefly", "ty"),
)
REQUIREMENTS_FILES = (
    *("requirements*.txt", "dev[-_]requirements.txt", "test[-_]requirements.txt", "tests/requirements.txt"),
    *(f"requirements/{name}.txt" for name in ("base", "dev", "development", "test", "tests", "testing", "lint")),
)
PIP_WITH_GROUPS = "'pip>=25.1'"  # the first with `--group`


@dataclass(frozen=True)
class PythonProject:
    """How a project's packages are installed, and how a command gets to use them."""

    tool: str  # pip, uv or poetry
    source: str  # the file that says so. Empty if the repository is no Python project
    setup: list[str]
    requirements: str  # the text of what the setup installs

    def installs(self, package: str) -> bool:
        return _mentions(self.requirements, package)

    def run(self, command: str, needs: Iterable[str] = ()) -> str:
        """Returns the command, run in the project's environment. `setup_for` has to be given the same `needs`."""
        if self.tool == "pip":
            return f"{activation(VENV)} {command}"
        options = []
        if self.tool == "uv":  # which would remove an undeclared package at the next `uv sync`
            options = [f"--with {package}" for package in self._missing(needs)]
        return " ".join([self.tool, "run", *options, command])

    def setup_for(self, needs: Iterable[str]) -> list[str]:
        """Returns the setup, and then what installs the needed packages that the project does not declare."""
        missing = " ".join(self._missing(needs))
        if not missing or self.tool == "uv":
            return self.setup
        if self.tool == "poetry":
            return [*self.setup, f"poetry run pip install -q {missing}"]
        return [*self.setup, f"{VENV}/bin/pip install -q {missing}"]

    def _missing(self, needs: Iterable[str]) -> list[str]:
        return [package for package in needs if not self.installs(package)]


def activation(venv: str) -> str:
    """Returns the assignment with which `python` and `pytest` are a virtual environment's, in scripts too."""
    return f'PATH="$PWD/{venv}/bin:$PATH"'


def make_venv(venv: str) -> str:
    return f"python3 -m venv {venv}"


def detect(root: Path, found: Detected) -> None:
    project = read_project(root)
    tox_config = tox.read_config(root)
    if not project.source and tox_config is None:
        return
    found.tools.append(project.tool)
    for command in project.setup:
        found.add_setup(command, project.source or "tox")

    def add_check(command: str, needs: list[str], source: str) -> None:
        for each in project.setup_for(needs):
            found.add_setup(each, source)
        found.add_check(command, source)

    if tox_config and tox_config.has_tests and not read_makefile(root).test_target():
        found.tools.append("tox")
        needs = ["tox", "tox-uv"] if tox_config.needs_uv else ["tox"]
        for environment in tox_config.default_environments():
            command = project.run(f"tox -e {environment}", needs)
            if tox_config.runs_pytest(environment):
                command = tox_config.with_reports(command)
            add_check(command, needs, tox_config.source)
        return

    if project.installs("ruff"):
        program = f"{VENV}/bin/ruff" if project.tool == "pip" else project.run("ruff")
        found.add_linter(f"{program} check {RUFF_ONLY_CHECKS}", project.source)
    if _uses_pytest(root, project):
        add_check(project.run("python -m pytest -q", ["pytest"]), ["pytest"], project.source)
    elif (root / "manage.py").is_file():
        found.add_check(project.run("python manage.py test"), "manage.py")
    else:
        for directory in _test_directories(root)[:1]:
            found.add_check(project.run(f"python -m unittest discover -s {directory}"), f"{directory}/")


def read_project(root: Path) -> PythonProject:
    """Returns the project in `root`. Where there is none, its setup only makes an empty virtual environment."""
    pyproject = read_toml(root / "pyproject.toml")
    lockfile = find_lockfile(root, PYTHON)
    tool = _package_manager(pyproject, lockfile)
    extras = _needed_by_checks(_extras(root, pyproject))
    groups = _needed_by_checks(table(pyproject, "dependency-groups"))
    declared = [table(pyproject, "project").get("dependencies"), *extras.values(), *groups.values()]
    if tool == "pip":
        return _pip_project(root, pyproject, list(extras), list(groups), str(declared))

    words = [PYTHON[lockfile] if lockfile else {"uv": "uv sync", "poetry": "poetry install"}[tool]]
    other_groups = [name for name in groups if name != "dev"]  # both install that one by default
    if tool == "uv":
        words += [f"--extra {name}" for name in extras]
        words += [f"--group {name}" for name in other_groups]
        declared.append(table(pyproject, "tool", "uv").get("dev-dependencies"))
    else:
        poetry = table(pyproject, "tool", "poetry")
        optional = {name: group for name, group in table(poetry, "group").items() if table(group).get("optional")}
        words += [f"--extras {name}" for name in extras]
        words += [f"--with {name}" for name in dict.fromkeys([*other_groups, *_needed_by_checks(optional)])]
        declared += [poetry.get(key) for key in ("dependencies", "dev-dependencies", "group")]
    return PythonProject(tool, lockfile or "pyproject.toml", [" ".join(words)], str(declared))


def _package_manager(pyproject: dict[str, Any], lockfile: str | None) -> str:
    """That of the lockfile, or else one that pyproject.toml configures, or else pip."""
    if lockfile:
        return PYTHON[lockfile].split()[0]
    for name in ("uv", "poetry"):
        if name in table(pyproject, "tool"):
            return name
    return "pip"


def _pip_project(
    root: Path, pyproject: dict[str, Any], extras: list[str], groups: list[str], declared: str
) -> PythonProject:
    paths = [path for pattern in REQUIREMENTS_FILES for path in sorted(root.glob(pattern)) if path.is_file()]
    names = [str(path.relative_to(root)) for path in paths]
    names = [name for name in names if re.fullmatch(r"[\w./-]+", name)]  # safe without quotes
    arguments = [f"-r {name}" for name in names]
    is_package = "project" in pyproject or "build-system" in pyproject or (root / "setup.py").is_file()
    if is_package and extras:
        arguments.append(f"-e '.[{','.join(extras)}]'")
    elif is_package:
        arguments.append("-e .")
    arguments += [f"--group {name}" for name in groups]

    setup = [make_venv(VENV)]
    if groups:
        setup.append(f"{VENV}/bin/pip install -q {PIP_WITH_GROUPS}")
    if arguments:
        setup.append(f"{VENV}/bin/pip install -q {' '.join(arguments)}")
    sources = [name for name in ("pyproject.toml", "setup.py", *names) if (root / name).is_file()]
    texts = [re.sub(r"#.*", "", read_text(root / name)) for name in names]
    return PythonProject("pip", ", ".join(sources), setup, "\n".join([declared, *texts]))


def _extras(root: Path, pyproject: dict[str, Any]) -> dict[str, Any]:
    """The extras by name, from wherever the project declares them."""
    _, _, after_keyword = read_text(root / "setup.py").partition("extras_require")
    literal = after_keyword.partition("}")[0]
    in_setup_py = dict(re.findall(r"""["']([\w-]+)["']\s*:\s*(\[.*?["',\s]\])""", literal, re.S))
    in_setup_cfg = read_ini(root / "setup.cfg").get("options.extras_require", {})
    return in_setup_py | in_setup_cfg | table(pyproject, "project", "optional-dependencies")


def _needed_by_checks(dependency_sets: dict[str, Any]) -> dict[str, Any]:
    """The extras or groups that are for tests, or that hold a program which checks run."""
    needed = {}
    for name, dependencies in dependency_sets.items():
        if not re.fullmatch(r"\w[\w.-]*", name):  # it goes into a command without quotes
            continue
        has_tool = any(_mentions(str(dependencies), package) for package in CHECK_TOOLS)
        if has_tool or name in ("test", "tests", "testing"):
            needed[name] = str(dependencies).replace("\n", " ")
    return needed


def _mentions(requirements: str, package: str) -> bool:
    """Whether the text names the package. A plugin of pytest's or tox's brings that along."""
    plugin = r"([-_][\w-]+)?" if package in ("pytest", "tox") else ""
    return bool(re.search(rf"(?<![\w.-]){re.escape(package)}{plugin}(?![\w.-])", requirements, re.I))


def _uses_pytest(root: Path, project: PythonProject) -> bool:
    own_files = ("pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py", "test/conftest.py")
    if project.installs("pytest") or any((root / name).is_file() for name in own_files):
        return True
    if any(re.search(r"\bpytest\b", read_text(root / name)) for name in ("pyproject.toml", "setup.cfg", "tox.ini")):
        return True
    # unittest would not find tests that are plain functions.
    tests = (path for directory in _test_directories(root) for path in (root / directory).glob("test*.py"))
    return any(re.search(r"^(def test|import pytest)", read_text(path), re.M) for path in tests)


def _test_directories(root: Path) -> list[str]:
    return [name for name in ("tests", "test") if (root / name).is_dir()]
