"""Classifies files: documents, manifests, configuration of CI or of an agent, and installed dependencies."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from dulwich.ignore import IgnoreFilter

DOCUMENTS = ("*.md", "*.mdx", "*.rst", "*.adoc", "/docs/", "/doc/", "CHANGELOG*", "LICENSE*")
GENERATED = ("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "go.sum", "*.min.js", "*.map")
# Changes to these seldom conflict for real, or are made again by a tool, so triage finds no collision in them.
NEVER_COLLIDE = (*GENERATED, "CHANGELOG*", "CHANGES*", "changelog.*")
# The files that say which dependencies and tools are installed.
MANIFESTS = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "*.lockfile"),
    *("package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc*", ".nvmrc", ".node-version", "/patches/"),
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", ".python-version", "environment.y*ml"),
    *("*requirements*.txt", "*requirements*.in", "constraints*.txt", "**/requirements/*.txt"),
    *("Cargo.toml", "rust-toolchain*", "go.mod", "go.sum", "go.work*", "Gemfile", "*.gemspec", "composer.json"),
    *("pom.xml", "*.gradle", "*.gradle.kts", "libs.versions.toml", "*.csproj", "mix.exs"),
    *(".tool-versions", "mise.toml", ".mise.toml", "flake.nix", "shell.nix"),
)
CI_AND_AGENT_CONFIG = (
    "/.github/workflows/",
    "/.github/actions/",
    "/.gitea/workflows/",
    "/.gitea/actions/",
    "/.forgejo/workflows/",
    "/.forgejo/actions/",
    "/.circleci/",
    "/.buildkite/",
    "/.woodpecker*",
    "/.ci/",
    "*.gitlab-ci.yml",
    "/.gitlab/",
    "/.drone.yml",
    "/.travis.yml",
    "/azure-pipelines.yml",
    "Jenkinsfile",
    "/.sequant/",
    "/.mcp.json",
    "/.claude/",
    "/.husky/",
    "/.githooks/",
    "/.pre-commit-config.yaml",
    "/.envrc",
)
# Directories that package managers and build tools fill.
DEPENDENCY_DIRECTORIES = frozenset(
    {"node_modules", "bower_components", "jspm_packages", ".pnpm-store", ".next", ".turbo"}
    | {".venv", "venv", "site-packages", "__pypackages__", ".tox", ".nox", ".gradle", ".terraform"}
)
ALWAYS_GENERATED = (DEPENDENCY_DIRECTORIES | {"__pycache__"}) - {"venv", ".terraform"}  # `.terraform` holds state
DEPENDENCY_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")  # files that make any directory one of them
BUILD_FILES = ("Cargo.toml", "pom.xml", "build.sbt")  # of the tools that build into `target`


def can_be_made_again(directory: Path) -> bool:
    """Return whether a directory holds only dependencies, caches or build output. `venv` or `target` may be source."""
    if directory.is_symlink():
        return False
    if directory.name in ALWAYS_GENERATED:
        return True
    if directory.name == "target" and any((directory.parent / name).exists() for name in BUILD_FILES):
        return True
    return any(os.path.lexists(directory / name) for name in DEPENDENCY_MARKERS)


def matching(paths: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """Return the paths that match patterns as in `.gitignore`. Here `!` can also take a file out of a directory."""
    rules = IgnoreFilter([os.fsencode(pattern) for pattern in patterns])

    def matches(path: str) -> bool:
        directories = [f"{parent}/" for parent in PurePosixPath(path).parents[:-1]]
        for name in [path, *directories]:  # the innermost answer counts
            answer = rules.is_ignored(name.encode(errors="replace"))  # dulwich takes only UTF-8
            if answer is not None:
                return answer
        return False

    return [path for path in paths if matches(path)]
