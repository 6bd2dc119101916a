"""Says which files the judge takes from the real pull request, and which pull requests leave that unclear."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from sequantd.git.change import SOURCE_DIRECTORIES, Change
from sequantd.git.file_types import matching

# Harness files that also say how the source is built, so that a right change may have to edit them.
BUILD_FILES = ("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile", "Taskfile.y*ml", "Rakefile", "setup.cfg")
# Directories outside the source that tests take their inputs from.
FIXTURES = (
    *("example/", "examples/", "sample/", "samples/", "fixture/", "fixtures/", "golden/", "test[-_]data/"),
    *("!**/src/**", "!**/lib/**"),  # as in src/main/java/com/example
)
SOURCE_NAMES = [directory.rstrip("/") for directory in SOURCE_DIRECTORIES]


def build_files(change: Change) -> list[str]:
    return matching(change.harness, BUILD_FILES)


def fixtures(change: Change) -> list[str]:
    return matching([*change.sources, *change.documents], FIXTURES)


def of_the_tests(real: Change) -> list[str]:
    """Return the real pull request's tests, with what runs them and what they read."""
    return [*real.tests, *real.harness, *fixtures(real)]


def to_undo(own: Change, *, tests_are_named: bool) -> list[str]:
    """Return the paths in which an agent could have changed what is tested.

    Its build files stay if a report names each test, since one that they switch off is then missed.
    """
    paths = [*own.tests, *own.harness, ".gitmodules"]  # with the last, it could have any repository fetched
    if not tests_are_named:
        return paths
    kept = build_files(own)
    return [path for path in paths if path not in kept]


def may_be_fixtures(real: Change) -> list[str]:
    """Return the changed paths that the judge does not take, although they are in no directory of source."""
    taken = fixtures(real)
    paths = [path for path in (*real.sources, *real.documents, *real.other) if path not in taken]
    return [path for path in paths if set(PurePosixPath(path).parts).isdisjoint(SOURCE_NAMES)]


def named_in(texts: Sequence[str], paths: Iterable[str]) -> list[str]:
    """Return the paths whose file name one of the texts holds."""
    words = {word for text in texts for word in re.findall(r"[\w.-]+", text)}
    return [path for path in paths if PurePosixPath(path).name in words]
