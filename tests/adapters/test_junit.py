"""JUnit XML as the common test runners write it, and files that are not that."""

import re
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pytest

from sequantd.process.junit import UnreadableReportError, read_reports

FIXTURES = Path(__file__).parents[1] / "fixtures/junit"
WORKTREE = Path("/checkout")

# Each test's name, its outcome, and a part of its message.
REPORTS = {
    "pytest": """
        tests.test_parser | not_loaded | cannot import name 'parse'
        tests.test_calc > test_adds | passed |
        tests.test_calc.TestDivision > test_keeps_the_number | passed |
        tests.test_calc > test_rounds | skipped |
        tests.test_calc > test_adds_wrongly | assertion | assert calc.add(1, 2) == 4
        tests.test_calc > test_divides_by_zero | error | ZeroDivisionError
        tests.test_calc > test_multiplies | not_loaded | no attribute 'multiply'
    """,
    "vitest": """
        test/calc.test.js > adds | passed |
        test/calc.test.js > division > by one > keeps the number | passed |
        test/calc.test.js > rounds | skipped |
        test/calc.test.js > adds wrongly | assertion | expected 3 to be 4
        test/calc.test.js > divides by zero | error | division by zero
        test/calc.test.js > multiplies | not_loaded | is not a function
        test/parser.test.js | not_loaded | Cannot find module
    """,
    "jest": """
        test/calc.test.js > adds | passed |
        test/calc.test.js > division by one keeps the number | passed |
        test/calc.test.js > rounds | skipped |
        test/calc.test.js > adds wrongly | assertion | Expected: 4
        test/calc.test.js > divides by zero | error | division by zero
        test/calc.test.js > multiplies | not_loaded | is not a function
        Test suite failed to run > test/parser.test.js | not_loaded | Cannot find module
    """,
    "node": """
        adds | passed |
        rounds | skipped |
        adds wrongly | assertion | 3 !== 4
        divides by zero | error | division by zero
        multiplies | not_loaded | is not a function
        test/parser.test.js | not_loaded | test failed
        division > by one > keeps the number | passed |
    """,
    "gotestsum": """
        example.com/app/calc > TestAddsWrongly | assertion | Add(1, 2) = 3, want 4
        example.com/app/calc > TestDividesByZero | error | integer divide by zero
        example.com/app/calc > TestRounds | skipped |
        example.com/app/calc > TestAdds | passed |
        example.com/app/calc > TestDivision/keeps_the_number | passed |
        example.com/app/calc > TestDivision | passed |
        example.com/app/parser > TestMain | not_loaded | build failed
    """,
    "nextest": """
        calc::arithmetic > adds | passed |
        calc::arithmetic > adds_wrongly | assertion | right: 4
        calc::arithmetic > divides_by_zero | error | attempt to divide by zero
        calc > tests::division::keeps_the_number | passed |
    """,
    "surefire": """
        com.example.CalcTest > rounds | skipped |
        com.example.CalcTest > adds | passed |
        com.example.CalcTest > addsWrongly | assertion | expected: <4> but was: <3>
        com.example.CalcTest > dividesByZero | error | / by zero
        com.example.CalcTest$Division > keepsTheNumber | passed |
    """,
    "gradle": """
        com.example.CalcTest > adds() | passed |
        com.example.CalcTest > rounds() | skipped |
        com.example.CalcTest > addsWrongly() | assertion | expected: <4> but was: <3>
        com.example.CalcTest > dividesByZero() | error | / by zero
    """,
}
STACK = re.compile(r"^\s+(at|\u276f) |goroutine|Traceback|importlib|/checkout", re.M)


@pytest.mark.parametrize("runner", REPORTS)
def test_each_runners_report(runner):
    rows = [[cell.strip() for cell in line.split("|")] for line in REPORTS[runner].strip().splitlines()]

    tests = read_reports([FIXTURES / f"{runner}.xml"], WORKTREE)

    assert [[test.name, test.outcome] for test in tests] == [row[:2] for row in rows]
    for test, (_, _, message) in zip(tests, rows, strict=True):
        assert message in test.message
        assert not STACK.search(test.message)


