"""Chooses the default `setup` by a project's lockfiles: a frozen install, which leaves them as they are."""

from collections.abc import Iterable
from pathlib import Path

# Per ecosystem, the first lockfile that exists decides.
JAVASCRIPT = {
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --immutable",
    "package-lock.json": "npm ci",
}
PYTHON = {"uv.lock": "uv sync --frozen", "poetry.lock": "poetry install"}


def default_setup(worktree: Path) -> tuple[str, ...]:
    """Returns the install command for each ecosystem that has a lockfile."""
    commands = [install_command(worktree, JAVASCRIPT), install_command(worktree, PYTHON)]
    return tuple(command for command in commands if command)


def install_command(root: Path, ecosystem: dict[str, str]) -> str | None:
    """Returns the install command for the ecosystem's first lockfile in `root`, or None if it has none."""
    for name, command in ecosystem.items():
        lockfile = root / name
        if not lockfile.is_file():
            continue
        if name == "yarn.lock" and b"yarn lockfile v1" in lockfile.read_bytes()[:200]:
            return "yarn install --frozen-lockfile"  # Yarn 1 has no `--immutable`
        return command
    return None


def touches_dependencies(paths: Iterable[str]) -> bool:
    """Whether any of the paths is a lockfile or a requirements file, in any directory."""
    names = (path.rpartition("/")[2] for path in paths)
    return any(name in JAVASCRIPT or name in PYTHON or name.startswith("requirements") for name in names)
