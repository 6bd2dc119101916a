"""Gives a backtest's run its score and its time."""

from collections.abc import Iterable
from itertools import pairwise

from sequantd.model import events as ev
from sequantd.model.backtest import Score
from sequantd.workflow.state import State

# A run that stops for one of these says nothing about the agent or the flags.
INFRASTRUCTURE = frozenset(
    {"api_error", "auth", "billing", "environment", "internal", "rate_limit", "stalled", "unknown"}
)


def is_called_ready(state: State) -> bool:
    """Return whether the run ended as one that opens a pull request does, with reservations or without."""
    result = state.scheduling.result
    return result is not None and result.success


def needs_judge(state: State) -> bool:
    """Return whether the run's score depends on the judge. A broken machine fails checks as a bad change does."""
    if is_called_ready(state):
        return True
    checks = state.evidence.checks
    checks_failed = checks is not None and not all(result.passed for result in checks.results)
    return checks_failed and _score_of_stop(state)[0] == "stopped"


def score(state: State, judged: ev.BacktestJudged | None) -> tuple[Score, str]:
    """Return a run's score, and the reason for it."""
    if judged and judged.solved:
        return "solved", judged.detail
    if judged and judged.called_ready:
        return "wrong", judged.detail
    if judged is None and needs_judge(state):
        return "not_reached", "it has not been judged"
    return _score_of_stop(state)


def _score_of_stop(state: State) -> tuple[Score, str]:
    error = state.error
    if error is None:
        return "not_reached", "it was interrupted"
    if error.category == "budget" and _had_only_the_rest_of_the_total(state):
        return "not_reached", "the total cost limit ended it"
    if error.category in INFRASTRUCTURE:
        return "error", f"{error.category}: {error.message}"
    return "stopped", f"{error.category}: {error.message}"


def _had_only_the_rest_of_the_total(state: State) -> bool:
    """Return whether the run has spent a limit that was lower than its own."""
    if state.budget_left is None or state.budget_left > 0:
        return False
    return state.run.options.max_cost_usd != state.run.flags.max_cost


def working_seconds(records: Iterable[ev.Record]) -> float:
    """Return for how long a stream's runs had a slot."""
    seconds = 0.0
    has_slot = False
    for record, following in pairwise(records):
        if isinstance(record.event, ev.RunStarted | ev.RunResumed):
            has_slot = True
        elif isinstance(record.event, ev.WaitStarted | ev.RunInterrupted | ev.RunCompleted):
            has_slot = False
        # A crash is logged only by the next daemon.
        if has_slot and following.event != ev.RunInterrupted("crash"):
            seconds += max((following.time - record.time).total_seconds(), 0)
    return round(seconds, 3)
