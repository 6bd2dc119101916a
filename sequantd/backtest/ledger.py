"""What the log says of a backtest: whether it was started, and how each of its runs stands."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from sequantd.backtest import scoring
from sequantd.backtest.clones import Clone
from sequantd.engine.runtime import Runtime
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.backtest import Case, CaseResult
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.workflow.state import State


def last_started(log: Log, key: str) -> ev.BacktestStarted | None:
    """Return the latest backtest that a command with this key has started."""
    started = [event for event in log.events_of_type(DAEMON, ev.BacktestStarted) if event.key == key]
    return started[-1] if started else None


@dataclass(frozen=True)
class Pairing:
    """One case with one set of flags.

    It has one stream, and a further one for each time that it had to start over because its clone was gone.
    """

    runtime: Runtime
    directory: Path  # that of the checkout's backtests
    name: str
    case: Case
    flags: Flags

    def streams(self) -> list[IssueRef]:
        """Return those that are in the log, oldest first."""
        refs = []
        for number in count(1):
            ref = self._ref(number)
            if not self.runtime.log.statuses([ref]):
                break
            refs.append(ref)
        return refs

    def next_stream(self) -> IssueRef:
        return self._ref(len(self.streams()) + 1)

    def clone(self, ref: IssueRef) -> Clone:
        return Clone.named(self.runtime.paths, self.directory, ref)

    def result(self) -> CaseResult:
        """Return the latest stream's score and time, and what all have cost."""
        log = self.runtime.log
        states = [log.known(ref) for ref in self.streams()]
        if not states:
            return CaseResult(self.case.issue, None, "not_reached", "the total cost limit came first")
        latest = states[-1]
        verdicts = log.events_of_type(latest.ref, ev.BacktestJudged)
        score, detail = scoring.score(latest, verdicts[-1] if verdicts else None, self._last_failure(latest))
        return CaseResult(
            issue=self.case.issue,
            run=latest.ref,
            score=score,
            detail=detail,
            cost_usd=round(sum(state.attempts.cost_usd for state in states), 8),
            unknown_costs=sum(state.attempts.unknown_costs for state in states),
            seconds=scoring.working_seconds(log.history(latest.ref)),
            at_limit=score == "stopped" and scoring.stopped_at_limit(latest),
        )

    def needs_judge(self, state: State) -> bool:
        return scoring.needs_judge(state, self._last_failure(state))

    def _last_failure(self, state: State) -> ev.PhaseFailed | None:
        failures = self.runtime.log.events_of_type(state.ref, ev.PhaseFailed)
        return failures[-1] if failures else None

    def _ref(self, number: int) -> IssueRef:
        if number == 1:
            return self.case.issue.for_backtest(self.name)
        return self.case.issue.for_backtest(f"{self.name}.{number}")


def pairings_of(runtime: Runtime, directory: Path, started: ev.BacktestStarted) -> list[Pairing]:
    """Return a backtest's pairings, case by case."""
    pairings = []
    for position, case in enumerate(started.selection.cases, start=1):
        for number, flags in enumerate(started.flags, start=1):
            pairings.append(Pairing(runtime, directory, f"{started.name}-{position}-{number}", case, flags))
    return pairings
