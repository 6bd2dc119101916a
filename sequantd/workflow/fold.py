"""Events to state. Each function below follows one concern through the events."""

from collections.abc import Iterable

from msgspec.structs import replace

from sequantd.workflow import events as ev
from sequantd.workflow.attempts import attempt_after, spending_after
from sequantd.workflow.failures import Failure
from sequantd.workflow.phases import EXEC, LOOP, PHASES, QA, SPEC
from sequantd.workflow.reports import ChangeReport
from sequantd.workflow.results import PullRequest, Wait
from sequantd.workflow.state import PhaseStatus, Run, State, Work, Writing
from sequantd.workflow.verdicts import questions

COMPLETIONS = (
    *(ev.WorktreeReady, ev.SetupCompleted, ev.PhaseCompleted, ev.ChangesCommitted, ev.ChecksCompleted),
    *(ev.BranchUpdated, ev.BranchPushed, ev.PrEvent),
)
UNFINISHED = ChangeReport(summary="", commit_subject="chore: keep unfinished work")


def fold(records: Iterable[ev.Record]) -> State | None:
    state = None
    for record in records:
        state = apply(state, record)
    return state


def apply(state: State | None, record: ev.Record) -> State:
    event = record.event
    if isinstance(event, ev.RunEnqueued):
        number = state.run.number + 1 if state else 1
        run = Run(number, record.seq, event.issue, event.target, event.flags, event.options)
        if state and (state.run.interrupted or state.run.effect in ("prepare", "update")):
            # The last run ended with debris about. Files are not put back, though: they may be a person's by now.
            run = replace(run, interrupted=True, effect="write" if state.run.effect == "read" else state.run.effect)
        if state and event.cause == "resume":  # no fresh bounds, and the session goes on if its brief still holds
            attempt = state.run.attempt if event.issue == state.run.issue else None
            iteration = min(state.run.iteration, event.options.max_iterations)
            run = replace(run, iteration=iteration, attempt=attempt)
        return State(record.ref, run, _inherit(state, event) if state else Work())
    if state is None:
        raise ValueError(f"{record.ref} starts with {ev.type_name(event)}, not with run_enqueued")
    run = _after_step(_after_scheduling(state.run, record), event, state.work)
    work = _after_phase(_after_publishing(_after_work(state.work, event), event), event)
    return State(state.ref, replace(run, attempt=attempt_after(run.attempt, event)), spending_after(state, work, event))


def _inherit(before: State, event: ev.RunEnqueued) -> Work:
    """What a new run keeps. Commits, files and the pull request always; conclusions only on a retry."""
    work, options = before.work, event.options
    afresh = event.cause == "enqueue"
    if work.writing and not work.writing.report and (afresh or not options.allows(work.writing.phase)):
        work = replace(work, writing=replace(work.writing, report=UNFINISHED))
    if afresh:
        work = replace(work, implemented=False, checks=None, phases=())
    if options.allows(SPEC) and work.spec and (afresh or work.spec.questions):
        work = replace(work, spec=None)
    if review := work.review:
        dead_end = review.verdict == "AC_NOT_MET" and (not options.quality_loop or questions(review))
        if afresh or dead_end or event.issue != before.run.issue:
            work = replace(work, review=None)
    if work.checks and not all(result.passed for result in work.checks.results):
        work = replace(work, checks=None)  # the user may have mended the machine rather than the code
    if event.cause != "resume":
        work = replace(work, limit_hits=0, limit_waited=0.0)
    set_up = work.set_up and options.setup == before.run.options.setup
    return replace(work, base_checks=None, set_up=set_up)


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
        case ev.WorktreeRecovered():
            return replace(run, interrupted=False, effect=None)
        case ev.SetupStarted() | ev.ChecksStarted():
            return replace(run, effect="read")
        case ev.SetupCompleted() | ev.ChecksCompleted():
            return replace(run, effect=None, activity="")
        case ev.PhaseStarted():
            return replace(run, iteration=event.iteration, effect="write" if PHASES[event.phase].writes else "read")
        case ev.PhaseCompleted():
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


def _after_work(work: Work, event: ev.Event) -> Work:
    match event:
        case ev.WorktreeReady():
            return replace(
                work,
                worktree=event.path,
                base_branch=event.base_branch,
                tip=event.tip,
                review=work.review if event.tip.base == work.tip.base else None,
                set_up=work.set_up and not event.needs_setup,
                shared=event.shared,
            )
        case ev.WorktreeRecovered(needs_setup=True):
            return replace(work, set_up=False)
        case ev.SetupCompleted():
            return replace(work, set_up=True)
        case ev.PhaseStarted() if PHASES[event.phase].writes and not work.writing:
            return replace(work, writing=Writing(event.phase, work.tip.head, event.findings))
        case ev.PhaseCompleted(spec=spec) if spec:
            return replace(work, spec=spec)
        case ev.PhaseCompleted(change=change) if change and work.writing:
            return replace(
                work,
                writing=replace(work.writing, report=change),
                implemented=work.implemented or event.phase == EXEC,
                summaries=(*(() if event.phase == EXEC else work.summaries), change.summary),
            )
        case ev.PhaseFailed(category="no_changes" | "no_progress"):
            return replace(work, writing=None)
        case ev.ChangesCommitted():
            return replace(work, tip=event.tip, writing=None)
        case ev.ChecksCompleted():
            return replace(work, base_checks=event) if event.on_base else replace(work, checks=event)
        case ev.QaVerdict():
            return replace(work, review=event)
        case ev.BranchUpdated():
            review = work.review
            if review and review.commit == work.tip.head and not event.took_commits:
                review = replace(review, commit=event.tip.head)  # a clean rebase keeps its review
            set_up = work.set_up and not event.needs_setup
            return replace(work, tip=event.tip, review=review, set_up=set_up, shared=event.shared)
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
