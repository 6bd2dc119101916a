"""The agents' attempts at phases: how far they have got, and what they have cost."""

from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.phases import LOOP, QA, SPEC
from sequantd.model.results import Usage
from sequantd.model.statuses import PhaseStatus
from sequantd.model.value import Value
from sequantd.workflow.review.findings import needs_action
from sequantd.workflow.state.agents import Agents
from sequantd.workflow.state.run import CarryOver

if TYPE_CHECKING:
    from sequantd.workflow.state import State


class Attempt(Value):
    """One attempt at a phase."""

    phase: str
    iteration: int
    number: int
    session: str | None  # None once it cannot be resumed
    agent: str  # a session can be resumed only by the same agent, in the same directory
    directory: str
    running: bool = True
    failures: int = 0  # of earlier attempts at the same phase and iteration
    spent: Usage = Usage()  # by the session so far
    answered: bool = False  # the model has replied in the session, or may have

    def ended_by(self, event: ev.PhaseEnded) -> Self:
        after = replace(self, running=False, answered=self.answered or event.answered)
        if isinstance(event, ev.PhaseInterrupted) and event.cause in ("session_lost", "mcp"):
            after = replace(after, session=None)
        if isinstance(event, ev.PhaseFailed) and event.will_retry:
            after = replace(after, failures=self.failures + 1)
        # An attempt that got no answer may report a cost of zero, though the session remembers its total.
        if event.session_usage and not event.session_usage.is_empty:
            after = replace(after, spent=event.session_usage)
        return after


