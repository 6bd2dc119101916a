"""Finds the type checkers that a project configures, and how to run each."""

import re
from pathlib import Path
from typing import Any

from sequantd.settings.detection import javascript, python
from sequantd.settings.detection.detected import ConfiguredTool
from sequantd.settings.detection.project_files import read_ini, read_json, read_toml, table
from sequantd.settings.lockfiles import javascript_install

# Each with its own configuration file and its command.
PYTHON_CHECKERS = {
    "pyright": ("pyrightconfig.json", "pyright"),
    "basedpyright": ("pyrightconfig.json", "basedpyright"),
    "ty": ("ty.toml", "ty check"),
    "pyrefly": ("pyrefly.toml", "pyrefly check"),
}
# Settings that only tell an editor where the packages are.
EDITOR_SETTINGS = {"venv", "venvPath", "extraPaths", "pythonPath"}
# By the package that brings it. The first that a project has understands all of its files.
TYPESCRIPT_CHECKERS = {
    "svelte-check": "svelte-check",
    "vue-tsc": "vue-tsc --noEmit",
    "typescript": "tsc --noEmit",
    "@typescript/native-preview": "tsgo --noEmit",
}
EXEC_PREFIXES = {"npm": "npm exec --", "pnpm": "pnpm exec", "yarn": "yarn run", "bun": "bun run"}
NOT_THE_PRODUCT = ("tests", "test", "docs", "examples", "benchmarks")


def configured(root: Path) -> list[ConfiguredTool]:
    return [*_python_checkers(root), *_javascript_checkers(root)]


def _python_checkers(root: Path) -> list[ConfiguredTool]:
    project = python.read_project(root)
    in_pyproject = table(read_toml(root / "pyproject.toml"), "tool")
    commands = {}  # by checker, its source and its command

    mypy_source, mypy_settings = _mypy_configuration(root, in_pyproject)
    if mypy_source:
        commands["mypy"] = (mypy_source, " ".join(["mypy", *_mypy_paths(root, mypy_settings)]))
    for name, (file, command) in PYTHON_CHECKERS.items():
        if name in in_pyproject:
            commands[name] = ("pyproject.toml", command)
        elif (root / file).is_file():
            commands[name] = (file, command)

    # The two read each other's configuration.
    if "pyright" in commands and project.installs("basedpyright"):
        commands["basedpyright"] = (commands.pop("pyright")[0], "basedpyright")
    elif "basedpyright" not in in_pyproject:
        commands.pop("basedpyright", None)
    pyright_settings = table(in_pyproject, "pyright") | read_json(root / "pyrightconfig.json")
    if not project.installs("pyright") and set(pyright_settings) <= EDITOR_SETTINGS:
        commands.pop("pyright", None)

    return [
        ConfiguredTool(name, source, project.setup_for([name]), project.run(command, [name]), frozenset({name}))
        for name, (source, command) in commands.items()
    ]


def _mypy_configuration(root: Path, in_pyproject: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The file that configures mypy, in the order that mypy looks, and the settings in it."""
    for name in ("mypy.ini", ".mypy.ini"):
        if (root / name).is_file():
            return name, read_ini(root / name).get("mypy", {})
    if "mypy" in in_pyproject:
        return "pyproject.toml", table(in_pyproject, "mypy")
    setup_cfg = read_ini(root / "setup.cfg")
    if "mypy" in setup_cfg:
        return "setup.cfg", setup_cfg["mypy"]
    return None, {}


def _mypy_paths(root: Path, settings: dict[str, Any]) -> list[str]:
    """What to have mypy check: nothing more if its settings say, and else the project's packages."""
    if {"files", "packages", "modules"}.intersection(settings):
        return []
    if (root / "src").is_dir():
        return ["src"]
    packages = sorted(path.parent.name for path in root.glob("*/__init__.py"))
    packages = [name for name in packages if re.fullmatch(r"\w+", name) and name not in NOT_THE_PRODUCT]
    return packages or ["."]


def _javascript_checkers(root: Path) -> list[ConfiguredTool]:
    dependencies = javascript.dependencies(root)
    tool = javascript.package_manager(root)
    setup = [javascript_install(root, tool)]
    found = []

    commands = [command for package, command in TYPESCRIPT_CHECKERS.items() if package in dependencies]
    if commands and (root / "tsconfig.json").is_file():
        command = commands[0]
        if "references" in read_json(root / "tsconfig.json"):  # whose projects only `--build` checks
            command = command.replace("--noEmit", "--build")
        programs = frozenset(each.split()[0] for each in TYPESCRIPT_CHECKERS.values())
        name = command.split()[0]
        found.append(ConfiguredTool(name, "tsconfig.json", setup, f"{EXEC_PREFIXES[tool]} {command}", programs))
    if "flow-bin" in dependencies and (root / ".flowconfig").is_file():
        check = f"{EXEC_PREFIXES[tool]} flow check"
        found.append(ConfiguredTool("flow", ".flowconfig", setup, check, frozenset({"flow"})))
    return found
