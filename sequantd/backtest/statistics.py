"""Sums up a backtest's results, and says how little a small sample proves."""

import math
from collections.abc import Sequence

from sequantd.model.backtest import SCORED, CaseResult, Comparison, Difference, Score, Share, VariantReport

Z = 1.959964  # for 95%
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
        mean_cost_usd=_mean([result.cost_usd for result in scored]),
        mean_seconds=_mean([result.seconds for result in scored]),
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
    )


def wilson(count: int, total: int) -> Share:
    """Return a count with Wilson's score interval, which stays honest for small samples and at 0 or 100%."""
    if total == 0:
        return Share(0, 0.0, 1.0)
    centre = count + Z**2 / 2
    spread = Z * math.sqrt(count * (total - count) / total + Z**2 / 4)
    scale = total + Z**2
    return Share(count, round(max((centre - spread) / scale, 0.0), 4), round((centre + spread) / scale, 4))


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


def _mean(values: Sequence[float]) -> float | None:
    if not values:
        return None
    return round(math.fsum(values) / len(values), 8)
