"""Reads the JUnit XML that test runners write. There is no standard, so this knows the habits of the common ones."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from pathlib import Path
from xml.etree import ElementTree

import junitparser
from msgspec.structs import replace

from sequantd.model.reported_tests import ReportedOutcome, ReportedTest
from sequantd.text import clip, printable

MAX_BYTES = 100_000_000
NAME_CHARACTERS = 300
MESSAGE_CHARACTERS = 600
NOT_A_GROUP = ("", "test", "pytest")  # node gives every test the class `test`, and pytest's one suite is `pytest`

# How the type or the first line of a failure begins if an assertion has failed.
ASSERTION = re.compile(
    r"[\w.:\\]*(Assertion|ComparisonFailure|Expectation(NotMet|Failed))"
    r"|assert\b|Assert\.|(Error: )?expect[.(]|Snapshot .* mismatched"
    r"|Failed: (?!Timeout)"  # pytest.fail, and a pytest.raises that saw nothing raised
)
RUST_ASSERTION = re.compile(r"^assertion\b.* failed", re.M)
GO_FAILURE = re.compile(r"^\s*--- FAIL", re.M)
GO_PANIC = re.compile(r"^panic: ", re.M)
NOT_LOADED = re.compile(
    r"collection failure|Test suite failed to run|\[(build|setup) failed\]|'test failed'"
    r"|ImportError|ModuleNotFoundError|Cannot find (module|package)|MODULE_NOT_FOUND|NoClassDefFoundError"
    r"|module '[\w.]+' has no attribute|is not a (function|constructor)|does not provide an export"
)
NODE_CAUSE = re.compile(r"\bfailureType: '\w+',\s+cause: ")  # node wraps every failure in an error of its own
JEST_LOAD_ERROR = "Test suite failed to run"  # jest-junit reports it twice for each file
PYTEST_LINE = re.compile(r"^(?:>|E) {3,}\S.*", re.M)  # the statement that failed, and the error
PYTEST_ESCAPE = "#x1B["  # how pytest starts a colour in XML, which cannot hold that character
STACK_FRAME = re.compile(r"\s+(at|\u276f) |goroutine \d+ ")


class UnreadableReportError(Exception):
    """A file is not a JUnit report."""


def read_reports(files: Iterable[Path], worktree: Path) -> list[ReportedTest]:
    """Return the tests in these reports, each with a name of its own, which is the same in every worktree."""
    tests: list[ReportedTest] = []
    for file in files:
        tests += _read(file, worktree)
    return _numbered(_without_repeated_load_errors(tests))


def _read(file: Path, worktree: Path) -> list[ReportedTest]:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise UnreadableReportError(f"{file.name} is larger than {MAX_BYTES // 1_000_000} MB.")
        with file.open("rb") as source:
            return _tests_in(ElementTree.iterparse(source, events=("start", "end")), worktree)
    except OSError as error:
        raise UnreadableReportError(f"{file.name}: {error.strerror}.") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UnreadableReportError(f"{file.name} is not JUnit XML: {error}") from error


@dataclass
class _Suite:
    """A suite that is being read. Its own tests come before those of the suites in it."""

    element: ElementTree.Element
    names: tuple[str, ...]  # of the suites around it, and its own
    own: list[ReportedTest] = field(default_factory=list)
    nested: list[ReportedTest] = field(default_factory=list)


def _tests_in(events: Iterator[tuple[str, ElementTree.Element]], worktree: Path) -> list[ReportedTest]:
    """Return the tests at any depth. node nests its suites, and has tests outside of any.

    Each element is dropped once it is read. With a million in memory, one garbage collection stalls the daemon.
    """
    _, root = next(events)
    if root.tag not in ("testsuites", "testsuite"):
        raise ValueError("Invalid format.")
    outermost = _Suite(root, ())
    if root.tag == "testsuite":
        outermost.names = (root.get("name", ""),)

    suites = [outermost]
    depth = 0  # below the innermost suite
    for event, element in events:
        suite = suites[-1]
        if event == "start" and depth == 0 and element.tag == "testsuite":
            suites.append(_Suite(element, (*suite.names, element.get("name", ""))))
        elif event == "start":
            depth += 1
        elif depth > 0:
            depth -= 1
            if depth == 0 and element.tag == "testcase":
                case = junitparser.TestCase.fromelem(element)  # type: ignore[no-untyped-call]
                suite.own.append(_test(case, suite.names, worktree))
                suite.element.clear()
        elif suite is not outermost:
            suites.pop()
            suites[-1].nested += suite.own + suite.nested
            suites[-1].element.clear()
    return outermost.own + outermost.nested


def _test(case: junitparser.TestCase, suites: tuple[str, ...], worktree: Path) -> ReportedTest:
    def portable(text: str) -> str:
        text = text.replace(PYTEST_ESCAPE, "\x1b[")  # which `printable` removes with the rest of the colour
        return printable(text).replace(f"{worktree}/", "").strip()

    title = portable(case.name or "")
    group = portable(case.classname or "")
    if group in NOT_A_GROUP:
        group = " > ".join(portable(name) for name in suites if name not in NOT_A_GROUP)
    if group == title:  # as with jest-junit's defaults
        group = ""
    test = ReportedTest(clip(group, NAME_CHARACTERS), clip(title, NAME_CHARACTERS))

    # node reports the failure of a test that is marked as still to do, and does not count it.
    if any(isinstance(result, junitparser.Skipped) and result.type == "todo" for result in case.result):
        return replace(test, outcome="skipped")
    for result in case.result:
        if not isinstance(result, junitparser.Skipped):
            text = portable(NODE_CAUSE.split(result.text or "", maxsplit=1)[-1])
            message = portable(result.message or "")
            outcome = _outcome(result.type or "", message, text)
            return replace(test, outcome=outcome, message=clip(_gist(text) or message, MESSAGE_CHARACTERS))
    if case.result:
        return replace(test, outcome="skipped")
    return test


def _outcome(kind: str, message: str, text: str) -> ReportedOutcome:
    """Classify a failure. Runners use `<failure>` for any error too, so only a known form counts as an assertion."""
    headlines = [kind, message.partition("\n")[0]]
    if not PYTEST_LINE.search(text):  # pytest's text begins with the test's source
        headlines.append(text.partition("\n")[0])
    if any(ASSERTION.match(headline) for headline in headlines) or RUST_ASSERTION.search(text):
        return "assertion"
    if any(NOT_LOADED.search(headline) for headline in headlines):
        return "not_loaded"
    if GO_FAILURE.search(text) and not GO_PANIC.search(text):
        return "assertion"
    return "error"


def _gist(text: str) -> str:
    """Return what a failure expected and got, without its stack."""
    lines = PYTEST_LINE.findall(text)
    if not lines and text.startswith("Traceback "):  # Python's own, in which the stack comes first
        lines = list(dropwhile(lambda line: line.startswith(" "), text.splitlines()[1:]))
    if not lines:
        lines = list(takewhile(lambda line: not STACK_FRAME.match(line), text.splitlines()))
    return "\n".join(line.rstrip() for line in lines if line.strip())


def _without_repeated_load_errors(tests: list[ReportedTest]) -> list[ReportedTest]:
    kept: list[ReportedTest] = []
    for test in tests:
        is_repeated = test.group == JEST_LOAD_ERROR and bool(kept) and kept[-1].name == test.name
        if not is_repeated:
            kept.append(test)
    return kept


def _numbered(tests: list[ReportedTest]) -> list[ReportedTest]:
    """Add a number to the title of each test whose name an earlier one has."""
    seen: Counter[str] = Counter()
    numbered = []
    for test in tests:
        while seen[test.name]:  # the numbered name may be taken too
            seen[test.name] += 1
            test = replace(test, title=f"{test.title} ({seen[test.name]})")
        seen[test.name] = 1
        numbered.append(test)
    return numbered
