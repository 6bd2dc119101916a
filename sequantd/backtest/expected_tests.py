"""Chooses the tests that decide a case, and says which of them a change fails."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from sequantd.model.reported_tests import CheckRun, ReportedTest
from sequantd.model.value import Value
from sequantd.workflow.evidence.command_kinds import checks_with_tests

NAMES_SHOWN = 3
# The titles of tests that are written in the source, and whose reports name no file: Rust's and Elixir's.
INLINE_TEST = re.compile(r"(\w+::)*tests?::|doctest ")


class Test(Value, order=True):
    """One test of a check. With no name, it is a whole check that writes no report."""

    check: str
    name: str = ""

    def __str__(self) -> str:
        return self.name or f"`{self.check}`"


class Expected(Value):
    """The tests that pass with the real fix, and so have to pass with any other."""

    fixed: tuple[Test, ...]  # those that fail without it
    kept: tuple[Test, ...]  # those that pass without it too
    broken: int = 0  # how many others pass without it, and fail with it


def passing(runs: Iterable[CheckRun]) -> set[Test]:
    """Return the tests that passed in any of the runs, and each check that passed as a whole."""
    found = set()
    for run in runs:
        found |= {Test(run.result.command, test.name) for test in run.tests if test.passed}
        if run.result.passed:
            found.add(Test(run.result.command))
    return found


def expected_tests(before: Sequence[CheckRun], after: Sequence[CheckRun], fix: Collection[str] = ()) -> Expected:
    """Compare the real pull request's tests without its fix and with it. No linter counts.

    `before` may hold reruns. `fix` has the paths that the pull request changes, other than its tests.
    """
    groups_of_fix = {group for path in fix for group in _groups_of(path)}
    passed_before = passing(before)
    with_tests = checks_with_tests(run.result for run in after)
    fixed = []
    kept = []
    broken = 0
    for run in after:
        command = run.result.command
        if command not in with_tests:
            continue
        broken += sum(Test(command, test.name) in passed_before for test in run.failures)
        earlier = [each for each in before if each.result.command == command]
        names = [test.name for test in run.tests if test.passed] if run.has_report else [""]
        in_fix = {test.name for test in run.tests if test.group in groups_of_fix or _is_inline(test)}
        failed = _failed_before(set(names) - in_fix, earlier, run)
        for name in names:
            if Test(command, name) in passed_before:
                kept.append(Test(command, name))
            elif name in failed:
                fixed.append(Test(command, name))
    return Expected(tuple(fixed), tuple(kept), broken)


def _groups_of(path: str) -> Iterator[str]:
    """Yield the names that a report may give a file's tests as their group, from whichever directory they were run."""
    parts = path.split("/")
    for start in range(len(parts)):
        yield "/".join(parts[start:])
        yield ".".join(parts[start:]).removesuffix(".py")


def _is_inline(test: ReportedTest) -> bool:
    is_in_test_program = "::" in test.group  # as nextest names a file of `tests/`
    return INLINE_TEST.match(test.title) is not None and not is_in_test_program


def _failed_before(in_test_files: set[str], earlier: Sequence[CheckRun], after: CheckRun) -> set[str]:
    """Return the tests that failed without the fix, and those of `in_test_files` that could not be loaded.

    Any other that is absent may be part of the fix itself, as a doctest is. No other fix would have it.
    """
    failed = set()
    names_after = after.by_name
    for run in earlier:
        if run.result.passed:
            continue
        failures = {test.name for test in run.failures}
        failed |= failures
        # A file that cannot be loaded is reported in place of its tests.
        if not run.tests or not failures.issubset(names_after):
            failed |= in_test_files.difference(run.by_name)
    return failed


def why_wrong(expected: Expected, passed: Collection[Test]) -> str | None:
    """Return which of the expected tests a change does not pass, or None if it passes all."""
    unfixed = [test for test in expected.fixed if test not in passed]
    if unfixed:
        return f"fails {len(unfixed)} of {len(expected.fixed)} that the real fix made pass: {_some(unfixed)}"
    broken = [test for test in expected.kept if test not in passed]
    if broken:
        return f"breaks {len(broken)} of {len(expected.kept)} that passed before: {_some(broken)}"
    return None


def _some(tests: Sequence[Test]) -> str:
    names = [str(test) for test in tests[:NAMES_SHOWN]]
    if len(tests) > NAMES_SHOWN:
        names.append("…")
    return ", ".join(names)