@pytest.fixture
def read(tmp_path):
    def read(content, copies=1):
        if isinstance(content, str):
            content = f"<testsuite>{content}</testsuite>".encode()
        (tmp_path / "report.xml").write_bytes(content)
        return read_reports([tmp_path / "report.xml"] * copies, WORKTREE)

    return read


@pytest.mark.parametrize(("codec", "declared"), [("utf-8-sig", "UTF-8"), ("utf-16", "UTF-16")])
def test_a_report_from_windows(read, codec, declared):
    file = FIXTURES / "vitest.xml"
    text = file.read_text(encoding="utf-8").replace("UTF-8", declared).replace("\n", "\r\n")
    assert read(text.encode(codec)) == read_reports([file], WORKTREE)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'<testsuites><testsuite><testcase name="a"/>',
        b"<coverage><packages/></coverage>",
        b"1 passed",
        b"<testsuite name='\xff'/>",
        b'<?xml version="1.0" encoding="unheard-of"?><testsuite/>',
    ],
)
def test_what_is_not_a_report(read, content):
    with pytest.raises(UnreadableReportError, match=r"report\.xml is not JUnit XML"):
        read(content)


def test_a_report_without_tests(read):
    assert read(b"<testsuites/>") == []


def test_every_test_gets_a_name_of_its_own(read):
    assert [test.name for test in read('<testcase name="a"/>', copies=3)] == ["a", "a (2)", "a (3)"]
    titles = ["a", "a", "a (2)", "b" * 400 + "1", "b" * 400 + "2"]
    assert len({test.name for test in read("".join(f'<testcase name="{title}"/>' for title in titles))}) == 5


@pytest.mark.parametrize(
    ("children", "outcome"),
    [
        ('<skipped type="todo" message="true"/><failure type="testCodeFailure"/>', "skipped"),
        ('<skipped type="pytest.xfail"/>', "skipped"),
        ('<skipped type="pytest.skip"/><error message="failed on teardown"/>', "error"),
        ('<flakyFailure type="java.lang.AssertionError"/>', "passed"),
        ("<failure/>", "error"),
    ],
)
def test_results_that_are_not_what_they_seem(read, children, outcome):
    assert [test.outcome for test in read(f'<testcase name="a">{children}</testcase>')] == [outcome]


@pytest.mark.parametrize(
    ("message", "text", "outcome", "shown"),
    [
        ("Failed: DID NOT RAISE <class 'KeyError'>", "", "assertion", "Failed: DID NOT RAISE <class 'KeyError'>"),
        ("Failed: Timeout >1.0s", "", "error", "Failed: Timeout >1.0s"),
        ('failed on setup with "AssertionError"', "E   AssertionError", "error", "E   AssertionError"),
        ("assert 'ImportError' in ''", "", "assertion", "assert 'ImportError' in ''"),
        ("Snapshot `a 1` mismatched", "", "assertion", "Snapshot `a 1` mismatched"),
        ("", "AssertionError: the cause: none", "assertion", "AssertionError: the cause: none"),
        ("", 'Traceback (most recent call last):\n  File "a.py"\n    f()\nKeyError: 1', "error", "KeyError: 1"),
    ],
)
def test_kinds_of_failure(read, message, text, outcome, shown):
    [test] = read(f'<testcase name="a"><failure message={quoteattr(message)}>{escape(text)}</failure></testcase>')
    assert (test.outcome, test.message) == (outcome, shown)


def test_pytests_colours_are_removed(read):
    (test,) = read('<testcase name="a"><failure>E     #x1B[0m#x1B[91m- 1.0#x1B[39;49;00m</failure></testcase>')
    assert test.message == "E     - 1.0"
