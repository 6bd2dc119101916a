"""A mutation is valid only if the test that it names exists."""

import pytest

from sequantd.model.reported_tests import ReportedTest
from sequantd.model.reports import Mutation
from sequantd.workflow.evidence.mutations import classify_mutations

FILES = {
    "tests/test_a.py": "def test_empty(): ...\n# def test_gone():\nclass TestB:\n    async def test_b(self): ...\n",
    "web/a.test.js": "describe('max', () => { it('is a if a > b', f); it.each(rows)('adds %i', f) })",
    "calc/calc_test.go": "func TestDivide(t *testing.T) { t.Run(each.name, f) }",
}
REPORTED = [
    ReportedTest("tests.test_another", "test_elsewhere"),
    ReportedTest("web/a.test.js", "max > adds 1"),
    ReportedTest("example.com/calc", "TestDivide/by_zero"),
]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("tests/test_a.py > test_empty", "valid"),
        ("./tests/test_a.py::TestB::test_b", "valid"),
        ("test_a.py::test_empty[a::b]", "valid"),
        ("web/a.test.js > max > is a if a > b", "valid"),
        ("a.test.js > max > adds 1", "valid"),
        ("calc/calc_test.go > TestDivide/by_zero", "valid"),
        ("calc/calc_test.go > TestDivide/by_one", "test_not_found"),
        ("tests/test_a.py > test_invented", "test_not_found"),
        ("tests/test_a.py > test_emp", "test_not_found"),
        ("tests/test_a.py > test_gone", "test_not_found"),
        ("tests/test_a.py > test_elsewhere", "test_not_found"),
        ("tests/test_a.py > ", "test_not_found"),
        ("tests/test_a.py", "test_not_found"),
        ("tests/test_another.py > test_elsewhere", "test_not_in_diff"),
        ("a.py > test_empty", "test_not_in_diff"),
        ("", "test_not_in_diff"),
    ],
)
def test_the_kind_of_a_mutation(name, kind):
    mutation = Mutation("AC-1", "Dropped the guard", name)
    assert classify_mutations([mutation], FILES, REPORTED) == [(mutation, kind)]


def test_the_latest_for_each_criterion_counts():
    recorded = [Mutation("AC-1", "first", "x"), Mutation("AC-2", "other", "x"), Mutation("ac-1", "latest", "x")]
    assert [each.mutation for each, _ in classify_mutations(recorded, FILES, [])] == ["latest", "other"]