class Attempts(Value):
    """The iterations and attempts of this run, and the phases and costs of all runs."""

    iteration: int = 0
    uncounted: int = 0  # iterations from before a person stepped in, the ready gate opened or merger ran
    completed_in: tuple[tuple[str, int], ...] = ()  # each phase, and the last iteration in which it completed
    started: tuple[tuple[str, int], ...] = ()  # the phase and iteration of every attempt
    unfinished: Attempt | None = None  # the latest, unless its phase has completed

    session: str | None = None  # of the latest agent that planned or wrote
    statuses: tuple[tuple[str, PhaseStatus], ...] = ()  # by phase, for display
    cost_usd: float = 0.0
    unknown_costs: int = 0  # attempts that reported none
    limit_hits: int = 0  # usage limits in a row
    limit_waited: float = 0.0  # seconds
    agents: Agents = Agents()

    @property
    def running(self) -> bool:
        """Whether an agent is at work."""
        return self.unfinished is not None and self.unfinished.running

    def next_iteration(self, phase: str) -> int:
        """Return the present iteration, or the next if the phase has completed in this one."""
        return max(self.iteration, dict(self.completed_in).get(phase, 0) + 1)

    def in_new_run(self, event: ev.RunEnqueued, carried: CarryOver) -> Self:
        statuses = tuple((name, status) for name, status in self.statuses if name not in carried.repeated)
        after = replace(self, completed_in=(), statuses=statuses, agents=self.agents.in_new_run(carried))
        if carried.keeps_iterations:
            after = replace(after, iteration=min(self.iteration, self.uncounted + event.options.max_iterations))
        else:
            after = replace(after, iteration=0, uncounted=0, started=())
        if not carried.keeps_attempt:
            after = replace(after, unfinished=None)
        if "phase_statuses" in carried.dropped:
            after = replace(after, statuses=())
        if "rate_limit_waits" in carried.dropped:
            after = replace(after, limit_hits=0, limit_waited=0.0)
        if "branch" in carried.dropped:
            after = replace(after, session=None)
        return after

    def apply(self, event: ev.Event, before: "State") -> Self:
        after = replace(self, agents=self.agents.apply(event, before))
        after = after._apply_cost(event)
        after = after._apply_iterations(event, before)
        after = after._apply_attempt(event, before)
        return after._apply_statuses(event, before)

    def _apply_cost(self, event: ev.Event) -> Self:
        match event:
            case ev.LimitHit():
                return replace(self, limit_hits=self.limit_hits + 1, limit_waited=self.limit_waited + event.wait)
            case ev.PhaseInterrupted():
                return self._with_cost(event.usage)
            case ev.PhaseEnded():
                return replace(self._with_cost(event.usage), limit_hits=0)
            case ev.RunInterrupted() | ev.RunCompleted() if self.running:
                return self._with_cost(None)
        return self

    def _with_cost(self, usage: Usage | None) -> Self:
        if usage is None or usage.cost_usd is None:
            return replace(self, unknown_costs=self.unknown_costs + 1)
        return replace(self, cost_usd=round(self.cost_usd + usage.cost_usd, 8))

    def _apply_iterations(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.PhaseStarted():
                uncounted = self.uncounted
                if event.message_ids and before.inbox.holds_message(event.findings):
                    uncounted = max(uncounted, event.iteration - 1)  # a person has stepped in
                started = (*self.started, (event.phase, event.iteration))
                return replace(self, iteration=event.iteration, uncounted=uncounted, started=started)
            case ev.PhaseCompleted():
                completed_in = dict(self.completed_in) | {event.phase: event.iteration}
                return replace(self, completed_in=tuple(completed_in.items()))
            case ev.GateOpened():
                return replace(self, uncounted=before.last_judged_iteration)
            case ev.ConflictFound() if before.last_judged_iteration:
                # The resolution gets its review, however many iterations the change itself has used.
                return replace(self, uncounted=self.uncounted + 1)
            case ev.IssueReleased() if before.live:
                return replace(self, uncounted=max(self.iteration - 1, before.last_judged_iteration))
        return self

    def _apply_attempt(self, event: ev.Event, before: "State") -> Self:
        if isinstance(event, ev.PhaseStarted):
            return self._with_new_attempt(event)
        last = self.unfinished
        if last is None:
            return self
        match event:
            case ev.PhaseCompleted():
                return replace(self, unfinished=None)
            case ev.PhaseEnded():
                return replace(self, unfinished=last.ended_by(event))
            case ev.RunInterrupted() | ev.RunCompleted():
                return replace(self, unfinished=replace(last, running=False, answered=last.answered or last.running))
            case ev.IssueReleased() if before.live:
                return replace(self, unfinished=replace(last, session=None))
        return self

    def _with_new_attempt(self, event: ev.PhaseStarted) -> Self:
        attempt = Attempt(event.phase, event.iteration, event.attempt, event.session, event.driver, event.directory)
        last = self.unfinished
        if last and last.phase == event.phase and last.iteration == event.iteration:
            attempt = replace(attempt, failures=last.failures)
            if event.resumed:
                attempt = replace(attempt, spent=last.spent, answered=last.answered)
        if event.writes or event.phase == SPEC:
            return replace(self, unfinished=attempt, session=event.session)
        return replace(self, unfinished=attempt)

    def _apply_statuses(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.WorkImported():
                return replace(self, statuses=tuple(event.phases.items()))
            case ev.PhaseStarted():
                return self._with_status(event.phase, "in_progress")
            case ev.PhaseCompleted():
                needs_fix = event.inspection and any(needs_action(finding) for finding in event.inspection.findings)
                if needs_fix and before.implementation.implemented:
                    return self._with_status(event.phase, "failed")
                return self._with_status(event.phase, "completed")
            case ev.PhaseFailed(will_retry=False):
                return self._with_status(event.phase, "failed")
            case ev.QaVerdict(verdict="AC_NOT_MET"):
                return self._with_status(QA, "failed")
            case ev.RunCompleted():
                return self._with_final_statuses(event)
        return self

    def _with_final_statuses(self, event: ev.RunCompleted) -> Self:
        after = self
        for phase, status in self.statuses:
            if phase == LOOP and event.success and status != "completed":
                after = after._with_status(phase, "skipped")
            elif status == "in_progress":
                after = after._with_status(phase, "pending")
        return after

    def _with_status(self, phase: str, status: PhaseStatus) -> Self:
        statuses = dict(self.statuses) | {phase: status}
        return replace(self, statuses=tuple(statuses.items()))
