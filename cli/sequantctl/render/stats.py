"""The output of `stats`: a summary for a terminal, or CSV for a spreadsheet."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TextIO

from sequantctl.render.console import counted, format_duration, styled
from sequantctl.render.cost import dollars
from sequantctl.render.issue_status import status_text
from sequantctl.render.layout import cells, columns, hanging, truncate, width_of, wrap
from sequantd.protocol import Pairing, RunRow, Spending, Stats
from sequantd.text import one_line

HEADINGS = ("TRIES", "TIME", "INPUT", "OUTPUT", "CACHE R", "CACHE W", "COST")
LABEL_WIDTH = 14

# People's spreadsheets rely on these names and on their order.
CSV_COLUMNS: dict[str, Callable[[RunRow], object]] = {
    "ref": lambda row: row.ref,
    "title": lambda row: row.title,
    "labels": lambda row: ", ".join(row.labels),
    "run": lambda row: row.run,
    "cause": lambda row: row.cause,
    "opened": lambda row: row.opened,
    "ended": lambda row: row.ended,
    "status": lambda row: row.status,
    "category": lambda row: row.category,
    "first_verdict": lambda row: row.first_verdict,
    "working_seconds": lambda row: row.working_seconds,
    "waiting_seconds": lambda row: row.waiting_seconds,
    "loops": lambda row: row.loops,
    "input_tokens": lambda row: row.input_tokens,
    "output_tokens": lambda row: row.output_tokens,
    "cache_read_tokens": lambda row: row.cache_read_tokens,
    "cache_write_tokens": lambda row: row.cache_write_tokens,
    "cost_usd": lambda row: _cost_unless_unknown(row),
}
# Where a spreadsheet would see a formula start. If its list separator is `;`, a cell also begins after that.
FORMULA_START = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def _cost_unless_unknown(row: RunRow) -> float | None:
    """Return a run's cost, or None if none of it is known."""
    if row.unknown_cost_attempts and not row.cost_usd:
        return None
    return row.cost_usd


def summary(stats: Stats) -> list[str]:
    """Return the lines of a title, the totals, and tables of what was spent."""
    lines = [styled(line, "bold") for line in wrap(_title(stats), width_of())]
    if not stats.runs:
        return lines
    for label, text in _totals(stats).items():
        lines += hanging(styled(f"  {label}".ljust(LABEL_WIDTH), "dim"), _wrap_at_commas(text))
    pairings = [line for pairing in stats.pairings for line in _wrap_at_commas(_pairing(pairing))]
    if pairings:
        lines += hanging(styled("  agents".ljust(LABEL_WIDTH), "dim"), pairings)
    by_agent = stats.by_agent if len(stats.by_agent) > 1 else ()  # one agent's figures are the totals
    tables = {
        "PHASE": stats.by_phase,
        "AGENT": by_agent,
        "MODEL": stats.by_model,
        "LABEL": stats.by_label,
        "WEEK OF": stats.by_week,
    }
    return lines + _tables(tables)


def _title(stats: Stats) -> str:
    title = f"{counted(stats.issues, 'issue')} in {counted(stats.runs, 'run')}"
    if stats.label:
        title += f" labelled {one_line(stats.label)}"
    if stats.since:
        title += f" since {stats.since}"
    return title


def _wrap_at_commas(text: str) -> list[str]:
    """Wrap a list, and keep each of its items on one line."""
    lines: list[str] = []
    room = width_of() - LABEL_WIDTH
    for item in re.split("(?<=[,:]) ", text):
        if lines and cells(f"{lines[-1]} {item}") <= room:
            lines[-1] += f" {item}"
        else:
            lines += wrap(item, room)
    return lines


def _totals(stats: Stats) -> dict[str, str]:
    failures = ", ".join(f"{number} {category}" for category, number in stats.failures.items())
    return {
        "outcomes": ", ".join(f"{number} {status_text(status)}" for status, number in stats.outcomes.items()),
        "first pass": _first_pass(stats),
        "loops": f"{stats.loops}, or {stats.loops / stats.issues:.1f} an issue",
        "working": format_duration(stats.working_seconds),
        "waiting": _waiting(stats),
        "cost": _total_cost(stats.total),
        "per merge": _cost_per_merge(stats),
        "unedited": _unedited(stats),
        "failures": failures or "none",
    }


