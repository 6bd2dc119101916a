"""The default `setup`: a frozen install, which leaves the lockfile as it is."""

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
    return tuple(filter(None, (install_command(worktree, ecosystem) for ecosystem in (JAVASCRIPT, PYTHON))))


def install_command(root: Path, ecosystem: dict[str, str]) -> str | None:
    name = next((name for name in ecosystem if (root / name).is_file()), None)
    if name == "yarn.lock" and b"yarn lockfile v1" in (root / name).read_bytes()[:200]:
        return "yarn install --frozen-lockfile"
    return ecosystem.get(name or "")


def touches_dependencies(paths: Iterable[str]) -> bool:
    names = (path.rpartition("/")[2] for path in paths)
    return any(name in JAVASCRIPT or name in PYTHON or name.startswith("requirements") for name in names)
