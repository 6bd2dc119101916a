"""Checks the mutations that agents report: code that they broke on purpose, to see a test fail.

The daemon does not repeat a mutation. All that it can verify is that the branch changed the failing test's file.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from sequantd.model.reports import Mutation
from sequantd.workflow.review.findings import criterion_key

ClassifiedMutation = tuple[Mutation, Literal["valid", "test_not_in_diff"]]


def classify_mutations(recorded: Iterable[Mutation], tests_in_diff: Sequence[str]) -> list[ClassifiedMutation]:
    """Returns the latest mutation for each criterion, and whether its test is among the changed test files."""
    latest = {criterion_key(mutation.ac): mutation for mutation in recorded}
    classified: list[ClassifiedMutation] = []
    for mutation in latest.values():
        if _test_is_in(mutation, tests_in_diff):
            classified.append((mutation, "valid"))
        else:
            classified.append((mutation, "test_not_in_diff"))
    return classified


def _test_is_in(mutation: Mutation, paths: Sequence[str]) -> bool:
    # A test is named as `file > suite > test` or `file::test`, perhaps relative to a package's directory.
    file = re.split(r" > |::", mutation.failed_test)[0].strip().removeprefix("./")
    return any(path == file or path.endswith(f"/{file}") for path in paths)
