"""Chooses the commits to replay, from those in the languages that the benchmark can edit. A clone is only read."""

import os
import re
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from sequantd.backtest.history import why_unsuitable
from sequantd.git.change import classify
from sequantd.settings.schema import TestSettings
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


def commits_of(clone, limit):
    """Yield the first-parent commits, back from HEAD, that a backtest could replay and that can be edited and run."""
    position = 0
    for commit, parent, paths in _mainline(clone):
        if position == limit:
            return
        change = classify(paths, TestSettings().paths, commands="")
        if why_unsuitable(change):
            continue
        tests = list(filter(is_test, change.tests))
        if not tests or not any(map(is_source, change.sources)):
            continue
        runner = runner_for(clone, tests, _package_json(clone, commit))
        if runner:
            yield Commit(clone, commit, parent, position, runner)
            position += 1


def _mainline(clone):
    """Yield each commit with its first parent, and the paths in which they differ."""
    commits = _git(clone, "rev-list", "--first-parent", "HEAD").split()
    for commit, parent in pairwise(commits):
        paths = _git(clone, "diff-tree", "-r", "-z", "--name-only", parent, commit)
        yield commit, parent, paths.split("\0")[:-1]


def _package_json(clone, commit):
    if not _git(clone, "ls-tree", commit, "package.json"):
        return "{}"
    return _git(clone, "show", f"{commit}:package.json")


def _git(clone, *args):
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", "-C", clone, *args], env=environ, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout
