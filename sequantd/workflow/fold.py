"""Events to state. Each function below follows one concern through the events."""

from collections.abc import Iterable

from msgspec.structs import replace

from sequantd.workflow import events as ev
from sequantd.workflow.attempts import attempt_after, spending_after
from sequantd.workflow.failures import Failure
from sequantd.workflow.inheritance import opened, released
from sequantd.workflow.phases import EXEC, LOOP, PHASES, QA
from sequantd.workflow.results import PullRequest, Wait
from sequantd.workflow.state import PhaseStatus, Run, State, Work, Writing

COMPLETIONS = (
    *(ev.WorktreeReady, ev.SetupCompleted, ev.PhaseCompleted, ev.ChangesCommitted, ev.ChecksCompleted),
    *(ev.BranchUpdated, ev.BranchPushed, ev.PrEvent),
)
TAKEN_OVER = "A person took this branch over for a while, so not all of it may be the agent's work."


def fold(records: Iterable[ev.Record]) -> State | None:
    state = None
    for record in records:
        state = apply(state, record)
    return state


def apply(state: State | None, record: ev.Record) -> State:
    event = record.event
    if isinstance(event, ev.RunEnqueued):
        return opened(state, record, event)
    if state is None:
        raise ValueError(f"{record.ref} starts with {ev.type_name(event)}, not with run_enqueued")
    if isinstance(event, ev.IssueReleased):
        return released(state, event)
    run, work = _after_step(_after_scheduling(state.run, record), event, state.work), state.work
    for follow in (_after_worktree, _after_writing, _after_judging, _after_publishing, _after_phase):
        work = follow(work, event)
    if _undoes_setup(state, event):
        work = replace(work, set_up=False)
    run = replace(_after_services(run, event), attempt=attempt_after(run.attempt, event))
    return State(state.ref, run, spending_after(state, work, event))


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
                wait=Wait(event.reason, event.until, event.detail),
                outages=run.outages + (event.reason in ("forge", "disk")),
            )
        case ev.WaitEnded():
            return replace(run, wait=None)
        case ev.CancelRequested():
            return replace(run, cancelled=True)
        case ev.Progress():
            return replace(run, activity=event.text)
        case ev.RunCompleted():
            return replace(run, has_slot=False, wait=None, result=event, activity="")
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
        case ev.SetupStarted() | ev.ChecksStarted():
            return replace(run, effect="read")
        case ev.SetupCompleted() | ev.ChecksCompleted():
            return replace(run, effect=None, activity="")
        case ev.PhaseStarted():
            return replace(run, iteration=event.iteration, effect="write" if PHASES[event.phase].writes else "read")
        case ev.PhaseCompleted() | ev.HookRejected():
            return replace(run, effect=None, activity="")
        case ev.PhaseFailed(will_retry=False):
            return replace(run, effect=None, failure=Failure(event.category, event.error, event.remedy, event.output))
        case ev.StepFailed():
            return replace(run, effect=None, failure=event.error)
        case ev.QaVerdict():
            return replace(run, reviewed_in=event.iteration)
        case ev.CommitRequested():
            return replace(run, effect="write")
        case ev.ChangesCommitted():
            return replace(run, effect=None, up_to_date=False)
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


def _after_services(run: Run, event: ev.Event) -> Run:
    match event:
        case ev.ServiceStarted():
            return replace(run, services_begun=run.services_ready + 1)
        case ev.ServiceReady():
            return replace(run, services_ready=run.services_begun, activity="")
        case ev.ServiceLost():
            return replace(run, service_lost=True, services_lost=run.services_lost + 1, effect=None)
        case ev.ServicesStopped():
            return replace(run, services_begun=0, services_ready=0, service_lost=False, activity="")
    return run


def _undoes_setup(state: State, event: ev.Event) -> bool:
    """The user's own commands may have written the slot's number into a file, or filled a service with data."""
    moved = isinstance(event, ev.RunStarted | ev.RunResumed) and event.slot != state.work.set_up_in
    emptied = isinstance(event, ev.ServiceStarted) and not event.after_setup
    return bool(state.run.options.setup) and (moved or emptied)


def _after_worktree(work: Work, event: ev.Event) -> Work:
    match event:
        case ev.RunStarted() | ev.RunResumed():
            return replace(work, slot=event.slot)
        case ev.IssueTaken():
            return replace(work, taken=True, slot=event.slot)
        case ev.CancelRequested():
            return replace(work, taken=False)
        case ev.WorktreeReady():
            return replace(
                work,
                worktree=event.path,
                base_branch=event.base_branch,
                tip=event.tip,
                review=work.review if event.tip.base == work.tip.base else None,
                set_up=work.set_up and not event.needs_setup,
                shared=event.shared,
                starts_over=False,
            )
        case ev.WorktreeRequested(new=True) | ev.WorktreeRecovered(needs_setup=True) | ev.DependenciesDropped():
            return replace(work, set_up=False)
        case ev.SetupCompleted():
            return replace(work, set_up=True, set_up_in=work.slot)
        case ev.WorkSaved():
            backups = tuple(dict.fromkeys((*work.backups, event.ref)))
            return replace(work, backups=backups, to_discard=work.to_discard and "begun")
        case ev.RunCompleted() if work.to_discard == "asked":
            return replace(work, to_discard=None, starts_over=False)
        case ev.WorktreeRemoved(with_branch=True):
            return replace(work, worktree=None, writing=None, tip=Work().tip, to_discard=None)
        case ev.WorktreeRemoved():
            # What was not committed went with the worktree, so the phase that wrote it has to run again.
            lost = work.writing and work.tip.files == 0
            return replace(work, worktree=None, writing=None, rejection=None, implemented=work.implemented and not lost)
    return work


