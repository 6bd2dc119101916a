"""Finds the scored runs of earlier backtests that a new one would only repeat."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.admission.project import Project
from sequantd.backtest.ledger import Pairing, pairings_of
from sequantd.engine.runtime import Runtime
from sequantd.model import events as ev
from sequantd.model.backtest import SCORED, Case, CaseResult
from sequantd.model.options import Flags, Options
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.settings.layers import resolve


async def reusable_runs(runtime: Runtime, project: Project, directory: Path, new: ev.BacktestStarted) -> dict[str, str]:
    """Return the name of an earlier pairing for each of a new backtest's pairings that needs no run of its own."""
    earlier = list(_earlier_pairings(runtime, directory, new))
    found = {}
    for pairing in pairings_of(runtime, directory, new):
        for candidate in _alike(pairing, earlier):
            await trio.lowlevel.checkpoint()
            before = resolve(project.layers, candidate.flags, has_forge=False)
            now = resolve(project.layers, pairing.flags, has_forge=False)
            if holds_with_other_limits(candidate.result(), before, now):
                found[pairing.name] = candidate.name
                break
        await trio.lowlevel.checkpoint()
    return found


def holds_with_other_limits(result: CaseResult, before: Options, now: Options) -> bool:
    """Return whether a run is scored, and would have gone the same way with the time and cost limits of `now`."""
    if result.score not in SCORED:
        return False

    def makes_no_difference(used: float, old: float | None, new: float | None) -> bool:
        old = old or float("inf")
        new = new or float("inf")
        was_called_ready = result.score != "stopped"
        return new == old or used < min(old, new) or (new > old and was_called_ready)

    same_time = makes_no_difference(result.seconds, before.timeout, now.timeout)
    return same_time and makes_no_difference(result.cost_usd, before.max_cost_usd, now.max_cost_usd)


def _earlier_pairings(runtime: Runtime, directory: Path, new: ev.BacktestStarted) -> Iterator[Pairing]:
    """Yield those of the backtests with the same checkout and settings, the latest first.

    A backtest that `--fresh` has replaced is left out.
    """
    seen = set()
    for started in reversed(runtime.log.events_of_type(DAEMON, ev.BacktestStarted)):
        if started.key not in seen and (started.checkout, started.settings) == (new.checkout, new.settings):
            yield from pairings_of(runtime, directory, started)
        seen.add(started.key)


def _alike(pairing: Pairing, others: Sequence[Pairing]) -> list[Pairing]:
    """Return those that have the same case, and the same flags apart from the limits."""
    same_case = [other for other in others if _identity(other.case) == _identity(pairing.case)]
    return [other for other in same_case if _without_limits(other.flags) == _without_limits(pairing.flags)]


def _identity(case: Case) -> tuple[str, ...]:
    return case.issue, case.before, case.after


def _without_limits(flags: Flags) -> Flags:
    return replace(flags, max_cost=None, timeout=None)
