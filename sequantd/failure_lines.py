"""Finds where a command's output starts to describe a failure."""

import re
from collections.abc import Sequence

SEARCHED_CHARACTERS = 400  # of each line

# Where a tool starts to describe a failure. Tools such as turbo and docker put a prefix on each line.
FAILURE = re.compile(
    r"##\[error\](?!Process completed with exit code)"
    r"|= (?:FAILURES|ERRORS) ="  # pytest
    r"|(?:FAIL|ERROR): \w+ \("  # unittest
    r"|● (?!Console)|⎯ Failed (?:Tests|Suites)"  # jest, vitest
    r"|^\s*(?:\d+ failing$|not ok \d|Failures:$)"  # mocha, TAP, rspec
    r"|--- FAIL: |^panic: |\.go:\d+:\d+: "  # go
    r"|---- \S+ stdout ----|error\[E\d+\]"  # cargo
    r"|error [A-Z]{2,3}\d+:"  # tsc, dotnet
    r"|^\s+\d+:\d+\s+error\s"  # eslint
    r"|:\d+: (?:fatal )?error\b"  # compilers, mypy
    r"|<<< (?:FAILURE|ERROR)!"  # maven
)
# Tests that pass print these too, so they count only in an output that has no `FAILURE`.
HINT = re.compile(r"Traceback \(most|\bFAIL(?:ED)?\b|(?:Error|error|ERROR|Exception|fatal)[:\]]|panicked at")
# Some tools, such as Sphinx, can be told to fail on a warning.
WARNING_OR_HINT = re.compile(rf"{HINT.pattern}|\bWARNING: ")


def first_failure(lines: Sequence[str]) -> int | None:
    """Return the index of the line where the first failure starts, or None if no line looks like one."""
    for pattern in (FAILURE, WARNING_OR_HINT):
        for index, line in enumerate(lines):
            if pattern.search(line[:SEARCHED_CHARACTERS]):
                return index
    return None
