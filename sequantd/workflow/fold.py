"""Events to state. Each function below follows one concern of a run through the events."""

from collections.abc import Iterable

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import Wait
from sequantd.workflow.attempts import attempt_after, spending_after
from sequantd.workflow.carry_over import opened, released
from sequantd.workflow.fold_care import care_after
from sequantd.workflow.fold_work import work_after
from sequantd.workflow.messages import holds_a_message, inbox_after
from sequantd.workflow.state import Run, State, Work

COMPLETIONS = (
    *(ev.WorktreeReady, ev.SetupCompleted, ev.PhaseCompleted, ev.ChangesCommitted, ev.ChecksCompleted),
    *(ev.BranchUpdated, ev.BranchPushed, ev.PrEvent, ev.TestsTried),
)


def fold(records: Iterable[ev.Record]) -> State | None:
    state = None
    for record in records:
        state = apply(state, record)
    return state


def apply(state: State | None, record: ev.Record) -> State:
    if state and isinstance(record.event, ev.Progress):  # most events are, and they change only these words
        return replace(state, run=replace(state.run, activity=record.event.text))
    state = _apply(state, record)
    inbox = inbox_after(state.work.inbox, record.event)
    return state if inbox is state.work.inbox else replace(state, work=replace(state.work, inbox=inbox))


def _apply(state: State | None, record: ev.Record) -> State:
    event = record.event
    if isinstance(event, ev.RunEnqueued):
        return opened(state, record, event)
    if state is None:
        raise ValueError(f"{record.ref} starts with {ev.type_name(event)}, not with run_enqueued")
    if isinstance(event, ev.IssueReleased):
        return released(state, event)
    run = _after_step(_after_scheduling(state.run, record), event, state.work)
    run = replace(_after_services(_after_passes(run, event), event), attempt=attempt_after(run.attempt, event))
    work = spending_after(state, work_after(state.run, state.work, event), event)
    return care_after(State(state.ref, run, work), event)


def _after_scheduling(run: Run, record: ev.Record) -> Run:
    event = record.event
    if isinstance(event, COMPLETIONS):
        run = replace(run, crashes=0, outages=0)
    match event:
        case ev.RunStarted() | ev.RunResumed():
            return replace(run, started=run.started or record.time, has_slot=True, wait=None)
        case ev.RunInterrupted(cause="crash"):
            return replace(_without_slot(run), crashes=run.crashes + 1)
        case ev.RunInterrupted():
            # A step that only reads has cleaned up after itself. What changes from now on is a person's.
            tidy = run.effect == "read" and not run.interrupted
            return _without_slot(replace(run, effect=None) if tidy else run)
        case ev.WaitStarted():
            torn = event.reason == "disk" or run.interrupted  # a full disk can stop a step anywhere
            return replace(
                _without_slot(run if torn else replace(run, effect=None)),
                wait=Wait(event.reason, event.until, event.detail, event.behind),
                outages=run.outages + (event.reason in ("forge", "disk")),
            )
        case ev.WaitEnded():
            return replace(run, wait=None)
        case ev.CancelRequested():
            return replace(run, cancelled=True)
        case ev.RunCompleted():
            return replace(run, has_slot=False, wait=None, result=event, ended=record.time, activity="")
    return run


def _without_slot(run: Run) -> Run:
    return replace(run, has_slot=False, interrupted=run.effect is not None, activity="")


def _after_step(run: Run, event: ev.Event, work: Work) -> Run:
    match event:
        case ev.WorktreeRequested():
            return replace(run, effect="prepare")
        case ev.WorktreeReady():
            return replace(run, effect=None, prepared=True)
        case ev.WorktreeRecovered() | ev.WorktreeRemoved():
            return replace(run, interrupted=False, effect=None)
        case ev.SetupStarted() | ev.ChecksStarted() | ev.TestsTrialStarted():
            return replace(run, effect="read")
        case ev.SetupCompleted() | ev.ChecksCompleted() | ev.TestsTried():
            return replace(run, effect=None, activity="")
        case ev.PhaseStarted():
            return replace(run, effect="write" if event.writes else "read")
        case ev.PhaseCompleted() | ev.HookRejected() | ev.ConflictFound() | ev.MergeUndone():
            return replace(run, effect=None, activity="")
        case ev.PhaseFailed(will_retry=False):
            return replace(run, effect=None, failure=Failure(event.category, event.error, event.remedy, event.output))
        case ev.StepFailed():
            return replace(run, effect=None, failure=event.error)
        case ev.McpDropped():
            return replace(run, without_mcp=True)
        case ev.CommitRequested():
            return replace(run, effect="write")
        case ev.ArtifactsFound():
            return replace(run, effect=None, artifact_rounds=run.artifact_rounds + 1)
        case ev.ChangesCommitted():
            return replace(run, effect=None, up_to_date=False, artifact_rounds=0)
        case ev.UpdateRequested():
            return replace(run, effect="update")
        case ev.BranchUpdated():
            return replace(run, effect=None, up_to_date=True)
        case ev.BranchPushed():
            return replace(run, pushed=event.commit)
        case ev.PrEvent():
            return replace(run, described=work.tip.head)
        case ev.CommentPosted(kind="stopped") | ev.CommentFailed(kind="stopped"):
            return replace(run, announced=True)
    return run


def _after_passes(run: Run, event: ev.Event) -> Run:
    match event:
        case ev.PlanFixed():
            return replace(run, plan=event)
        case ev.PhaseStarted():
            if event.prompts and holds_a_message(event.findings):  # a person has stepped in: fresh bounds
                run = replace(run, uncounted=max(run.uncounted, event.iteration - 1))
            return replace(run, iteration=event.iteration, begun=(*run.begun, (event.phase, event.iteration)))
        case ev.PhaseCompleted():
            return replace(run, completed_in=tuple((dict(run.completed_in) | {event.phase: event.iteration}).items()))
        case ev.GateOpened():
            return replace(run, gate_open=True, uncounted=run.judged_in)
        case ev.ConflictFound():  # the review of the resolution is owed, whatever passes the change itself has used
            return replace(run, merger_used=True, uncounted=run.uncounted + bool(run.judged_in))
    return run


def _after_services(run: Run, event: ev.Event) -> Run:
    match event:
        case ev.ServiceStarted():
            return replace(run, services_begun=run.services_ready + 1)
        case ev.ServiceReady():
            return replace(run, services_ready=run.services_begun, activity="")
        case ev.ServiceLost():
            return replace(run, service_lost=True, services_lost=run.services_lost + 1, effect=None)
        case ev.ServicesStopRequested():  # if that is cut short, they are of no use until it has been done again
            return replace(run, service_lost=True)
        case ev.ServicesStopped():
            return replace(run, services_begun=0, services_ready=0, service_lost=False, activity="")
    return run
