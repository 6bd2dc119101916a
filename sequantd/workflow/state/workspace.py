"""The issue's worktree and its local branch."""

from typing import TYPE_CHECKING, Literal, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.hosts import MAX_HOSTS, Refusal
from sequantd.model.results import Tip
from sequantd.model.value import Identifier, Value
from sequantd.workflow.state.run import CarryOver

if TYPE_CHECKING:
    from sequantd.workflow.state import State

# What a step does to the worktree, and so what recovery has to undo if the step is interrupted.
Effect = Literal["read", "write", "prepare", "update"]

EffectEnded = (
    ev.WorktreeReady
    | ev.SetupCompleted
    | ev.EvidenceGathered
    | ev.PhaseCompleted
    | ev.HookRejected
    | ev.ArtifactsFound
    | ev.ChangesCommitted
    | ev.ConflictFound
    | ev.MergeUndone
    | ev.BranchUpdated
    | ev.ServiceLost
    | ev.StepFailed
)

NO_TIP = Tip(head="", base="", files=0)


class Workspace(Value):
    """Where the worktree is, which commit it is on, and what it needs before a step can use it."""

    path: str | None = None
    tip: Tip = NO_TIP
    prepared: bool = False  # this run has fetched, and has made or checked the worktree
    effect: Effect | None = None  # of the step that is under way, or was interrupted
    interrupted: bool = False  # that step has to be recovered from
    set_up: bool = False  # the `setup` commands have run, and need not run again
    set_up_slot: int = 0  # the slot number that they ran with
    to_discard: Literal["asked", "begun"] | None = None
    starts_over: bool = False  # from the base, and not from what we pushed
    backups: tuple[str, ...] = ()  # the refs and directories that hold saved work
    conflict: ev.ConflictFound | None = None  # the worktree is in the middle of this merge
    merger_used: bool = False  # in this run
    old_branch: Identifier | None = None  # the local branch has still to be renamed from this
    refused_hosts: tuple[Refusal, ...] = ()  # that its programs have asked for in this run

    def is_worth_logging(self, refusal: Refusal) -> bool:
        """Return whether a refused host is new to this run, and the run has room for one more."""
        return refusal not in self.refused_hosts and len(self.refused_hosts) < MAX_HOSTS

    def in_new_run(self, event: ev.RunEnqueued, carried: CarryOver, before: "State") -> Self:
        after = replace(self._handed_over(), merger_used=False, refused_hosts=())
        after = replace(after, old_branch=self.old_branch or event.old_branch)
        if event.triage:
            return replace(after, tip=Tip(head=event.triage.commit, base=event.triage.commit, files=0))
        if "setup" in carried.dropped:
            after = replace(after, set_up=False)
        if "branch" in carried.dropped:
            after = replace(after, to_discard="asked", starts_over=True)

        closed = before.publication.closed
        if closed and before.publication.cleanup == "begun":
            after = replace(after, to_discard="begun")  # half a worktree is of no use
        if closed and closed.merged:
            after = replace(after, starts_over=True)  # merged commits must not be proposed again
        return after

    def _handed_over(self) -> Self:
        """Return the workspace as a new run, or a run that a person has released, finds it.

        An interrupted step is still recovered from. But its files may be a person's by now, so it counts as a step
        that writes, whose files recovery leaves alone.
        """
        if not self.interrupted and self.effect not in ("prepare", "update"):
            return replace(self, prepared=False, effect=None)
        if self.effect == "read":
            return replace(self, prepared=False, interrupted=True, effect="write")
        return replace(self, prepared=False, interrupted=True)

    def apply(self, event: ev.Event, before: "State") -> Self:
        if isinstance(event, ev.IssueReleased) and before.live:
            return self._handed_over()
        if isinstance(event, ev.NetworkRefused):
            return replace(self, refused_hosts=(*self.refused_hosts, event.refusal))
        return self._apply_effect(event)._apply_branch(event, before)._apply_setup(event, before)

    def _apply_effect(self, event: ev.Event) -> Self:
        if isinstance(event, EffectEnded):
            return replace(self, effect=None)
        match event:
            case ev.WorktreeRequested():
                return replace(self, effect="prepare")
            case ev.PhaseStarted(writes=True) | ev.CommitRequested():
                return replace(self, effect="write")
            case ev.PhaseStarted() | ev.SetupStarted():
                return replace(self, effect="read")
            case ev.ChecksStarted() | ev.TestsOnBaseStarted() | ev.ExperimentStarted():
                return replace(self, effect="read")
            case ev.UpdateRequested():
                return replace(self, effect="update")
            case ev.PhaseFailed(will_retry=False):
                return replace(self, effect=None)
            case ev.WorktreeRecovered() | ev.WorktreeRemoved():
                return replace(self, effect=None, interrupted=False)
            case ev.RunInterrupted(cause="shutdown") if self.effect == "read" and not self.interrupted:
                # A step that only reads has cleaned up after itself. What changes from now on is a person's.
                return replace(self, effect=None)
            case ev.WaitStarted() if event.reason != "disk" and not self.interrupted:
                return replace(self, effect=None)
            case ev.RunInterrupted() | ev.WaitStarted():
                # A crash or a full disk can stop a step anywhere.
                return replace(self, interrupted=self.effect is not None)
        return self

    def _apply_branch(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.WorkImported():
                return replace(self, path=before.run.target.worktree, tip=event.tip or self.tip)
            case ev.WorktreeReady():
                return replace(self, path=event.path, tip=event.tip, prepared=True, starts_over=False)
            case ev.ChangesCommitted():
                return replace(self, tip=event.tip, conflict=None)
            case ev.BranchUpdated():
                return replace(self, tip=event.tip)
            case ev.WorktreeReattached(lost_commits=True):
                return replace(self, tip=event.tip, conflict=None)
            case ev.BranchRenamed():
                return replace(self, old_branch=None)
            case ev.ConflictFound():
                return replace(self, tip=event.tip, conflict=event, merger_used=True)
            case ev.MergeUndone():
                return replace(self, conflict=None)
            case ev.WorkSaved() if self.to_discard:
                return replace(self._with_backup(event.ref), to_discard="begun")
            case ev.WorkSaved():
                return self._with_backup(event.ref)
            case ev.WorkKept():
                return self._with_backup(event.place)
            case ev.RunCompleted() if self.to_discard == "asked":
                return replace(self, to_discard=None, starts_over=False)
            case ev.WorktreeRemoved(with_branch=True):
                return replace(self, path=None, conflict=None, tip=NO_TIP, to_discard=None)
            case ev.WorktreeRemoved():
                return replace(self, path=None, conflict=None)
        return self

    def _with_backup(self, place: str) -> Self:
        if place in self.backups:
            return self
        return replace(self, backups=(*self.backups, place))

    def _apply_setup(self, event: ev.Event, before: "State") -> Self:
        has_own_setup = bool(before.run.options.setup)
        match event:
            case ev.SetupCompleted():
                return replace(self, set_up=True, set_up_slot=before.scheduling.slot)
            case ev.WorktreeRequested(new=True) | ev.DependenciesDropped():
                return replace(self, set_up=False)
            case ev.WorktreeReady() | ev.WorktreeRecovered() | ev.ChangesCommitted() | ev.BranchUpdated():
                return replace(self, set_up=self.set_up and not event.needs_setup)
            case ev.RunStarted() | ev.RunResumed() if has_own_setup and event.slot != self.set_up_slot:
                return replace(self, set_up=False)  # the user's commands may have written the slot into a file
            case ev.ServiceStarted(after_setup=False, clean=False) if has_own_setup:
                return replace(self, set_up=False)  # they may have filled the service with data
        return self
