import pytest

from sequantd.model.events import ChecksCompleted
from sequantd.model.results import CommandResult
from sequantd.workflow.review.tests_on_base import failing_anyway, needs_base_results


def results(exit_codes):
    return [CommandResult(command, code, 1) for command, code in exit_codes.items()]


@pytest.mark.parametrize(
    ("with_new_tests", "without_new_tests", "expected"),
    [
        ({}, {}, ()),
        ({"test": 0}, {}, ()),
        ({"test": 0}, {"test": 1}, ()),
        ({"test": 1}, {}, None),
        ({"test": 1}, {"test": 0}, ()),
        ({"test": 1}, {"test": 1}, ("test",)),
        ({"test": None}, {"test": None}, ("test",)),
        ({"test": 1, "lint": 1}, {"test": 0, "lint": 1, "types": 1}, ("lint",)),
    ],
)
def test_a_check_proves_nothing_if_it_fails_without_the_new_tests_too(with_new_tests, without_new_tests, expected):
    assert failing_anyway(results(with_new_tests), results(without_new_tests)) == expected


@pytest.mark.parametrize(
    ("with_new_tests", "logged", "expected"),
    [
        ({}, None, False),
        ({"test": 0}, None, False),
        ({"test": 0, "lint": 1}, None, True),
        ({"test": None}, None, True),
        ({"test": 1}, ChecksCompleted("base", on_base=True, results=()), False),
    ],
)
def test_the_base_is_checked_once_and_only_to_explain_a_failure(with_new_tests, logged, expected):
    assert needs_base_results(results(with_new_tests), logged) is expected
