"""The result of a service, setup or check command, for `check` and `merge-check`."""

import textwrap

from sequantctl.render.console import format_duration, print_stdout, short_path
from sequantctl.render.status import OUTPUT_LINES
from sequantd import protocol as p
from sequantd.failure_lines import first_failure
from sequantd.text import one_line


def print_result(result: p.CommandView) -> None:
    """Print a line for the command and, if it failed, the end of its output."""
    summary = f"{result.kind:8}{one_line(result.command)}: {result.outcome} in {format_duration(result.duration)}"
    if result.tests:
        summary += f" ({result.tests.passed} passed, {result.tests.failed} failed, {result.tests.skipped} skipped)"
    if result.report_error:
        summary += f" (no test results: {one_line(result.report_error)})"
    if result.passed:
        print_stdout(f"✓ {summary}")
        return
    print_stdout(f"✗ {summary}")
    lines = [*_failure_and_end(result.output.splitlines()), f"Full output: {short_path(result.output_file)}"]
    print_stdout(textwrap.indent("\n".join(lines), " " * 10))


def _failure_and_end(lines: list[str]) -> list[str]:
    """Return the last lines of an output, after the line where its first failure starts if that is not among them."""
    end = lines[-OUTPUT_LINES:]
    failure = first_failure(lines)
    if failure is None or failure >= len(lines) - OUTPUT_LINES:
        return end
    return [lines[failure], "…", *end]
