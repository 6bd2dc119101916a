"""Asks a check for JUnit reports and for some of its tests, and collects the reports that it writes."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.errors import StepError
from sequantd.model import codec
from sequantd.model.reported_tests import CheckRun, ReportedTest
from sequantd.model.results import CommandResult, ReportSummary
from sequantd.process.environment import Environment
from sequantd.process.junit import UnreadableReportError, read_reports

TESTS_SUFFIX = ".tests.json"  # of the file beside a check's output that holds the result of each test
MAX_VARIABLE_BYTES = 100_000  # Linux starts no program with a variable of more than 128 KiB


@dataclass(frozen=True)
class Selection:
    """The test files that a check need run. The empty selection stands for all."""

    files: Sequence[str] = ()
    other_files: Sequence[str] = ()  # the rest, which pytest is told to ignore
    stop_at_failure: bool = False


ALL_TESTS = Selection()


def with_reports_directory(env: Environment, directory: Path) -> Environment:
    """Return an environment in which a check's command finds `$SEQUANT_REPORTS`, whoever runs it."""
    directory.mkdir(parents=True, exist_ok=True)
    return env.plus({"SEQUANT_REPORTS": str(directory)}).showing(write=[directory])


@dataclass(frozen=True)
class Reports:
    """Where the checks of one worktree leave their reports."""

    directory: Path
    worktree: Path
    patterns: Sequence[str]  # of `tests.reports`

    def environment(self, env: Environment, selection: Selection) -> Environment:
        """Return the environment for a check. The user's own `PYTEST_ADDOPTS` come last, and so win."""
        options = shlex.join(self._pytest_options(selection))
        own = env.variables.get("PYTEST_ADDOPTS", "")
        variables = {"PYTEST_ADDOPTS": f"{options} {own}".strip(), "SEQUANT_TESTS": " ".join(selection.files)}
        return with_reports_directory(env, self.directory).plus(variables)

    async def existing(self) -> dict[Path, int]:
        """Return the files in the worktree that match the patterns, each with when it was last written."""
        if not self.patterns:
            return {}

        def find() -> dict[Path, int]:
            found = [path for pattern in self.patterns for path in self.worktree.glob(pattern)]
            return {path: path.stat().st_mtime_ns for path in found if _is_file_in(self.worktree, path)}

        return await trio.to_thread.run_sync(find)

    async def add_to(self, result: CommandResult, earlier: dict[Path, int]) -> CommandResult:
        """Return a result with the totals of the reports that its command wrote. `earlier` is from `existing`."""
        files = [path for path in self.directory.rglob("*.xml") if _is_file_in(self.directory, path)]
        files += [path for path, written in (await self.existing()).items() if earlier.get(path) != written]
        if not files:
            return result
        try:
            tests = await trio.to_thread.run_sync(read_reports, sorted(files), self.worktree)
        except UnreadableReportError as error:
            return replace(result, report_error=str(error))

        file = Path(result.output_file).with_suffix(TESTS_SUFFIX)
        return replace(result, tests=await trio.to_thread.run_sync(_store, tests, file))

    def _pytest_options(self, selection: Selection) -> list[str]:
        options = [
            # pytest itself fills in `$PWD`, so that its runs in different directories do not share a file.
            f"--junitxml={self.directory}/pytest$PWD/report.xml",
            "--continue-on-collection-errors",
            f"--maxfail={int(selection.stop_at_failure)}",
        ]
        ignored = [f"--ignore={self.worktree / path}" for path in selection.other_files if path.endswith(".py")]
        if len(os.fsencode(shlex.join(ignored))) > MAX_VARIABLE_BYTES:
            return options
        return options + ignored


def _store(tests: Sequence[ReportedTest], file: Path) -> ReportSummary:
    file.write_bytes(codec.encode(tests))
    passed = sum(test.passed for test in tests)
    failed = sum(test.failed for test in tests)
    return ReportSummary(passed, failed, len(tests) - passed - failed, str(file))


def with_tests(result: CommandResult) -> CheckRun:
    """Return a result together with each of its tests."""
    if result.tests is None:
        return CheckRun(result)
    try:
        return CheckRun(result, codec.decode(Path(result.tests.file).read_bytes(), tuple[ReportedTest, ...]))
    except FileNotFoundError as error:
        message = f"The test results of `{result.command}` were deleted."
        raise StepError("environment", message, "Add `--from checks` to the retry") from error


def by_command(results: Sequence[CommandResult] | None) -> dict[str, CheckRun]:
    return {result.command: with_tests(result) for result in results or ()}


async def read_tests(results: Sequence[CommandResult] | None) -> dict[str, CheckRun]:
    """Call `by_command` in a thread. There may be very many tests, so whatever goes through them needs one too."""
    return await trio.to_thread.run_sync(by_command, results)


def _is_file_in(directory: Path, path: Path) -> bool:
    """Return whether a path is a regular file inside a directory. A check could leave a link to anywhere, or a pipe."""
    return path.is_file() and path.resolve().is_relative_to(directory.resolve())
