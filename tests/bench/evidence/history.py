"""Chooses the commits to replay, from those in the languages that the benchmark can edit. A clone is only read."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from sequantd.backtest.history import mainline_changes, why_unsuitable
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
    git_dir, head = _git(clone, "rev-parse", "--path-format=absolute", "--git-common-dir", "HEAD").splitlines()
    for change in mainline_changes(Path(git_dir), head):
        if position == limit:
            return
        tests = list(filter(is_test, change.paths))
        if why_unsuitable(tests, list(filter(is_source, change.paths))):
            continue
        runner = runner_for(clone, tests, _package_json(clone, change.after))
        if runner:
            yield Commit(clone, change.after, change.before, position, runner)
            position += 1


def _package_json(clone, commit):
    if not _git(clone, "ls-tree", commit, "package.json"):
        return "{}"
    return _git(clone, "show", f"{commit}:package.json")


def _git(clone, *args):
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", "-C", clone, *args], env=environ, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout
