"""What carries over when a run opens, or when a person gives an issue back."""

from msgspec.structs import replace

from sequantd.workflow import events as ev
from sequantd.workflow.conventions import CHORE
from sequantd.workflow.options import Start
from sequantd.workflow.phases import EXEC, LOOP, QA, SPEC
from sequantd.workflow.reports import ChangeReport
from sequantd.workflow.state import BY_HAND, Run, State, Work, Writing
from sequantd.workflow.verdicts import questions

UNFINISHED = ChangeReport(summary="", commit_subject=f"{CHORE}keep unfinished work")
HAND_MADE = f"{CHORE}add changes made by hand"


def opened(before: State | None, record: ev.Record, event: ev.RunEnqueued) -> State:
    run = Run(before.run.number + 1 if before else 1, record.seq, event.issue, event.target, event.flags, event.options)
    if before is None:
        return State(record.ref, run, Work())
    run = _with_debris_of(before.run, run)
    if event.cause == "release":
        run = _with_services_by_hand(run)
    if event.cause == "resume":  # no fresh bounds, and the session goes on if its brief still holds
        attempt = before.run.attempt if event.issue == before.run.issue else None
        run = replace(run, uncounted=before.run.uncounted, attempt=attempt)
        run = replace(run, iteration=min(before.run.iteration, run.last_pass))
    return State(record.ref, run, _rewound(_inherit(before, event), event.start))


def released(state: State, event: ev.IssueReleased) -> State:
    """Whatever was under way is the person's now. The run looks at the worktree anew, with fresh bounds."""
    run, work, writing = state.run, state.work, state.work.writing
    subject = event.subject or (writing.subject if writing else "")
    report = ChangeReport("", subject or (HAND_MADE if work.implemented else ""))
    by_hand = Writing(BY_HAND, writing.since if writing else work.tip.head, (), report)
    work = replace(work, taken=False, writing=by_hand, checks=None, base_checks=None, rejection=None)
    if not state.live:
        return State(state.ref, run, work)
    run = replace(
        _with_debris_of(run, replace(run, effect=None, interrupted=False)),
        wait=None,
        failure=None,
        prepared=False,
        up_to_date=False,
        pushed=None,
        uncounted=max(run.iteration - 1, run.reviewed_in),
        attempt=run.attempt and replace(run.attempt, session=None),
    )
    return State(state.ref, _with_services_by_hand(run), work)


def _with_services_by_hand(run: Run) -> Run:
    """A person may have started them, so they are stopped first."""
    services = run.options.services
    return replace(run, services_begun=len(services), service_lost=True) if any(s.down for s in services) else run


def _with_debris_of(last: Run, run: Run) -> Run:
    """Debris is still cleared away. Files are not put back, though: they may be a person's by now."""
    if last.interrupted or last.effect in ("prepare", "update"):
        return replace(run, interrupted=True, effect="write" if last.effect == "read" else last.effect)
    return run


def _inherit(before: State, event: ev.RunEnqueued) -> Work:
    """Commits, files and the pull request always; conclusions only on a retry."""
    work, options, earlier = before.work, event.options, before.run.options
    afresh = event.cause == "enqueue"
    if work.writing and (afresh or not options.allows(work.writing.phase)):
        work = _as_it_stands(work)
    if afresh:
        work = replace(work, implemented=False, needs_no_plan=False, checks=None, phases=(), approved_commit=None)
    if work.tip.files == 0 and not work.writing:  # whatever was skipped or undone, there is nothing to go on from
        work = replace(work, implemented=False, needs_no_plan=False)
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
    if not (work.writing and work.writing.refused and not work.writing.report):
        work = replace(work, rejection=None)  # a hook is asked again, unless loop is in the middle of answering it
    same = (options.setup, options.wrapper, options.pass_env) == (earlier.setup, earlier.wrapper, earlier.pass_env)
    set_up = work.set_up and same and not event.env_changed
    return replace(work, base_checks=None, set_up=set_up)


def _rewound(work: Work, start: Start | None) -> Work:
    if start is None:
        return work
    if start == "setup":
        return replace(work, set_up=False, checks=None)
    again = {"fresh": (SPEC, EXEC), SPEC: (SPEC, EXEC), EXEC: (EXEC,)}.get(start, ())
    phases = tuple((name, status) for name, status in work.phases if name not in (*again, LOOP, QA))
    work = replace(_as_it_stands(work), rejection=None, review=None, phases=phases)
    if start == "fresh":
        work = replace(work, to_discard="asked", starts_over=True, summaries=(), session=None)
    return replace(
        work,
        spec=None if SPEC in again else work.spec,
        implemented=not again,
        needs_no_plan=SPEC not in again,
        checks=work.checks if start == QA else None,
    )


def _as_it_stands(work: Work) -> Work:
    """What a phase that will not be resumed has written is committed as it is."""
    writing = work.writing
    if writing is None or writing.report:
        return work
    return replace(work, writing=writing.refused or replace(writing, report=UNFINISHED))
