"""Chooses the default `setup`: a frozen install with the package manager that a project declares or has locked."""

import re
from collections.abc import Iterable
from pathlib import Path

from sequantd.errors import UserError
from sequantd.settings.files import parse

# Where a project declares no package manager, the first lockfile that exists decides.
JAVASCRIPT = {
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --immutable",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
PYTHON = {"uv.lock": "uv sync --frozen", "poetry.lock": "poetry install"}
PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")


def default_setup(worktree: Path) -> tuple[str, ...]:
    """Returns the install command for each ecosystem that has a lockfile."""
    commands = []
    if find_lockfile(worktree, JAVASCRIPT):
        commands.append(javascript_install(worktree, declared_package_manager(worktree)))
    python_lockfile = find_lockfile(worktree, PYTHON)
    if python_lockfile:
        commands.append(PYTHON[python_lockfile])
    return tuple(commands)


def declared_package_manager(root: Path) -> str | None:
    """Returns the package manager that package.json names in `packageManager`, or else in `devEngines`."""
    try:
        package = parse(root / "package.json")
    except UserError:
        return None  # the install says what is wrong with the file
    match package:
        case {"packageManager": str(declared)}:
            name = re.sub(r"^\^|@.*", "", declared.strip())
        case {"devEngines": {"packageManager": {"name": str(name)} | [{"name": str(name)}, *_]}}:
            pass
        case _:
            return None
    return name if name in PACKAGE_MANAGERS else None


def javascript_install(root: Path, tool: str | None) -> str:
    """Returns the command that installs with `tool`. Without one, the lockfile chooses it, or else it is npm."""
    lockfile = find_lockfile(root, JAVASCRIPT, tool)
    if lockfile is None:
        return f"{tool or 'npm'} install"
    if lockfile == "yarn.lock" and b"yarn lockfile v1" in (root / lockfile).read_bytes()[:200]:
        return "yarn install --frozen-lockfile"  # Yarn 1 has no `--immutable`
    return JAVASCRIPT[lockfile]


def find_lockfile(root: Path, ecosystem: dict[str, str], tool: str | None = None) -> str | None:
    """Returns the name of the ecosystem's first lockfile in `root`. With `tool`, only that one's lockfiles count."""
    for name, command in ecosystem.items():
        if tool in (None, command.split()[0]) and (root / name).is_file():
            return name
    return None


def touches_dependencies(paths: Iterable[str]) -> bool:
    """Whether any of the paths is a lockfile or a requirements file, in any directory."""
    names = (path.rpartition("/")[2] for path in paths)
    return any(name in JAVASCRIPT or name in PYTHON or name.startswith("requirements") for name in names)
