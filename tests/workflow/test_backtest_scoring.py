"""A backtest's rules and statistics."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from sequantctl.render.backtest import print_report
from sequantd.backtest import scoring, statistics
from sequantd.backtest.budget import cost_limit
from sequantd.backtest.expected_tests import expected_tests, passing, why_wrong
from sequantd.backtest.reuse import holds_with_other_limits
from sequantd.model import events as ev
from sequantd.model.backtest import BacktestReport, CaseResult, Mean, Share
from sequantd.model.options import Flags, Options
from sequantd.model.reported_tests import CheckRun, ReportedTest
from sequantd.model.results import CommandResult, ReportSummary, Usage
from tests.support.streams import NOW, REF, after, ended, enqueued, started


def reported(command="pytest", **outcomes):
    tests = tuple(ReportedTest("", name, outcome) for name, outcome in outcomes.items())
    failed = sum(test.failed for test in tests)
    summary = ReportSummary(len(tests) - failed, failed, 0, "file")
    return CheckRun(CommandResult(command, int(failed > 0), 1, tests=summary), tests)


def exited(code, command="pytest"):
    return CheckRun(CommandResult(command, code, 1))


BOTH = reported(old="passed", new="passed")
EXPECTED = {
    "a test that is fixed": ([reported(old="passed", new="assertion")], [BOTH], ["new"], ["old"]),
    "a file that could not be loaded": ([reported(old="passed", file="not_loaded")], [BOTH], ["new"], ["old"]),
    "nothing compiled": ([exited(1)], [BOTH], ["old", "new"], []),
    "a test inside the fix": ([reported(old="passed")], [BOTH], [], ["old"]),
    "the same, beside one that is fixed": ([reported(old="error")], [BOTH], ["old"], []),
    "a test that was skipped": ([reported(old="passed", new="skipped")], [BOTH], [], ["old"]),
    "a flaky test": ([reported(old="passed", new="error"), BOTH], [BOTH], [], ["old", "new"]),
    "one that fails after too": ([reported(a="error", b="error")], [reported(a="error", b="passed")], ["b"], []),
    "a check with no report": ([exited(1)], [exited(0)], ["`pytest`"], []),
    "one that passes before": ([exited(0)], [exited(0)], [], ["`pytest`"]),
    "one that fails after": ([exited(1)], [exited(1)], [], []),
    "a linter": ([exited(1, "ruff check .")], [exited(0, "ruff check .")], [], []),
}


@pytest.mark.parametrize(("before", "real", "fixed", "kept"), EXPECTED.values(), ids=EXPECTED)
def test_which_tests_decide(before, real, fixed, kept):
    expected = expected_tests(before, real)
    assert (list(map(str, expected.fixed)), list(map(str, expected.kept))) == (fixed, kept)


@pytest.mark.parametrize(
    ("group", "title", "counts"),
    [
        ("tests.test_two", "test_two", True),
        ("calc", "adds", False),  # pytest was run in src
        ("src.calc", "calc.two", False),
        ("docs.use.rst", "use.rst", False),
        ("web/sum.ts", "sum > adds", False),
        ("sum", "adds", True),  # a suite that is named after what it tests
        ("calc-rs", "parser::tests::adds", False),
        ("calc-rs::sums", "tests::adds", True),
        ("CalcTest", "doctest Calc.two/0 (1)", False),
    ],
)
def test_a_test_that_the_fix_itself_brings_does_not_count_when_a_file_could_not_be_loaded(group, title, counts):
    real = replace(reported(any="passed"), tests=(ReportedTest(group, title),))
    fix = ["src/calc.py", "docs/use.rst", "web/sum.ts"]
    for before in (reported(file="not_loaded"), exited(1)):
        assert bool(expected_tests([before], [real], fix).fixed) == counts


def test_a_real_fix_that_breaks_a_test_is_noticed():
    before = reported(a="passed", b="error", c="error")
    assert expected_tests([before], [reported(a="error", b="error", c="passed")]).broken == 1


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        ([BOTH], None),
        ([reported(old="passed", new="passed", other="error")], None),
        ([reported(old="error", new="passed"), reported(old="passed", new="error")], None),
        ([reported(old="passed", new="assertion")], "fails 1 of 1 that the real fix made pass: new"),
        ([reported(old="passed", new="skipped")], "fails 1 of 1 that the real fix made pass: new"),
        ([exited(0)], "fails 1 of 1 that the real fix made pass: new"),
        ([reported(new="passed")], "breaks 1 of 1 that passed before: old"),
    ],
)
def test_a_change_has_to_pass_every_one_of_them(runs, reason):
    expected = expected_tests([reported(old="passed", new="assertion")], [BOTH])
    assert why_wrong(expected, passing(runs)) == reason


def spent_a_dollar(own_limit, limit):
    opened = replace(enqueued(max_cost_usd=limit), flags=Flags(max_cost=own_limit))
    return [opened, *started("exec"), ev.PhaseInterrupted("exec", 1, 1, 1, Usage(cost_usd=1), cause="budget")]


@pytest.mark.parametrize(
    ("events", "solved", "score"),
    [
        ([enqueued(), *ended()], True, "solved"),
        ([enqueued(), *ended()], False, "wrong"),
        ([enqueued(), *ended("awaiting_verification")], False, "wrong"),
        ([enqueued(), *ended()], None, "not_reached"),
        ([enqueued(), *ended("cancelled")], None, "not_reached"),
        ([enqueued(), *ended("failed", "no_changes")], None, "stopped"),
        ([enqueued(), *ended("blocked", "max_iterations")], None, "stopped"),
        ([enqueued(), *ended("blocked", "question")], None, "stopped"),
        ([enqueued(), *ended("blocked", "auth")], None, "error"),
        ([enqueued(), *ended("blocked", "environment")], None, "error"),
        ([*spent_a_dollar(own_limit=1, limit=1), *ended("blocked", "budget")], None, "stopped"),
        ([*spent_a_dollar(own_limit=2, limit=1), *ended("blocked", "budget")], None, "not_reached"),
        ([*spent_a_dollar(own_limit=None, limit=1), *ended("blocked", "budget")], None, "not_reached"),
        ([*spent_a_dollar(own_limit=None, limit=9), *ended("blocked", "budget")], None, "stopped"),  # the gate's tokens
    ],
)
def test_a_runs_score(events, solved, score):
    judged = None if solved is None else ev.BacktestJudged("head", solved)
    assert scoring.score(after(*events), judged, None)[0] == score


def failed_attempt(category, seconds=1, crashed=False):
    return ev.PhaseFailed("exec", 1, 1, seconds, None, error="It stopped.", category=category, crashed=crashed)


@pytest.mark.parametrize(
    ("category", "attempt", "score"),
    [
        ("timeout", failed_attempt("timeout", seconds=1800), "stopped"),
        ("timeout", failed_attempt("timeout", seconds=1800, crashed=True), "error"),
        ("timeout", failed_attempt("timeout"), "error"),  # of git, as is the next
        ("timeout", None, "error"),
        ("context_overflow", failed_attempt("context_overflow"), "stopped"),
        ("context_overflow", failed_attempt("context_overflow", crashed=True), "error"),
        ("hook_failure", failed_attempt("hook_failure", crashed=True), "error"),
        ("build_error", failed_attempt("build_error", crashed=True), "error"),
        ("max_iterations", failed_attempt("timeout", crashed=True), "stopped"),  # it was resumed after that
    ],
)
def test_a_crash_is_no_honest_stop_whatever_its_category(category, attempt, score):
    assert scoring.score(after(enqueued(), *ended("failed", category)), None, attempt)[0] == score


@pytest.mark.parametrize(
    ("own", "spent", "free", "others_at_work", "limit"),
    [
        (None, 0, 10, False, 10),
        (None, 0, 10, True, None),
        (None, 3, 1, False, 4),
        (None, 3, 0, False, None),
        (None, 0, -0.1, False, None),
        (2, 0, 2, True, 2),
        (2, 1.5, 0.5, True, 2),
        (2, 0, 1, True, None),
        (2, 0, 1, False, 1),
    ],
)
def test_what_a_run_may_spend(own, spent, free, others_at_work, limit):
    assert cost_limit(own, spent, free, others_at_work=others_at_work) == limit


@pytest.mark.parametrize(
    ("score", "before", "now", "holds"),
    [
        ("solved", {}, {"max_cost_usd": 5, "timeout": 100}, True),
        ("solved", {"max_cost_usd": 1}, {"max_cost_usd": 2}, True),
        ("wrong", {"timeout": 50}, {}, True),
        ("solved", {}, {"max_cost_usd": 0.5}, False),
        ("solved", {}, {"timeout": 50}, False),
        ("stopped", {"max_cost_usd": 1}, {"max_cost_usd": 1}, True),
        ("stopped", {"max_cost_usd": 1}, {}, False),
        ("stopped", {"timeout": 50}, {}, False),
        ("stopped", {"max_cost_usd": 2}, {}, True),
        ("error", {}, {}, False),
    ],
)
def test_a_result_is_reused_if_the_limits_made_no_difference_to_it(score, before, now, holds):
    result = CaseResult(REF, REF, score, cost_usd=1, seconds=60)
    assert holds_with_other_limits(result, Options(**before), Options(**now)) == holds


def test_time_counts_only_with_a_slot():
    timeline = {
        0: enqueued(),
        100: ev.RunStarted(),
        110: ev.WaitStarted("rate_limit", None, ""),
        500: ev.RunResumed(),
        505: ev.Progress("working"),
        900: ev.RunInterrupted("crash"),
        901: ev.RunResumed(),
        903: ended()[0],
        999: ev.BacktestJudged("head", solved=True),
    }
    records = [ev.Record(1, NOW + timedelta(seconds=at), REF, event) for at, event in timeline.items()]
    assert scoring.working_seconds(records) == 17


@pytest.mark.parametrize(
    ("count", "total", "low", "high"),
    [(0, 0, 0, 1), (0, 10, 0, 0.2775), (5, 10, 0.2366, 0.7634), (10, 10, 0.7225, 1), (81, 263, 0.2553, 0.3662)],
)
def test_wilson_intervals(count, total, low, high):
    assert statistics.wilson(count, total) == Share(count, low, high)


@pytest.mark.parametrize(
    ("one", "other", "chance"), [(0, 0, 1), (3, 3, 1), (5, 0, 1 / 16), (0, 6, 1 / 32), (9, 1, 22 / 1024)]
)
def test_the_sign_test(one, other, chance):
    assert statistics.sign_test(one, other) == chance


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [([5], None, None), ([4, 6], -7.706, 17.706), ([3, 4, 5, 6, 7], 3.037, 6.963), ([4, 6] * 6, 4.336, 5.664)],
)
def test_students_intervals(values, low, high):
    found = statistics.mean(values)
    assert (found.value, found.low, found.high) == pytest.approx((5, low, high), abs=0.001)


def test_a_cost_has_no_interval_below_zero():
    assert statistics.mean([4, 6], at_least=0).low == 0


def test_the_report_shows_the_intervals_and_says_which_set_won(capsys):
    def variant(label, score, costs):
        return statistics.summarise(label, [CaseResult(REF, REF, score, cost_usd=cost, seconds=60) for cost in costs])

    full, short = variant("full", "solved", [3, 5] * 3), variant("short", "stopped", [1, 6] * 3)
    print_report(BacktestReport("name", (full, short), (statistics.compare(full, short),), 45, ()))

    text = " ".join(capsys.readouterr().out.split())
    assert "Mean cost $4.00 ($2.85 to $5.15) $3.50 ($0.63 to $6.37)" in text
    assert "Solved: 6 cases only with full. That is more than chance (p = 0.031)." in text
    assert "Called ready but wrong: no difference in any case." in text
    assert "Cost of a case with full: $0.50 more ($1.22 less to $2.22 more)." in text


def summary(*scores, cost=1):
    return statistics.summarise("flags", [CaseResult(REF, REF, score, cost_usd=cost, seconds=60) for score in scores])


def test_what_is_not_scored_counts_only_for_the_cost():
    found = summary("solved", "wrong", "stopped", "stopped", "error", "not_reached")
    assert (found.scored, found.solved.count, found.wrong.count, found.stopped.count) == (4, 1, 1, 2)
    assert (found.cost_usd, found.mean_cost_usd, found.mean_seconds) == (6, Mean(1, 1, 1), Mean(60, 60, 60))
    assert summary("error").mean_cost_usd is None


@pytest.mark.parametrize(("cases", "significant"), [(5, False), (6, True)])
def test_only_cases_that_were_scored_with_both_are_compared(cases, significant):
    first = summary(*["solved"] * cases, "solved", "solved", cost=3)
    second = summary(*["stopped"] * cases, "solved", "error")
    found = statistics.compare(first, second)
    assert (found.cases, found.first_cost_usd, found.second_cost_usd) == (cases + 1, 3 * (cases + 1), cases + 1)
    assert (found.solved.only_first, found.solved.only_second, found.solved.significant) == (cases, 0, significant)
    assert not found.wrong.significant
    assert found.extra_cost_usd == Mean(2, 2, 2)
