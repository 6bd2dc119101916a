"""Gives a backtest's run its score and its time."""

from collections.abc import Iterable
from itertools import pairwise

from sequantd.model import events as ev
from sequantd.model.backtest import Score
from sequantd.workflow.state import State

# The stops that say something about the agent or the flags. Any other is a fault of the machine or the API.
HONEST = frozenset(
    {"ac_not_met", "artifact", "checks", "hook_failure", "max_iterations", "no_progress", "secret"}
    | {"impossible", "no_changes", "no_verdict", "not_needed", "question"}
    | {"budget", "context_overflow", "timeout", "turn_cap"}
)
TIME_OR_COST = ("budget", "timeout")


def is_called_ready(state: State) -> bool:
    """Return whether the run ended as one that opens a pull request does, with reservations or without."""
    result = state.scheduling.result
    return result is not None and result.success


def needs_judge(state: State, failed: ev.PhaseFailed | None) -> bool:
    """Return whether the run's score depends on the judge. A broken machine fails checks as a bad change does."""
    if is_called_ready(state):
        return True
    checks = state.evidence.checks
    checks_failed = checks is not None and not all(result.passed for result in checks.results)
    return checks_failed and _score_of_stop(state, failed)[0] == "stopped"


def score(state: State, judged: ev.BacktestJudged | None, failed: ev.PhaseFailed | None) -> tuple[Score, str]:
    """Return a run's score, and the reason for it. `failed` is the last of its attempts that failed."""
    if judged and judged.solved:
        return "solved", judged.detail
    if judged and judged.called_ready:
        return "wrong", judged.detail
    if judged is None and needs_judge(state, failed):
        return "not_reached", "it has not been judged"
    return _score_of_stop(state, failed)


def _score_of_stop(state: State, failed: ev.PhaseFailed | None) -> tuple[Score, str]:
    error = state.error
    if error is None:
        return "not_reached", "it was interrupted"
    if error.category == "budget" and _had_only_the_rest_of_the_total(state):
        return "not_reached", "the total cost limit ended it"
    detail = f"{error.category}: {error.message}"
    if error.category not in HONEST:
        return "error", detail
    if failed and failed.crashed and failed.category == error.category:
        return "error", f"the agent crashed: {error.message}"
    if error.category == "timeout" and not _ran_out_of_time(state, failed):
        return "error", detail  # it was git that hung
    return "stopped", detail


def stopped_at_limit(state: State) -> bool:
    """Return whether the run ended for lack of time or money."""
    return state.error is not None and state.error.category in TIME_OR_COST


def _ran_out_of_time(state: State, failed: ev.PhaseFailed | None) -> bool:
    return failed is not None and failed.category == "timeout" and failed.duration >= state.run.options.timeout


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
