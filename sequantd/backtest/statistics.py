"""Sums up a backtest's results, and says how little a small sample proves."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from sequantd.model.backtest import SCORED, CaseResult, Comparison, Difference, Mean, Score, Share, VariantReport

Z = 1.959964  # for 95%
STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)  # the same, by degrees of freedom
SIGNIFICANCE = 0.05

Pair = tuple[CaseResult, CaseResult]


def summarise(label: str, results: Sequence[CaseResult]) -> VariantReport:
    """Return the figures of one set of flags."""
    scored = [result for result in results if result.score in SCORED]

    def share(score: Score) -> Share:
        return wilson(sum(result.score == score for result in scored), len(scored))

    return VariantReport(
        label=label,
        scored=len(scored),
        solved=share("solved"),
        wrong=share("wrong"),
        stopped=share("stopped"),
        stopped_at_limit=sum(result.at_limit for result in scored),
        cost_usd=total_cost(results),
        unknown_costs=sum(result.unknown_costs for result in results),
        mean_cost_usd=mean([result.cost_usd for result in scored], at_least=0),
        mean_seconds=mean([result.seconds for result in scored], at_least=0),
        results=tuple(results),
    )


def compare(first: VariantReport, second: VariantReport) -> Comparison:
    """Compare two sets of flags case by case, since cases differ more than flags do."""
    both = zip(first.results, second.results, strict=True)
    pairs = [(one, other) for one, other in both if one.score in SCORED and other.score in SCORED]
    return Comparison(
        first=first.label,
        second=second.label,
        cases=len(pairs),
        solved=_difference(pairs, "solved"),
        wrong=_difference(pairs, "wrong"),
        first_cost_usd=total_cost([one for one, _ in pairs]),
        second_cost_usd=total_cost([other for _, other in pairs]),
        extra_cost_usd=mean([one.cost_usd - other.cost_usd for one, other in pairs]),
    )


def wilson(count: int, total: int) -> Share:
    """Return a count with Wilson's score interval, which stays honest for small samples and at 0 or 100%."""
    if total == 0:
        return Share(0, 0.0, 1.0)
    centre = count + Z**2 / 2
    spread = Z * math.sqrt(count * (total - count) / total + Z**2 / 4)
    scale = total + Z**2
    return Share(count, round(max((centre - spread) / scale, 0.0), 4), round((centre + spread) / scale, 4))


def mean(values: Sequence[float], *, at_least: float = -math.inf) -> Mean | None:
    """Return the mean with Student's interval, or None if there are no values."""
    if not values:
        return None
    centre = fmean(values)
    if len(values) == 1:
        return Mean(round(centre, 8))
    spread = _student(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return Mean(round(centre, 8), round(max(centre - spread, at_least), 4), round(centre + spread, 4))


def sign_test(one: int, other: int) -> float:
    """Return the chance that tosses of a fair coin split at least this unevenly. This is McNemar's exact test."""
    tosses = one + other
    as_uneven = sum(math.comb(tosses, heads) for heads in range(min(one, other) + 1))
    return min(2 * as_uneven / (1 << tosses), 1.0)


def total_cost(results: Sequence[CaseResult]) -> float:
    return round(math.fsum(result.cost_usd for result in results), 8)


def _difference(pairs: Sequence[Pair], score: Score) -> Difference:
    only_first = sum(one.score == score and other.score != score for one, other in pairs)
    only_second = sum(one.score != score and other.score == score for one, other in pairs)
    p_value = sign_test(only_first, only_second)
    return Difference(only_first, only_second, round(p_value, 6), significant=p_value < SIGNIFICANCE)


def _student(freedom: int) -> float:
    """Return what takes the place of `Z` in a small sample. Beyond the table, a series gives it to within 0.1%."""
    if freedom <= len(STUDENT):
        return STUDENT[freedom - 1]
    return Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)
