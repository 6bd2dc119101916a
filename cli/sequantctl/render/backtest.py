"""A backtest's cases, results and report."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator

from sequantctl.render.console import counted, format_duration, print_stderr, print_stdout
from sequantctl.render.cost import dollars
from sequantctl.render.layout import columns, width_of, wrap
from sequantd.model.backtest import (
    BacktestReport,
    CaseResult,
    Comparison,
    Difference,
    Mean,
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
    for line in ("", *_results(report), "", *_totals(report), *_runs_to_read(report)):
        print_stdout(line.rstrip())
    paragraphs = [_comparison(each) for each in report.comparisons]
    for paragraph in (*paragraphs, "\n".join((_spending(report), *report.caveats))):
        print_stdout("\n".join(["", *wrap(paragraph, width_of())]))


def _results(report: BacktestReport) -> list[str]:
    """Return a row for each case, with a column for each set of flags."""
    rows = [("ISSUE", *(variant.label for variant in report.variants))]
    for results in zip(*(variant.results for variant in report.variants), strict=True):
        rows.append((results[0].issue.short_name, *(SCORES[result.score] for result in results)))
    return columns(rows)


def _totals(report: BacktestReport) -> list[str]:
    """Return a row for each figure, with a column for each set of flags."""
    figures = [_figures(variant) for variant in report.variants]
    return columns([(name, *(column[name] for column in figures)) for name in figures[0]])


def _figures(variant: VariantReport) -> dict[str, str]:
    def share(of: Share) -> str:
        if not variant.scored:
            return "-"
        return f"{of.count} of {variant.scored} ({of.low:.0%} to {of.high:.0%})"

    return {
        "": variant.label,
        "Solved": share(variant.solved),
        "Called ready but wrong": share(variant.wrong),
        "Stopped honestly": share(variant.stopped),
        "  at a time or cost limit": str(variant.stopped_at_limit),
        "Not scored": str(len(variant.results) - variant.scored),
        "Mean cost": _mean(variant.mean_cost_usd, lambda amount: dollars(amount, variant.unknown_costs)),
        "Mean time": _mean(variant.mean_seconds, format_duration),
    }


def _mean(mean: Mean | None, show: Callable[[float], str]) -> str:
    if mean is None:
        return "-"
    if mean.low is None or mean.high is None:
        return show(mean.value)
    return f"{show(mean.value)} ({show(mean.low)} to {show(mean.high)})"


def _runs_to_read(report: BacktestReport) -> list[str]:
    """Return a row for each run that did not solve its case, with the name that `logs` takes."""
    rows = []
    for variant in report.variants:
        for result in variant.results:
            if result.run and result.score != "solved":
                rows.append((f"  {shlex.quote(result.run)}", variant.label, SCORES[result.score]))
    if not rows:
        return []
    return ["", "To see what went wrong, run `sequantctl logs RUN`:", *columns(rows)]


def _spending(report: BacktestReport) -> str:
    results = [result for variant in report.variants for result in variant.results]
    unknown = sum(result.unknown_costs for result in results if not result.reused)
    reused = sum(result.reused for result in results)
    text = f"The backtest has cost {dollars(report.cost_usd, unknown)}"
    if reused:
        text += f", and has reused {counted(reused, 'earlier run')}"
    return f"{text}. In brackets are 95% intervals."


def _comparison(comparison: Comparison) -> str:
    first = comparison.first
    second = comparison.second
    if comparison.extra_cost_usd is None:
        return f"{first} against {second}: no case was scored with both."
    lines = [
        f"{first} against {second}, on the {counted(comparison.cases, 'case')} scored with both:",
        f"- Solved: {_difference(comparison, comparison.solved)}",
        f"- Called ready but wrong: {_difference(comparison, comparison.wrong)}",
        f"- Cost of a case with {first}: {_mean(comparison.extra_cost_usd, _more_or_less)}.",
    ]
    return "\n".join(lines)


def _more_or_less(extra: float) -> str:
    if extra < 0:
        return f"{dollars(-extra)} less"
    return f"{dollars(extra)} more"


def _difference(comparison: Comparison, difference: Difference) -> str:
    counts = ((difference.only_first, comparison.first), (difference.only_second, comparison.second))
    parts = [f"{counted(count, 'case')} only with {label}" for count, label in counts if count]
    if not parts:
        return "no difference in any case."
    if difference.significant:
        return f"{', and '.join(parts)}. That is more than chance (p = {difference.p_value:.2g})."
    return f"{', and '.join(parts)}. That could be chance (p = {difference.p_value:.2f})."
