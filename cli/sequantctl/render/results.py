"""The result of one of the user's commands."""

import textwrap

from sequantctl.render.console import duration, shorten, show
from sequantctl.render.status import OUTPUT_LINES
from sequantd import protocol as p
from sequantd.text import one_line


def print_result(result: p.CheckedView) -> None:
    sign = "✓" if result.passed else "✗"
    show(f"{sign} {result.kind:8}{one_line(result.command)}: {result.outcome} in {duration(result.duration)}")
    if not result.passed:
        lines = [*result.output.splitlines()[-OUTPUT_LINES:], f"All of it: {shorten(result.output_file)}"]
        show(textwrap.indent("\n".join(lines), " " * 10))
