"""What it means when the branch's tests fail on the old source."""

from collections.abc import Sequence

from sequantd.model.events import ChecksCompleted
from sequantd.model.results import CommandResult


def needs_base_results(with_new_tests: Sequence[CommandResult], without_new_tests: ChecksCompleted | None) -> bool:
    """Return whether the checks have still to run on the base as it is, to tell what a failure there shows."""
    return without_new_tests is None and not all(result.passed for result in with_new_tests)


def failing_anyway(
    with_new_tests: Sequence[CommandResult], without_new_tests: Sequence[CommandResult]
) -> tuple[str, ...] | None:
    """Return the checks that fail on the base both with and without the branch's tests, and so prove nothing.

    None means that this is not known: a check failed with the new tests, and the base gave no results without them.
    """
    failing = {result.command for result in with_new_tests if not result.passed}
    if failing and not without_new_tests:
        return None
    return tuple(result.command for result in without_new_tests if result.command in failing and not result.passed)