def _first_pass(stats: Stats) -> str:
    if stats.first_pass_rate is None:
        return "no review yet"
    return f"{stats.first_pass_rate:.0%} ({stats.first_pass} of {stats.reviewed} reviewed)"


def _pairing(pairing: Pairing) -> str:
    wrote = " and ".join(pairing.written_by) or "a person"
    reviewed = pairing.reviewed_by or "nobody"
    text = f"{wrote} wrote, {reviewed} reviewed: {counted(pairing.runs, 'run')}"
    if pairing.reviewed:
        text += f", first pass {pairing.first_pass} of {pairing.reviewed}"
    return text


def _waiting(stats: Stats) -> str:
    text = format_duration(stats.waiting_seconds)
    waits = [f"{status_text(why)} {format_duration(seconds)}" for why, seconds in stats.waiting.items() if seconds >= 1]
    if waits:
        text += f": {', '.join(waits)}"
    return text


def _total_cost(total: Spending) -> str:
    if total.unknown_cost_attempts and not total.cost_usd:
        return f"unknown, for {counted(total.unknown_cost_attempts, 'attempt')}"
    text = dollars(total.cost_usd)
    if total.unknown_cost_attempts:
        text += f", and {counted(total.unknown_cost_attempts, 'attempt')} of unknown cost"
    return text


def _cost_per_merge(stats: Stats) -> str:
    if stats.cost_per_merged_usd is None:
        return "none is merged"
    cost = dollars(stats.cost_per_merged_usd, stats.total.unknown_cost_attempts)
    return f"{cost} ({counted(stats.merged, 'pull request')})"


def _unedited(stats: Stats) -> str:
    if stats.merged_unedited_rate is None:
        return "none is merged"
    share = f"{stats.merged_unedited} of {stats.merged}"
    return f"{stats.merged_unedited_rate:.0%} ({share} merged without a person's edit)"


def _tables(tables: Mapping[str, Sequence[Spending]]) -> list[str]:
    """Return the tables that have rows, with the same column widths throughout."""
    rows: list[list[str]] = []
    heading_rows = []
    for name, spendings in tables.items():
        if spendings:
            heading = [name, *HEADINGS]
            rows.append(["" for _ in heading])
            heading_rows.append(len(rows))
            rows.append(heading)
            rows.extend(map(_row, spendings))
    if not rows:
        return []
    width_of_figures = cells(columns([["", *row[1:]] for row in rows])[0])
    for row in rows:
        row[0] = truncate(row[0], max(width_of() - width_of_figures, 8))
    lines = columns(rows, align_right=range(1, 1 + len(HEADINGS)))
    for index in heading_rows:
        lines[index] = styled(lines[index], "dim")
    return lines


def _row(spending: Spending) -> list[str]:
    return [
        one_line(spending.name),
        str(spending.attempts),
        format_duration(spending.seconds),
        _abbreviate(spending.input_tokens),
        _abbreviate(spending.output_tokens),
        _abbreviate(spending.cache_read_tokens),
        _abbreviate(spending.cache_write_tokens),
        dollars(spending.cost_usd, spending.unknown_cost_attempts),
    ]


def _abbreviate(number: int) -> str:
    for size, letter in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:.1f}{letter}"
    return str(number)


def write_csv(rows: Sequence[RunRow], stream: TextIO) -> None:
    """Write a header and a row for each run. No cell can act as a formula."""
    writer = csv.writer(stream)
    writer.writerow(CSV_COLUMNS)
    for row in rows:
        writer.writerow(_escape_formulas(value_of(row)) for value_of in CSV_COLUMNS.values())


def _escape_formulas(value: object) -> object:
    if isinstance(value, str):
        return FORMULA_START.sub("'", one_line(value, 4000))
    return value
