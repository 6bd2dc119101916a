"""Guessing a repository's `setup` and `checks` from the files in its root, for `sequantctl init`."""

import re
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sequantd.errors import UserError
from sequantd.settings.files import parse
from sequantd.settings.linters import RUFF_ONLY_CHECKS, PackageScripts
from sequantd.settings.lockfiles import JAVASCRIPT, PYTHON, install_command
from sequantd.settings.makefiles import Makefile
from sequantd.userfile import read_user_file

SCRIPTS = ("lint", "typecheck", "type-check", "build", "test")
FIXING_CHECK = "`{}` may fix files, and a check that changes files has not passed. Use a form of it that only checks."


@dataclass
class Found:
    tools: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    linters: list[str] = field(default_factory=list)  # among the checks; they stand in for a `make lint` that fixes
    notes: list[str] = field(default_factory=list)  # for the user

    def add_linter(self, command: str) -> None:
        self.checks.append(command)
        self.linters.append(command)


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
    scripts = _scripts(root, tool)
    usable = [name for name in SCRIPTS if scripts.is_usable(name)]
    found.tools.append(tool)
    found.setup.append(install or f"{tool} install")
    for name in usable:
        if name == "lint":
            found.add_linter(scripts.checking_command(name))
        elif name == "build":  # which may format what it generates, and would fail if it only checked that
            found.checks.append(f"{tool} run build")
            if scripts.fixes(name):
                found.notes.append(FIXING_CHECK.format(f"{tool} run build"))
        else:
            found.checks.append(scripts.checking_command(name))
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
        wanted = [f"-r {name}" for name in requirements if re.fullmatch(r"[\w.-]+", name)]
        if "project" in project or (root / "setup.py").is_file():
            wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
        wanted += [f"--group {name}" for name in groups]
        found.setup.append("python3 -m venv .venv")
        if groups:
            found.setup.append(".venv/bin/pip install -q 'pip>=25.1'")
        if wanted:
            found.setup.append(f".venv/bin/pip install -q {' '.join(wanted)}")
    else:
        extra, group = ("--extra", "--group") if tool == "uv" else ("--extras", "--with")
        options = [*(f"{extra} {name}" for name in extras), *(f"{group} {name}" for name in groups if name != "dev")]
        found.setup.append(" ".join([locked or {"uv": "uv sync"}.get(tool, "poetry install"), *options]))

    run = ".venv/bin/" if tool == "pip" else f"{tool} run "
    mentioned = "\n".join([text, *(read_user_file(root / name) for name in requirements)])
    found.tools.append(tool)
    if re.search(r"""^ruff\b|["']ruff\b""", mentioned, re.M):
        found.add_linter(f"{run}ruff check {RUFF_ONLY_CHECKS}")
    if re.search(r"\bpytest\b", mentioned) or (root / "pytest.ini").is_file():
        found.checks.append(f"{run}python -m pytest -q")
    elif (root / "manage.py").is_file():
        found.checks.append(f"{run}python manage.py test")
    elif directory := next((name for name in ("tests", "test") if (root / name).is_dir()), None):
        found.checks.append(f"{run}python -m unittest discover -s {directory}")


def _compiled(root: Path, found: Found) -> None:
    if (root / "Cargo.toml").is_file():
        locked = " --locked" if (root / "Cargo.lock").is_file() else ""
        found.tools.append("cargo")
        found.setup.append(f"cargo fetch{locked}")
        found.checks.append(f"cargo test --workspace{locked}")
    if (root / "go.mod").is_file():
        found.tools.append("go")
        found.setup.append("go mod download")
        found.add_linter("go vet ./...")
        found.checks.append("go test ./...")


def _make(root: Path, found: Found) -> None:
    path = next((root / name for name in ("GNUmakefile", "makefile", "Makefile") if (root / name).is_file()), None)
    if path is None:
        return
    makefile = Makefile(path.read_text("utf-8-sig", "replace"), _scripts(root, "npm"), _ruff_fixes(root))
    main = next((name for name in ("test", "check") if name in makefile.prerequisites), None)
    if main is None:
        return
    found.tools.append("make")
    found.notes.clear()  # they are about checks that are replaced here
    skipped = makefile.fixers_before(main)
    # `-o` keeps make from running a target as a prerequisite.
    tests = " ".join(["make", *(f"-o {shlex.quote(name)}" for name in skipped), main])
    if makefile.fixes(main, skipped=skipped):
        found.notes.append(FIXING_CHECK.format(tests))
    if not makefile.fixes("lint"):
        needs_lint = "lint" in makefile.prerequisites and "lint" not in makefile.needed_by(main, skipped)
        found.checks = ["make lint", tests] if needs_lint else [tests]
        return

    sibling = makefile.checking_sibling("lint")
    if sibling is None:
        found.notes.append("`make lint` changes files, so it was left out. Add a form of it that only checks.")
    found.checks = [f"make {sibling}", tests] if sibling else [*found.linters, tests]


def _scripts(root: Path, tool: str) -> PackageScripts:
    package = parse(root / "package.json") if (root / "package.json").is_file() else {}
    scripts = {name: str(script) for name, script in _table(package, "scripts").items()}
    return PackageScripts(scripts, tool)


def _ruff_fixes(root: Path) -> bool:
    """Whether ruff's configuration makes a plain `ruff check` fix files."""
    for name in (".ruff.toml", "ruff.toml"):
        if (root / name).is_file():
            return bool(re.search(r"^\s*fix(-only)?\s*=\s*true", read_user_file(root / name), re.M))
    _, project = _pyproject(root)
    ruff = _table(_table(project, "tool"), "ruff")
    return bool(ruff.get("fix") or ruff.get("fix-only"))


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
        raise UserError(f"{path} is not valid TOML: {error}", "Fix it first.") from error


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}
