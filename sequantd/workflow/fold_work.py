"""The part of the fold that follows what outlives a run: the worktree, what was written, judged and published."""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.events import PhaseStatus
from sequantd.model.phases import EXEC, LOOP, MERGER, QA, SPEC
from sequantd.model.results import PullRequest
from sequantd.workflow.messages import kinds_among, may_go_on
from sequantd.workflow.review.findings import acted_on
from sequantd.workflow.review.ready_gate import progress_after
from sequantd.workflow.state import UNFINISHED, GateProgress, Inspection, PendingChange, Run, Work

TAKEN_OVER = "A person took this branch over for a while, so not all of it may be the agent's work."


def work_after(run: Run, work: Work, event: ev.Event) -> Work:
    """`run` is as it was before the event."""
    if isinstance(event, ev.WorkImported):
        return _imported(run, work, event)
    work = _after_gate(run, _after_writing(run, work, event), event)
    for follow in (_after_worktree, _after_judging, _after_publishing, _after_phase):
        work = follow(work, event)
    return replace(work, set_up=False) if _undoes_setup(run, work, event) else work


def _imported(run: Run, work: Work, event: ev.WorkImported) -> Work:
    completed = tuple(name for name, status in event.phases.items() if status == "completed")
    return replace(
        work,
        imported=True,
        worktree=run.target.worktree,
        tip=event.tip or work.tip,
        pr=event.pr,
        phases=tuple(event.phases.items()),
        needs_no_plan=SPEC in completed or EXEC in completed,
        implemented=EXEC in completed,
        done=completed,
        writing=PendingChange(EXEC, event.tip.head, ()) if event.tip and event.unfinished else None,
    )


def _undoes_setup(run: Run, work: Work, event: ev.Event) -> bool:
    """The user's own commands may have written the slot's number into a file, or filled a service with data."""
    moved = isinstance(event, ev.RunStarted | ev.RunResumed) and event.slot != work.set_up_in
    emptied = isinstance(event, ev.ServiceStarted) and not event.after_setup
    return bool(run.options.setup) and (moved or emptied)


def _after_gate(run: Run, work: Work, event: ev.Event) -> Work:
    if isinstance(event, ev.GateOpened):
        gate = work.gate or GateProgress()
        gate = replace(gate, uncounted_tokens=gate.tokens, empty=event.empty, report=None)
        if work.writing and not event.empty and not may_go_on(work.writing, run.options):
            work = replace(work, writing=work.writing.as_it_stands())
        return replace(work, gate=gate, review=work.review if work.gate else None)
    return replace(work, gate=progress_after(work.gate, event)) if run.gate_open and work.gate else work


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
                only_prepared=work.only_prepared and event.tip.head == work.tip.head,
                # An imported branch may be gone.
                implemented=work.implemented and bool(work.tip.head or event.tip.files),
                mutations=(*work.mutations, *(each for each in event.mutations if each not in work.mutations)),
            )
        case ev.WorktreeRequested(new=True) | ev.WorktreeRecovered(needs_setup=True) | ev.DependenciesDropped():
            return replace(work, set_up=False)
        case ev.SetupCompleted():
            return replace(work, set_up=True, set_up_in=work.slot)
        case ev.WorkSaved():
            backups = tuple(dict.fromkeys((*work.backups, event.ref)))
            return replace(work, backups=backups, to_discard=work.to_discard and "begun")
        case ev.WorkKept():
            return replace(work, backups=tuple(dict.fromkeys((*work.backups, event.place))))
        case ev.RunCompleted() if work.to_discard == "asked":
            return replace(work, to_discard=None, starts_over=False)
        case ev.WorktreeRemoved(with_branch=True):
            return replace(
                work, worktree=None, writing=None, merging=None, artifacts=None, tip=Work().tip, to_discard=None
            )
        case ev.WorktreeRemoved():
            # What was not committed went with the worktree, so the phase that wrote it has to run again.
            lost = work.writing and work.tip.files == 0
            work = replace(work, implemented=work.implemented and not lost)
            return replace(work, worktree=None, writing=None, merging=None, rejection=None, artifacts=None)
    return work