def _after_writing(work: Work, event: ev.Event) -> Work:
    writing = work.writing
    match event:
        case ev.PhaseStarted() if event.phase != QA:
            if PHASES[event.phase].writes and (writing is None or writing.report):
                since = writing.since if writing else work.tip.head
                writing = Writing(event.phase, since, event.findings, refused=writing)
            return replace(work, writing=writing, session=event.session)
        case ev.PhaseCompleted(change=change) if change and writing:
            return replace(
                work,
                writing=replace(writing, report=change),
                rejection=None,
                implemented=work.implemented or event.phase == EXEC,
                summaries=(*(() if event.phase == EXEC else work.summaries), change.summary),
            )
        case ev.PhaseFailed(category="no_changes" | "no_progress"):
            return replace(work, writing=writing and writing.refused)
        case ev.HookRejected():
            return replace(work, rejection=event)
        case ev.ChangesCommitted():
            if writing and writing.by_hand and not event.tip.files:
                work = replace(work, implemented=False)
            elif writing and writing.by_hand:
                told = () if event.tip.head == writing.since else (TAKEN_OVER,)
                summaries = tuple(dict.fromkeys((*work.summaries, *told)))
                work = replace(work, implemented=True, needs_no_plan=True, summaries=summaries)
            return replace(work, tip=event.tip, writing=None)
    return work


def _after_judging(work: Work, event: ev.Event) -> Work:
    match event:
        case ev.PhaseCompleted(spec=spec) if spec:
            return replace(work, spec=spec, plan_approved=False)
        case ev.Approved(gate="plan"):
            return replace(work, plan_approved=True)
        case ev.Approved():
            return replace(work, approved_commit=event.commit)
        case ev.ChecksCompleted():
            return replace(work, base_checks=event) if event.on_base else replace(work, checks=event)
        case ev.QaVerdict():
            return replace(work, review=event)
        case ev.BranchUpdated():
            # A clean rebase keeps its review and its approval.
            if work.review and work.review.commit == work.tip.head and not event.took_commits:
                work = replace(work, review=replace(work.review, commit=event.tip.head))
            if work.approved_commit == work.tip.head and not event.took_commits:
                work = replace(work, approved_commit=event.tip.head)
            return replace(work, tip=event.tip, set_up=work.set_up and not event.needs_setup, shared=event.shared)
    return work


def _after_publishing(work: Work, event: ev.Event) -> Work:
    match event:
        case ev.PushRequested():
            return replace(work, our_pushes=(*work.our_pushes, event.commit))
        case ev.BranchPushed():
            return replace(work, our_pushes=(event.commit,))
        case ev.PrEvent():
            # GitHub answers again, so the comments that it refused get one more try.
            due = (*work.comments_due, *work.comments_missed)
            return replace(work, pr=PullRequest(event.number, event.url), comments_due=due)
        case ev.PhaseCompleted(spec=spec) if spec and not spec.questions:
            return replace(work, comments_due=(*work.comments_due, "plan"))
        case ev.QaVerdict():
            return replace(work, comments_due=(*work.comments_due, "verdict"))
        case ev.CommentPosted(kind="stopped"):
            return replace(work, stop_on_issue=True)
        case ev.CommentPosted(kind=kind) | ev.CommentFailed(kind=kind) if kind != "stopped":
            missed = tuple(k for k in work.comments_missed if k != kind)
            return replace(
                work,
                comments_due=tuple(k for k in work.comments_due if k != kind),
                comments_missed=(*missed, kind) if isinstance(event, ev.CommentFailed) else missed,
            )
    return work


def _after_phase(work: Work, event: ev.Event) -> Work:
    phases: dict[str, PhaseStatus] = dict(work.phases)
    match event:
        case ev.PhaseStarted():
            phases[event.phase] = "in_progress"
        case ev.PhaseCompleted():
            phases[event.phase] = "completed"
        case ev.PhaseFailed(will_retry=False):
            phases[event.phase] = "failed"
        case ev.QaVerdict(verdict="AC_NOT_MET"):
            phases[QA] = "failed"
        case ev.RunCompleted():
            phases = {name: "pending" if now == "in_progress" else now for name, now in phases.items()}
            if event.success and phases.get(LOOP, "completed") != "completed":
                phases[LOOP] = "skipped"
        case _:
            return work
    return replace(work, phases=tuple(phases.items()))
