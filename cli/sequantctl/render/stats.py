"""Figures for a terminal, and runs for a spreadsheet."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import TextIO

from msgspec.structs import astuple

from sequantctl.render.console import count, duration, paint
from sequantctl.render.issue_status import status_words
from sequantctl.render.layout import cells, columns, fit, hanging, width_of, wrap
from sequantd.protocol import RunRow, Spending, Stats
from sequantd.text import one_line

HEADINGS = ("TRIES", "TIME", "INPUT", "OUTPUT", "CACHE R", "CACHE W", "COST")
# Where a list separator is `;`, a spreadsheet also begins a cell after that.
FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def summary(stats: Stats) -> list[str]:
    title = f"{count(stats.issues, 'issue')} in {count(stats.runs, 'run')}"
    title += f" labelled {one_line(stats.label)}" if stats.label else ""
    title += f" since {stats.since}" if stats.since else ""
    lines = [paint(line, "bold") for line in wrap(title, width_of())]
    if not stats.runs:
        return lines
    for label, text in _figures(stats).items():
        lines += hanging(paint(f"  {label:12}", "dim"), _wrapped_at_commas(text))
    return lines + _tables(
        {"PHASE": stats.by_phase, "MODEL": stats.by_model, "LABEL": stats.by_label, "WEEK OF": stats.by_week}
    )


def _wrapped_at_commas(text: str) -> list[str]:
    return [line.replace("\xa0", " ") for line in wrap(re.sub("(?<![,:]) ", "\xa0", text), width_of() - 14)]


def _figures(stats: Stats) -> dict[str, str]:
    rate, unknown = stats.first_pass_rate, stats.total.unknown_cost_attempts
    waits = ", ".join(f"{status_words(kind)} {duration(took)}" for kind, took in stats.waiting.items() if took >= 1)
    each = stats.cost_per_merged_usd
    return {
        "outcomes": ", ".join(f"{number} {status_words(status)}" for status, number in stats.outcomes.items()),
        "first pass": "no review yet"
        if rate is None
        else f"{rate:.0%} ({stats.first_pass} of {stats.reviewed} reviewed)",
        "loops": f"{stats.loops}, or {stats.loops / stats.issues:.1f} an issue",
        "working": duration(stats.working_seconds),
        "waiting": duration(stats.waiting_seconds) + (f": {waits}" if waits else ""),
        "cost": f"${stats.total.cost_usd:,.2f}" + f", and {count(unknown, 'attempt')} of unknown cost" * bool(unknown),
        "per merge": "none is merged" if each is None else f"${each:,.2f} ({count(stats.merged, 'pull request')})",
        "failures": ", ".join(f"{number} {category}" for category, number in stats.failures.items()) or "none",
    }


def _tables(groups: Mapping[str, Sequence[Spending]]) -> list[str]:
    """With the same columns throughout."""
    rows: list[list[str]] = []
    for name, spendings in groups.items():
        if spendings:
            rows += [[""] * (1 + len(HEADINGS)), [name, *HEADINGS], *map(_row, spendings)]
    if not rows:
        return []
    room = max(width_of() - cells(columns([["", *row[1:]] for row in rows])[0]), 8)
    lines = columns([[fit(row[0], room), *row[1:]] for row in rows], right=range(1, 1 + len(HEADINGS)))
    return [paint(line, "dim") if row[1] == HEADINGS[0] else line for line, row in zip(lines, rows, strict=True)]


def _row(each: Spending) -> list[str]:
    tokens = (each.input_tokens, each.output_tokens, each.cache_read_tokens, each.cache_write_tokens)
    cost = f"${each.cost_usd:,.2f}{'+' * bool(each.unknown_cost_attempts)}"
    return [one_line(each.name), str(each.attempts), duration(each.seconds), *map(_roughly, tokens), cost]


def _roughly(number: int) -> str:
    for size, letter in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:.1f}{letter}"
    return str(number)


def write_csv(rows: Sequence[RunRow], stream: TextIO) -> None:
    writer = csv.writer(stream)
    writer.writerow(RunRow.__struct_fields__)
    writer.writerows(map(_as_cell, astuple(row)) for row in rows)


def _as_cell(value: object) -> object:
    value = ", ".join(value) if isinstance(value, tuple) else value
    return FORMULA.sub("'", one_line(value, 4000)) if isinstance(value, str) else value
