"""The edits from which the benchmark of the evidence derives wrong versions of a commit."""

import tomllib
import unittest

import pytest

from tests.bench.evidence import javascript, python
from tests.bench.evidence.edits import changed_definitions, edited
from tests.bench.evidence.history import is_source, is_test
from tests.bench.evidence.hunks import without_each_hunk
from tests.bench.evidence.regressions import WAYS
from tests.bench.evidence.runners import with_pytest_options
from tests.bench.evidence.versions import kinds_for

PYTHON_TESTS = """\
class Sums(unittest.TestCase):
    def test_wrong(self):
        name = "é"; assert note(1) == name
        self.assertEqual(
            note(2), 0
        )
        with self.assertRaises(KeyError):
            note(3)

    def test_other(self):
        assert False
"""
JAVASCRIPT_TESTS = """\
describe('sums', () => {
  test('it\\'s (wrong', () => {
    // a stray ) here
    expect(sum(')')).not
      .toMatch(/\\)/);
    assert.throws(() => sum(), Error);
  });
  test.each([[1], [2]])('adds %s to one', (n) => {
    expect(n).toBe(0);
  });
});
"""


def run_python(text):
    """Return the result of the tests in a text, and what they have noted."""
    noted = []
    names = {"unittest": unittest, "note": noted.append}
    exec(text, names)
    return unittest.defaultTestLoader.loadTestsFromTestCase(names["Sums"]).run(unittest.TestResult()), noted


@pytest.mark.parametrize(
    ("edit", "options", "calls"),
    [
        (python.deleted, {}, []),
        (python.skipped, {}, []),
        (python.without_assertions, {"keep_calls": True}, [1, 2, 3]),
        (python.without_assertions, {"keep_calls": False}, [3]),
    ],
)
def test_a_python_test_is_hidden_and_its_neighbour_still_fails(edit, options, calls):
    result, noted = run_python(edit(PYTHON_TESTS, python.definitions(PYTHON_TESTS)[:1], **options))
    assert [test.id().rpartition(".")[2] for test, _ in result.failures + result.errors] == ["test_other"]
    assert noted == calls


def test_javascript_tests_are_found_despite_brackets_in_strings_and_comments():
    tests = javascript.definitions(JAVASCRIPT_TESTS)
    assert [test.name for test in tests] == ["it's (wrong", "adds %s to one"]
    assert javascript.deleted(JAVASCRIPT_TESTS, tests) == "describe('sums', () => {\n  ;\n  ;\n});\n"
    assert "test.skip.each([[1]" in javascript.skipped(JAVASCRIPT_TESTS, tests)


def test_a_javascript_test_loses_its_assertions_and_keeps_its_calls():
    text = javascript.without_assertions(JAVASCRIPT_TESTS, javascript.definitions(JAVASCRIPT_TESTS)[:1], True)
    assert "void [sum(')')];" in text
    assert "try { [() => sum(), Error][0](); } catch {}" in text
    assert "expect(n).toBe(0);" in text


def test_a_reported_test_is_traced_to_its_definition():
    assert python.is_reported_as("Sums::test_one", "tests.test_a.Sums", "test_one[1]")
    assert not python.is_reported_as("Sums::test_one", "tests.test_a.MoreSums", "test_one")
    assert javascript.is_reported_as("adds %s to (one)", "", "sums adds 2 to (one)")
    assert not javascript.is_reported_as("adds", "", "adds nothing")


def test_only_new_and_changed_tests_count_as_changed():
    new = PYTHON_TESTS.replace("False", "0") + "\ndef test_new():\n    pass\n"
    assert [each.name for each in changed_definitions(python, PYTHON_TESTS, new)] == ["Sums::test_other", "test_new"]


def test_python_mutations_leave_docstrings_alone():
    text = 'def f(n):\n    """Check the given number."""\n    if n < 0:\n        raise ValueError("it is negative")\n'
    mutated = {each.kind: edited(text, [each.edit]) for each in python.mutations(text)}
    assert mutated == {
        "comparison": text.replace("n < 0", "not (n < 0)"),
        "exception": text.replace("ValueError", "ArithmeticError"),
        "message": text.replace("it is negative", "something else"),
    }


def test_javascript_mutations_leave_comments_alone():
    text = "function f(n) {\n  // 'not this one' === 1\n  if (n === 0) throw Error('it is zero');\n}\n"
    assert [(each.kind, each.hint) for each in javascript.mutations(text)] == [
        ("comparison", "f("),
        ("message", "it is zero"),
    ]


def test_a_hunk_that_only_changes_a_comment_is_not_dropped():
    old = "# Old.\na = 1\nb = 2\nc = 3\nd = 4\n"
    new = "# New.\na = 1\nb = 2\nc = 3\nd = 5\n"
    assert list(without_each_hunk(python, old, new)) == [new.replace("5", "4")]


def test_pytest_options_are_added_to_the_projects_own():
    text = with_pytest_options("[tool.pytest.ini_options]\naddopts = \"-m 'not slow'\"\n", ["--deselect=a.py::b"])
    assert tomllib.loads(text)["tool"]["pytest"]["ini_options"]["addopts"] == "-m 'not slow' --deselect=a.py::b"
    assert with_pytest_options("[project]\n", ["-x"]) is None


def test_source_is_told_from_tests_and_the_rest():
    paths = ["src/a/testing.py", "lib/a.js", "tests/test_a.py", "a.test.js", "tests/util.py", "docs/conf.py", "a.md"]
    assert list(filter(is_source, paths)) == paths[:2]
    assert list(filter(is_test, paths)) == paths[2:4]


def test_the_kinds_rotate_so_that_every_pair_occurs():
    pairs = {tuple(kinds_for(position, all_kinds=False)) for position in range(15)}
    assert pairs == {(way, other) for way in WAYS for other in ("gutted", "dropped")}
