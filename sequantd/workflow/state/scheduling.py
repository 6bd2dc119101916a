"""Whether the run is queued, working, waiting or over."""

from datetime import datetime
from typing import Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.refs import IssueRef
from sequantd.model.results import Wait
from sequantd.model.value import Value

# After one of these, earlier crashes and outages no longer count.
StepCompleted = (
    ev.DuplicatesSearched
    | ev.WorktreeReady
    | ev.SetupCompleted
    | ev.PhaseCompleted
    | ev.ChangesCommitted
    | ev.EvidenceGathered
    | ev.BranchUpdated
    | ev.BranchPushed
    | ev.PrEvent
)

# After one of these, the last progress line is out of date.
ActivityEnded = (
    ev.SetupCompleted
    | ev.EvidenceGathered
    | ev.PhaseCompleted
    | ev.HookRejected
    | ev.ConflictFound
    | ev.MergeUndone
    | ev.ServiceReady
    | ev.ServicesStopped
    | ev.RunInterrupted
    | ev.WaitStarted
    | ev.RunCompleted
)


class Scheduling(Value):
    """The life of the present run, from its first slot to its result."""

    started: datetime | None = None
    ended: datetime | None = None
    has_slot: bool = False
    slot: int = 0  # the number that it has, or had last
    taken: bool = False  # a person has the worktree
    wait: Wait | None = None
    waiting_since: datetime | None = None  # when the last wait began
    activity: str = ""  # the last progress line
    outages: int = 0  # since a step last completed
    crashes: int = 0  # of the daemon, since a step last completed
    cancelled: bool = False
    failure: Failure | None = None  # of a step, which ends the run
    dropped_dependency: IssueRef | None = None  # it was closed without being done, which also ends the run
    result: ev.RunCompleted | None = None

    @property
    def has_failed(self) -> bool:
        return self.failure is not None or self.dropped_dependency is not None

    def in_new_run(self) -> "Scheduling":
        return Scheduling(slot=self.slot, taken=self.taken)

    def apply(self, event: ev.Event, time: datetime) -> Self:
        after = self._apply_slot(event, time)._apply_ending(event, time)
        if isinstance(event, StepCompleted):
            after = replace(after, crashes=0, outages=0)
        if isinstance(event, ActivityEnded):
            after = replace(after, activity="")
        return after

    def _apply_slot(self, event: ev.Event, time: datetime) -> Self:
        match event:
            case ev.RunStarted() | ev.RunResumed():
                return replace(self, started=self.started or time, has_slot=True, slot=event.slot, wait=None)
            case ev.Progress():
                return replace(self, activity=event.text)
            case ev.RunInterrupted(cause="crash"):
                return replace(self, has_slot=False, crashes=self.crashes + 1)
            case ev.RunInterrupted():
                return replace(self, has_slot=False)
            case ev.WaitStarted():
                outages = self.outages
                if event.reason in ("forge", "disk"):
                    outages += 1
                wait = Wait(event.reason, event.until, event.detail, event.behind)
                return replace(self, has_slot=False, wait=wait, waiting_since=time, outages=outages)
            case ev.WaitEnded():
                return replace(self, wait=None)
            case ev.IssueTaken():
                return replace(self, taken=True, slot=event.slot)
            case ev.IssueReleased() if self.result is None:
                # A live run goes on from what the person left, whatever had stopped it.
                return replace(self, taken=False, wait=None, failure=None, dropped_dependency=None)
            case ev.IssueReleased() | ev.PrClosed():
                return replace(self, taken=False)
        return self

    def _apply_ending(self, event: ev.Event, time: datetime) -> Self:
        match event:
            case ev.PhaseFailed(will_retry=False):
                failure = Failure(event.category, event.error, event.remedy, event.output)
                return replace(self, failure=failure, dropped_dependency=None)
            case ev.StepFailed():
                return replace(self, failure=event.error, dropped_dependency=None)
            case ev.DependencyClosed(completed=False):
                return replace(self, failure=None, dropped_dependency=event.ref)
            case ev.CancelRequested() if event.rejects and self.result:
                return replace(self, result=replace(self.result, status="cancelled", error=None))
            case ev.CancelRequested():
                return replace(self, cancelled=True, taken=False)
            case ev.IssueWithdrawn() if self.result is None:
                return replace(self, cancelled=True)
            case ev.RunCompleted():
                return replace(self, has_slot=False, wait=None, result=event, ended=time)
            case ev.PrReopened() if self.result and self.result.status == "abandoned":
                # Closing the pull request had cut the run short.
                return replace(self, result=replace(self.result, status="cancelled"))
        return self
