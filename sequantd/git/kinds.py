"""Which of the changed files are tests, which are source, and which steer CI or an agent."""

import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath

from dulwich.ignore import IgnoreFilter

DOCUMENTS = ("*.md", "*.mdx", "*.rst", "*.adoc", "/docs/", "/doc/", "CHANGELOG*", "LICENSE*")
STEERING = (
    *("/.github/workflows/", "/.github/actions/", "/.circleci/", "/.buildkite/", "/.woodpecker*", "/.ci/"),
    *("/.gitlab-ci.yml", "/.travis.yml", "/azure-pipelines.yml", "Jenkinsfile"),
    *("/.sequant/", "/.mcp.json", "/.claude/", "/.husky/", "/.githooks/", "/.pre-commit-config.yaml", "/.envrc"),
)


def matching(paths: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """By patterns as in `.gitignore`, except that `!` can also take a file out of a directory that matches."""
    rules = _compiled(tuple(patterns))

    def matches(path: str) -> bool:
        names = [path, *(f"{parent}/" for parent in PurePosixPath(path).parents[:-1])]
        return next((said for said in map(rules.is_ignored, map(os.fsencode, names)) if said is not None), False)

    return [path for path in paths if matches(path)]


@lru_cache(maxsize=32)
def _compiled(patterns: tuple[str, ...]) -> IgnoreFilter:
    return IgnoreFilter([os.fsencode(pattern) for pattern in patterns])


def sources(paths: list[str], test_patterns: Iterable[str]) -> list[str]:
    others = {*matching(paths, test_patterns), *matching(paths, DOCUMENTS)}
    return [path for path in paths if path not in others]
