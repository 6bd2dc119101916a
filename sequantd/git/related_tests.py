"""Chooses, by their names, the test files that have to do with a change."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from sequantd.git.change import Change

# A file that holds tests, unlike a helper, a fixture or a snapshot.
TEST_FILE = re.compile(
    r"(test_(?!helper\.).*|.*[._-](test|spec))\.(py|[cm]?[jt]sx?|go|rs|rb|exs|php|dart|lua|sh|c|cc|cpp)"
    r"|.*Tests?\.(java|kt|cs|php)"
)
SAFE_IN_A_SHELL = re.compile(r"\w[\w./@+-]*", re.A)  # a check uses `$SEQUANT_TESTS` without quotes
MAX_FILES = 200


def is_test_file(path: str) -> bool:
    return bool(TEST_FILE.fullmatch(PurePosixPath(path).name))


def changed_test_files(change: Change, test_files: Iterable[str]) -> list[str]:
    """Return the changed ones of the commit's `test_files`, or none if the change may bear on other tests too."""
    if not all(map(is_test_file, change.tests)):
        return []
    return _if_usable(set(change.tests).intersection(test_files))


def related_test_files(change: Change, test_files: list[str]) -> list[str]:
    """Return the changed test files and those named after a changed source file, or none if all have to run."""
    changed = changed_test_files(change, test_files)
    if change.tests and not changed:
        return []
    sources = {_stem(path) for path in change.sources}
    named_after = [path for path in test_files if _stem(path) in sources]
    return _if_usable({*changed, *named_after})


def _stem(path: str) -> str:
    """Return `parser` for `src/_parser.py`, `tests/test_parser.py`, `parser.test.ts` and `ParserTest.java`."""
    name = PurePosixPath(path).name.partition(".")[0]
    return re.sub(r"^test_|[_-](test|spec)$|Tests?$", "", name).strip("_").lower()


def _if_usable(paths: set[str]) -> list[str]:
    if len(paths) > MAX_FILES or not all(map(SAFE_IN_A_SHELL.fullmatch, paths)):
        return []
    return sorted(paths)
