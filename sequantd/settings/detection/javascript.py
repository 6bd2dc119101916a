"""Suggests commands from a package.json."""

from pathlib import Path
from typing import Any

from sequantd.settings.detection import junit_options
from sequantd.settings.detection.detected import Detected
from sequantd.settings.detection.linters import FIXING_CHECK, PackageScripts
from sequantd.settings.detection.project_files import read_json, table
from sequantd.settings.lockfiles import JAVASCRIPT, declared_package_manager, find_lockfile, javascript_install

MANIFEST = "package.json"
# What projects call the script that checks types, the likeliest first.
TYPE_SCRIPTS = (
    *("typecheck", "type-check", "check-types", "check:types", "test:types", "lint:types", "types:check"),
    *("types", "tsc"),
)


def detect(root: Path, found: Detected) -> None:
    if not (root / MANIFEST).is_file():
        return
    scripts = package_scripts(root)
    tool = scripts.tool
    found.tools.append(tool)
    add_install(root, found)

    if scripts.is_usable("lint"):
        found.add_linter(scripts.checking_command("lint"), MANIFEST)
    type_check = []
    type_script = next((name for name in TYPE_SCRIPTS if scripts.is_usable(name)), None)
    if type_script:
        type_check.append(scripts.checking_command(type_script))
    build = []
    if scripts.is_usable("build"):  # which may format what it generates, and would fail if it only checked that
        build.append(f"{tool} run build")
        if scripts.fixes("build"):
            found.notes.append(FIXING_CHECK.format(f"{tool} run build"))
    # A workspace's packages see each other's types only once they are built.
    in_order = [*build, *type_check] if is_workspace(root) else [*type_check, *build]
    for command in in_order:
        found.add_check(command, MANIFEST)

    if scripts.is_usable("test"):
        found.add_tests(junit_options.javascript_tests(root, scripts, dependencies(root)), MANIFEST)
    elif is_workspace(root):
        command = _workspace_tests(root, tool)
        found.add_tests(junit_options.unchanged(command, [junit_options.GENERAL_ADVICE]), MANIFEST)


def add_install(root: Path, found: Detected) -> None:
    """Adds the install, and says which lockfiles belong to another package manager."""
    tool = package_manager(root)
    lockfile = find_lockfile(root, JAVASCRIPT, tool)
    source = lockfile or MANIFEST
    if declared_package_manager(root):
        source = f"{MANIFEST}, which names {tool}"
    found.add_setup(javascript_install(root, tool), source)
    for name, command in JAVASCRIPT.items():
        if (root / name).is_file() and command.split()[0] != tool:
            found.leave_out(f"`{command}`", name, f"the project uses {tool}")


def package_manager(root: Path) -> str:
    """Returns the package manager that package.json declares, or else that of the lockfile, or else npm."""
    return javascript_install(root, declared_package_manager(root)).split()[0]


def package_scripts(root: Path, tool: str | None = None) -> PackageScripts:
    """Returns the scripts of the package in `root`, to be run with `tool` or else with the project's own."""
    scripts = table(read_json(root / MANIFEST), "scripts")
    return PackageScripts(
        {name: script for name, script in scripts.items() if isinstance(script, str)}, tool or package_manager(root)
    )


def dependencies(root: Path) -> dict[str, Any]:
    package = read_json(root / MANIFEST)
    return table(package, "dependencies") | table(package, "devDependencies")


def is_workspace(root: Path) -> bool:
    return (root / "pnpm-workspace.yaml").is_file() or "workspaces" in read_json(root / MANIFEST)


def _workspace_tests(root: Path, tool: str) -> str:
    """The command that runs the `test` script of each package in the workspace."""
    if tool == "yarn" and "--frozen-lockfile" in javascript_install(root, tool):  # Yarn 1
        return "yarn workspaces run test"
    return {
        "npm": "npm run test --workspaces --if-present",
        "pnpm": "pnpm -r --if-present run test",
        "yarn": "yarn workspaces foreach --all run test",
        "bun": "bun run --filter '*' test",
    }[tool]
