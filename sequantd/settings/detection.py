"""Guessing a repository's `setup` and `checks` from the files in its root, for `sequantctl init`."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sequantd.errors import Refusal
from sequantd.settings.files import parse
from sequantd.settings.lockfiles import JAVASCRIPT, PYTHON, install_command
from sequantd.userfile import read_user_file

SCRIPTS = ("lint", "typecheck", "type-check", "build", "test")
NEVER_ENDS_OR_NEVER_PASSES = re.compile(r"no test specified|--watch(All)?(\s|$)|\bcypress open\b")


@dataclass
class Found:
    tools: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)


def detect(root: Path) -> Found:
    """A Makefile's targets are what the project itself calls its checks, so they take the place of our guesses."""
    found = Found()
    detectors: tuple[Callable[[Path, Found], None], ...] = (_javascript, _python, _compiled, _make)
    for detector in detectors:
        detector(root, found)
    return found


def _javascript(root: Path, found: Found) -> None:
    if not (root / "package.json").is_file():
        return
    package, install = parse(root / "package.json"), install_command(root, JAVASCRIPT)
    declared = str(package.get("packageManager", "")).partition("@")[0]
    tool = install.split()[0] if install else declared if declared in ("pnpm", "yarn", "bun") else "npm"
    scripts = _table(package, "scripts")
    usable = [name for name in SCRIPTS if name in scripts and not NEVER_ENDS_OR_NEVER_PASSES.search(str(scripts[name]))]
    found.tools.append(tool)
    found.setup.append(install or f"{tool} install")
    found.checks += [f"{tool} run {name}" for name in usable]
    if tool == "pnpm" and "test" not in usable and (root / "pnpm-workspace.yaml").is_file():
        found.checks.append("pnpm -r --if-present run test")


def _python(root: Path, found: Found) -> None:
    text, project = _pyproject(root)
    requirements = sorted(path.name for path in root.glob("requirements*.txt") if path.is_file())
    if not (project or requirements or (root / "setup.py").is_file()):
        return
    tables = _table(project, "tool")
    extras = _with_our_tools(_table(_table(project, "project"), "optional-dependencies"))
    groups = _with_our_tools(_table(project, "dependency-groups"))
    locked = install_command(root, PYTHON)
    tool = locked.split()[0] if locked else next((name for name in ("uv", "poetry") if name in tables), "pip")
    if tool == "pip":
        itself = f"-e '.[{','.join(extras)}]'" if extras else "-e ."
        installable = "project" in project or (root / "setup.py").is_file()
        wanted = [f"-r {name}" for name in requirements if re.fullmatch(r"[\w.-]+", name)] + [itself] * installable
        wanted += [f"--group {name}" for name in groups]
        found.setup += [
            "python3 -m venv .venv",
            *[".venv/bin/pip install -q 'pip>=25.1'"] * bool(groups),
            *[f".venv/bin/pip install -q {' '.join(wanted)}"] * bool(wanted),
        ]
    else:
        extra, group = ("--extra", "--group") if tool == "uv" else ("--extras", "--with")
        options = [*(f"{extra} {name}" for name in extras), *(f"{group} {name}" for name in groups if name != "dev")]
        found.setup.append(" ".join([locked or {"uv": "uv sync"}.get(tool, "poetry install"), *options]))

    run = ".venv/bin/" if tool == "pip" else f"{tool} run "
    mentioned = "\n".join([text, *(read_user_file(root / name) for name in requirements)])
    found.tools.append(tool)
    found.checks += [f"{run}ruff check"] * bool(re.search(r"""^ruff\b|["']ruff\b""", mentioned, re.M))
    if re.search(r"\bpytest\b", mentioned) or (root / "pytest.ini").is_file():
        found.checks.append(f"{run}python -m pytest -q")
    elif (root / "manage.py").is_file():
        found.checks.append(f"{run}python manage.py test")
    elif directory := next((name for name in ("tests", "test") if (root / name).is_dir()), None):
        found.checks.append(f"{run}python -m unittest discover -s {directory}")


def _compiled(root: Path, found: Found) -> None:
    if (root / "Cargo.toml").is_file():
        locked = " --locked" * (root / "Cargo.lock").is_file()
        found.tools.append("cargo")
        found.setup.append(f"cargo fetch{locked}")
        found.checks.append(f"cargo test --workspace{locked}")
    if (root / "go.mod").is_file():
        found.tools.append("go")
        found.setup.append("go mod download")
        found.checks += ["go vet ./...", "go test ./..."]


def _make(root: Path, found: Found) -> None:
    makefile = next((root / name for name in ("GNUmakefile", "makefile", "Makefile") if (root / name).is_file()), None)
    rules = re.findall(r"^([\w -]+):(?![:=])(.*)", makefile.read_text("utf-8-sig", "replace") if makefile else "", re.M)
    needs = {target: rest.split() for targets, rest in rules for target in targets.split()}
    if main := next((name for name in ("test", "check") if name in needs), None):
        found.tools.append("make")
        found.checks = ["make lint"] * ("lint" in needs and "lint" not in needs[main]) + [f"make {main}"]


def _with_our_tools(sets: dict[str, Any]) -> list[str]:
    """The extras or groups that the checks need."""
    named = (name for name in sets if re.fullmatch(r"\w[\w.-]*", name))
    return [name for name in named if name in ("test", "tests") or re.search(r"\b(pytest|ruff)\b", str(sets[name]))]


def _pyproject(root: Path) -> tuple[str, dict[str, Any]]:
    path = root / "pyproject.toml"
    text = read_user_file(path) if path.exists() else ""
    try:
        return text, tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path} is not valid TOML: {error}", "Mend it first.") from error


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}
