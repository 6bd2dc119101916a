"""Chooses the commits to replay. A clone is only ever read."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.bench.evidence.runners import Runner, runner_for

CODE = re.compile(r".*\.(py|[cm]?js)")
TEST_FILE = re.compile(r"(.*/)?(test_[^/]*\.py|[^/]*_test\.py|[^/]*\.(test|spec)\.[cm]?js)")
NOT_SOURCE = re.compile(
    r"(.*/)?(tests?|__tests__|docs?|examples?|bench\w*|scripts|\.[^/]+)/.*"
    r"|(.*/)?(setup\.py|conftest\.py|noxfile\.py|\.[^/]+|[^/]*\.config\.\w+)"
)


@dataclass(frozen=True)
class Commit:
    """A real commit that changes both source and tests."""

    clone: Path
    id: str
    parent: str
    position: int  # among the clone's chosen commits, newest first
    runner: Runner

    @property
    def objects(self):
        """The directory of the clone's git objects."""
        return _git(self.clone, "rev-parse", "--path-format=absolute", "--git-path", "objects").strip()


def is_test(path):
    return bool(TEST_FILE.fullmatch(path))


def is_source(path):
    return bool(CODE.fullmatch(path)) and not is_test(path) and not NOT_SOURCE.fullmatch(path)


def is_clone(directory):
    return (directory / ".git").exists()


def commits_of(clone, limit):
    """Yield the first-parent commits, back from HEAD, that change source and tests and have a known test runner."""
    position = 0
    for line in _git(clone, "rev-list", "--first-parent", "--parents", "HEAD").splitlines():
        commit, *parents = line.split()
        if not parents or position == limit:
            return
        changed = _git(clone, "diff-tree", "-r", "-z", "--name-only", parents[0], commit).split("\0")
        tests = [path for path in changed if is_test(path)]
        if not tests or not any(map(is_source, changed)):
            continue
        runner = runner_for(clone, tests, _package_json(clone, commit))
        if runner:
            yield Commit(clone, commit, parents[0], position, runner)
            position += 1


def _package_json(clone, commit):
    if not _git(clone, "ls-tree", commit, "package.json"):
        return "{}"
    return _git(clone, "show", f"{commit}:package.json")


def _git(clone, *args):
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", "-C", clone, *args], env=environ, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout
