"""What agents say they broke on purpose to see a test fail. It is their word: all we can tell is if the test is new."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from sequantd.model.reports import Mutation
from sequantd.workflow.review.findings import criterion_key

Classified = tuple[Mutation, Literal["valid", "test_not_in_diff"]]


def classify(recorded: Iterable[Mutation], tests_in_diff: Sequence[str]) -> list[Classified]:
    """The latest for each criterion."""
    latest = {criterion_key(mutation.ac): mutation for mutation in recorded}
    return [(each, "valid" if _is_among(each, tests_in_diff) else "test_not_in_diff") for each in latest.values()]


def _is_among(mutation: Mutation, tests: Sequence[str]) -> bool:
    file = re.split(r" > |::", mutation.failed_test)[0].strip().removeprefix("./")
    return any(path == file or path.endswith(f"/{file}") for path in tests)