def _after_writing(run: Run, work: Work, event: ev.Event) -> Work:
    writing = work.writing
    match event:
        case ev.PhaseStarted() if event.writes or event.phase == SPEC:
            if event.writes and (writing is None or writing.report):
                since = writing.since if writing else work.tip.head
                writing = PendingChange(event.phase, since, event.findings, refused=writing)
            return replace(work, writing=writing, session=event.session)
        case ev.PhaseCompleted(change=change) if change and writing:
            return replace(
                work,
                writing=replace(writing, report=change),
                rejection=None,
                artifacts=None,
                implemented=work.implemented or event.phase == EXEC,
                done=(*work.done, event.phase),
                summaries=(*(() if event.phase == EXEC else work.summaries), change.summary),
                mutations=(*work.mutations, *change.mutations),
                inspections=tuple(
                    replace(each, answered=each.answered or event.phase in (EXEC, LOOP)) for each in work.inspections
                ),
            )
        case ev.ConflictFound():
            writing = PendingChange(MERGER, event.tip.head, ())
            return replace(work, merging=event, writing=writing, tip=event.tip, shared=event.shared)
        case ev.PhaseFailed(category="no_changes" | "no_progress"):
            return replace(work, writing=writing and writing.refused)
        case ev.PhaseFailed(category="conflict") if event.phase == MERGER:
            return replace(work, writing=None)
        case ev.MergeUndone():
            return replace(work, merging=None)
        case ev.HookRejected():
            return replace(work, rejection=event)
        case ev.ArtifactsFound():
            return replace(work, artifacts=event)
        case ev.ChangesCommitted():
            if writing and writing.by_hand and not event.tip.files:
                work = replace(work, implemented=False)
            elif writing and writing.by_hand:
                told = () if event.tip.head == writing.since else (TAKEN_OVER,)
                summaries = tuple(dict.fromkeys((*work.summaries, *told)))
                work = replace(work, implemented=True, needs_no_plan=True, summaries=summaries)
                work = replace(work, done=(*work.done, *run.phases))
            if writing and writing.phase == LOOP and event.tip.head == writing.since and work.care.answers:
                # It only answered a reviewer, which is no part of what the change does.
                work = replace(work, summaries=tuple(each for each in work.summaries if each != work.care.answers[-1]))
            if writing and event.tip.head == writing.since and kinds_among(writing.findings) == {"directive"}:
                work = replace(
                    work, summaries=work.summaries[:-1] if writing.report is not UNFINISHED else work.summaries
                )
            prepares = not (work.implemented or (writing and writing.phase == EXEC))
            work = replace(work, only_prepared=prepares and (work.only_prepared or work.tip.files == 0))
            set_up = work.set_up and not event.needs_setup
            return replace(work, tip=event.tip, writing=None, merging=None, set_up=set_up)
    return work


def _after_judging(work: Work, event: ev.Event) -> Work:
    match event:
        case ev.PhaseCompleted(spec=spec) if spec:
            return replace(work, spec=spec, spec_was_posted=False, plan_approved=False)
        case ev.PhaseCompleted(inspection=report) if report:
            others = (each for each in work.inspections if each.phase != event.phase)
            seen = Inspection(event.phase, work.tip.head, report.summary, report.findings)
            return replace(work, inspections=(*others, seen), done=(*work.done, event.phase))
        case ev.TestsTried():
            return replace(work, tried=event)
        case ev.Approved(gate="plan"):
            return replace(work, plan_approved=True)
        case ev.Approved():
            return replace(work, approved_commit=event.commit)
        case ev.ChecksCompleted():
            return replace(work, base_checks=event) if event.on_base else replace(work, checks=event)
        case ev.QaVerdict():
            noted = (*work.noted, *(finding for finding in event.findings if not acted_on(finding)))
            return replace(work, review=event, noted=tuple({each.description: each for each in noted}.values()))
        case ev.BranchUpdated():
            work = work if event.took_commits else _carried_over(work, work.tip.head, event.tip.head)
            return replace(work, tip=event.tip, set_up=work.set_up and not event.needs_setup, shared=event.shared)
    return work


def _carried_over(work: Work, old: str, new: str) -> Work:
    """What was judged or approved still holds after a clean rebase. The checks do not."""
    review, tried = work.review, work.tried
    return replace(
        work,
        review=replace(review, commit=new) if review and review.commit == old else review,
        tried=replace(tried, commit=new) if tried and tried.commit == old else tried,
        inspections=tuple(replace(each, commit=new) if each.commit == old else each for each in work.inspections),
        approved_commit=new if work.approved_commit == old else work.approved_commit,
    )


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
        case ev.GateClosed() if event.passes:
            return replace(work, comments_due=(*work.comments_due, "gate"))
        case ev.CommentPosted(kind="stopped"):
            return replace(work, stop_on_issue=True)
        case ev.CommentPosted(kind=kind) | ev.CommentFailed(kind=kind) if kind in ("plan", "verdict", "gate"):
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
            found = event.inspection and work.implemented and any(map(acted_on, event.inspection.findings))
            phases[event.phase] = "failed" if found else "completed"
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
