"""A backtest's cases, results and report."""

from collections import defaultdict
from collections.abc import Iterator

from sequantctl.render.console import counted, format_duration, print_stderr, print_stdout
from sequantctl.render.cost import dollars
from sequantctl.render.layout import columns, width_of, wrap
from sequantd.model.backtest import (
    BacktestReport,
    CaseResult,
    Comparison,
    Difference,
    Score,
    Selection,
    Share,
    VariantReport,
)
from sequantd.model.forge_words import ForgeWords
from sequantd.text import one_line

SCORES: dict[Score, str] = {
    "solved": "solved",
    "wrong": "called ready but wrong",
    "stopped": "stopped honestly",
    "error": "not scored",
    "not_reached": "not scored",
}
NUMBERS_SHOWN = 8  # of the pull requests that were passed over for one reason


def print_cases(selection: Selection, forge: ForgeWords, *, to_stderr: bool) -> None:
    show = print_stderr if to_stderr else print_stdout
    for line in _case_lines(selection, forge):
        show(line.rstrip())


def _case_lines(selection: Selection, forge: ForgeWords) -> Iterator[str]:
    rows = [("ISSUE", "FIXED BY", "FROM", "TESTS", "TITLE")]
    for case in selection.cases:
        tests = "exit code" if case.by_exit_code else str(case.tests)
        pull = f"{forge.pull_sign}{case.pr.number}"
        rows.append((case.issue.short_name, pull, case.before[:7], tests, one_line(case.title, 60)))
    if selection.cases:
        yield from columns(rows)

    by_reason = defaultdict(list)
    for each in selection.passed_over:
        by_reason[each.reason].append(f"{forge.pull_sign}{each.pr.number}")
    if by_reason:
        yield "Passed over:"
    for reason, names in by_reason.items():
        listed = ", ".join(names[:NUMBERS_SHOWN])
        if len(names) > NUMBERS_SHOWN:
            listed += f" and {len(names) - NUMBERS_SHOWN} more"
        yield f"  {listed}: {one_line(reason, 600)}"


def result_line(label: str, result: CaseResult) -> str:
    line = f"{result.issue.short_name} {label}: {SCORES[result.score]}"
    if result.detail:
        line += f" ({one_line(result.detail)})"
    return line


def print_report(report: BacktestReport) -> None:
    for line in ("", *_results(report), "", *_totals(report)):
        print_stdout(line.rstrip())
    paragraphs = [_comparison(each) for each in report.comparisons]
    unknown = sum(variant.unknown_costs for variant in report.variants)
    spent = f"The backtest has cost {dollars(report.cost_usd, unknown)}. In brackets are 95% intervals."
    for paragraph in (*paragraphs, "\n".join((spent, *report.caveats))):
        print_stdout("\n".join(["", *wrap(paragraph, width_of())]))


def _results(report: BacktestReport) -> list[str]:
    """Return a row for each case, with a column for each set of flags."""
    rows = [("ISSUE", *(variant.label for variant in report.variants))]
    for results in zip(*(variant.results for variant in report.variants), strict=True):
        rows.append((results[0].issue.short_name, *(SCORES[result.score] for result in results)))
    return columns(rows)


def _totals(report: BacktestReport) -> list[str]:
    """Return a row for each figure, with a column for each set of flags."""
    names = ("", "Solved", "Called ready but wrong", "Stopped honestly", "Not scored", "Mean cost", "Mean time")
    return columns(list(zip(names, *map(_figures, report.variants), strict=True)))


def _figures(variant: VariantReport) -> tuple[str, ...]:
    def share(of: Share) -> str:
        if not variant.scored:
            return "-"
        return f"{of.count} of {variant.scored} ({of.low:.0%} to {of.high:.0%})"

    cost = "-"
    time = "-"
    if variant.mean_cost_usd is not None and variant.mean_seconds is not None:
        cost = dollars(variant.mean_cost_usd, variant.unknown_costs)
        time = format_duration(variant.mean_seconds)
    not_scored = str(len(variant.results) - variant.scored)
    return variant.label, share(variant.solved), share(variant.wrong), share(variant.stopped), not_scored, cost, time


def _comparison(comparison: Comparison) -> str:
    first = comparison.first
    second = comparison.second
    if not comparison.cases:
        return f"{first} against {second}: no case was scored with both."
    lines = [
        f"{first} against {second}, on the {counted(comparison.cases, 'case')} scored with both:",
        f"- Solved: {_difference(comparison, comparison.solved)}",
        f"- Called ready but wrong: {_difference(comparison, comparison.wrong)}",
        f"- Cost: {dollars(comparison.first_cost_usd)} against {dollars(comparison.second_cost_usd)}.",
    ]
    return "\n".join(lines)


def _difference(comparison: Comparison, difference: Difference) -> str:
    counts = f"{difference.only_first} only with the first, {difference.only_second} only with the second"
    if not difference.significant:
        return f"this sample shows no difference beyond chance ({counts}; p = {difference.p_value:.2f})."
    more = comparison.first if difference.only_first > difference.only_second else comparison.second
    return f"more often with {more} ({counts}; p = {difference.p_value:.2g})."
