"""The demo's repository, its task, and what the scripted model does about it."""

import json
import shlex
import sys

from sequantctl.demo.model import Call, Request, Turn, bash, report

TASK_FILE = "fix-median.md"
TEST = "python -B -m unittest"

TASK = """\
# Fix the median of an even number of values

`median([1, 2, 3, 4])` gives 3. It should give 2.5.

## Acceptance criteria

- [ ] An even number of values gives the mean of the middle two
- [ ] No values raise a ValueError that says so
"""

FILES = {
    "stats.py": """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([3, 1, 2]), 2)
""",
    ".sequant/settings.json": json.dumps({"checks": [TEST]}),
}
PYTHON_SHIM = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'


def script(request: Request) -> list[Turn]:
    """Return the model's turns for the request's phase and iteration."""
    return TURNS.get((request.phase, request.iteration), [])


def _read(path: str) -> Call:
    return Call("Read", {"file_path": path})


def _insert(path: str, before: str, lines: str) -> Call:
    return Call("Edit", {"file_path": path, "old_string": before, "new_string": lines + before})


EVEN_TEST = """\
    def test_even(self):
        self.assertEqual(median([1, 2, 3, 4]), 2.5)

"""
EVEN_FIX = """\
    if len(ordered) % 2 == 0:
        return (ordered[middle - 1] + ordered[middle]) / 2
"""
EMPTY_TEST = """\
    def test_empty(self):
        with self.assertRaisesRegex(ValueError, "no values"):
            median([])

"""
EMPTY_FIX = """\
    if not ordered:
        raise ValueError("no values to take the median of")
"""
EVEN_DESCRIPTION = "`median` took the upper of the middle two values of an even count. It now gives their mean."
EMPTY_DESCRIPTION = "`median([])` now raises a `ValueError`. A caller that catches its `IndexError` has to change."
EVEN_IS_MET = {"id": "AC-1", "status": "met", "evidence": "test_even asserts 2.5"}

TURNS: dict[tuple[str, int], list[Turn]] = {
    ("spec", 1): [
        _read("stats.py"),
        report(plan="In `median`, average the middle two of an even count, and refuse no values. Test both."),
    ],
    ("exec", 1): [
        _read("test_stats.py"),
        _insert("test_stats.py", "    def test_odd", EVEN_TEST),
        _read("stats.py"),
        _insert("stats.py", "    return ordered[middle]", EVEN_FIX),
        bash(TEST),
        report(
            summary="An even count now gives the mean.",
            commit_subject="Average the middle two values",
            commit_body="An even count gave the upper of the two.",
            pr_title="fix: average the middle two of an even number of values",
            pr_description=EVEN_DESCRIPTION,
        ),
    ],
    ("qa", 1): [
        bash("python -B -c 'from stats import median; median([])'"),
        report(
            verdict="AC_NOT_MET",
            summary="The even case is right, but no values still raise an IndexError.",
            criteria=[EVEN_IS_MET, {"id": "AC-2", "status": "not_met", "evidence": "median([]): IndexError"}],
        ),
    ],
    ("loop", 2): [
        _read("test_stats.py"),
        _insert("test_stats.py", "    def test_odd", EMPTY_TEST),
        _read("stats.py"),
        _insert("stats.py", "    middle = len", EMPTY_FIX),
        report(
            summary="No values now raise a ValueError.",
            commit_subject="Refuse an empty list",
            commit_body="It raised an IndexError, which did not say what was wrong.",
            pr_title="fix: give the true median of an even count, and refuse no values",
            pr_description=f"{EVEN_DESCRIPTION}\n\n{EMPTY_DESCRIPTION}",
        ),
    ],
    ("qa", 2): [
        _read("stats.py"),
        report(
            verdict="READY_FOR_MERGE",
            summary="Both cases are handled and tested.",
            criteria=[EVEN_IS_MET, {"id": "AC-2", "status": "met", "evidence": "test_empty asserts it"}],
        ),
    ],
}
