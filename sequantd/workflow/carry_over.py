"""What carries over when a run opens, or when a person gives an issue back."""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import FRESH, FROM_CHECKS, FROM_GATE, FROM_SETUP
from sequantd.model.phases import EXEC, LOOP, QA, SPEC
from sequantd.model.reports import ChangeReport
from sequantd.workflow.fold_care import reopened
from sequantd.workflow.messages import may_go_on
from sequantd.workflow.review.findings import acted_on, to_ask
from sequantd.workflow.review.ready_gate import progress_after
from sequantd.workflow.state import BY_HAND, CHORE, GateProgress, PendingChange, Run, State, Work

HAND_MADE = f"{CHORE}add changes made by hand"


def opened(before: State | None, record: ev.Record, event: ev.RunEnqueued) -> State:
    run = Run(before.run.number + 1 if before else 1, record.seq, event.issue, event.target, event.flags, event.options)
    run = replace(run, relations=event.relations, reactions=event.reactions, opened=record.time)
    if before is None:
        return State(record.ref, run, _with_what_was_found(Work(), event))
    run = _with_debris_of(before.run, run)
    if event.cause == "reaction":  # finishing comes before starting
        run = replace(run, position=before.run.position)
    if event.cause == "release":
        run = _with_services_by_hand(run)
    if event.cause == "resume":  # no fresh bounds, and the session goes on if its brief still holds
        attempt = before.run.attempt if event.issue == before.run.issue else None
        run = replace(run, uncounted=before.run.uncounted, attempt=attempt, begun=before.run.begun)
        run = replace(run, iteration=min(before.run.iteration, run.last_pass))
    if event.cause in ("resume", "approve"):
        run = replace(run, gate_open=before.run.gate_open and event.options.ready_gate is not None)
    return State(record.ref, run, _with_what_was_found(_rewound(_inherit(before, event), before.run, event), event))


def _with_what_was_found(work: Work, event: ev.RunEnqueued) -> Work:
    if event.posted:
        work = replace(work, spec=event.posted, spec_was_posted=True)
    return reopened(replace(work, imported=False), event)


def released(state: State, event: ev.IssueReleased) -> State:
    """Whatever was under way is the person's now. The run looks at the worktree anew, with fresh bounds."""
    run, work, writing = state.run, state.work, state.work.writing
    subject = event.subject or (writing.subject if writing else "")
    report = ChangeReport("", subject or (HAND_MADE if work.implemented else ""))
    by_hand = PendingChange(BY_HAND, writing.since if writing else work.tip.head, (), report)
    work = replace(work, taken=False, writing=by_hand, checks=None, base_checks=None, rejection=None, artifacts=None)
    work = replace(work, gate=work.gate and progress_after(work.gate, event))
    if not state.live:
        return State(state.ref, run, work)
    run = replace(
        _with_debris_of(run, replace(run, effect=None, interrupted=False)),
        wait=None,
        failure=None,
        prepared=False,
        up_to_date=False,
        pushed=None,
        uncounted=max(run.iteration - 1, run.judged_in),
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
    if work.writing and event.cause != "ready" and (afresh or not may_go_on(work.writing, options)):
        work = _as_it_stands(work)  # the ready gate first sees whether there is anything else
    if work.gate and work.gate.empty:
        work = replace(work, gate=None)
    if afresh:
        work = replace(work, implemented=False, needs_no_plan=False, checks=None, phases=(), approved_commit=None)
        # What only looked at the plan still has its say, if the plan is kept.
        kept = () if SPEC in options.phases else tuple(each for each in work.inspections if not each.answered)
        kept = tuple(each for each in kept if before.run.stops_early and each.phase not in options.phases)
        work = replace(work, done=tuple(each.phase for each in kept), inspections=kept, tried=None, gate=None, noted=())
    if work.tip.head and work.tip.files == 0 and not work.writing:  # there is nothing to go on from
        work = replace(work, implemented=False, needs_no_plan=False)
    if work.spec and SPEC in options.phases and (afresh or work.spec.questions):
        work = replace(work, spec=None)
    if review := work.review:
        blocked = before.run.failure is None and before.run.result and before.run.result.error
        asked = to_ask(review.findings) or (blocked and blocked.category == "question")
        dead_end = asked or (review.verdict == "AC_NOT_MET" and not options.may_run(LOOP))
        if afresh or dead_end or event.issue != before.run.issue:
            work = replace(work, review=None)
    for each in work.inspections:
        unmendable = work.implemented and not options.may_run(LOOP) and any(map(acted_on, each.findings))
        open_ended = to_ask(each.findings) or unmendable
        work = _without(work, (each.phase,)) if open_ended and not each.answered else work
    if (options.checks, options.test_paths) != (earlier.checks, earlier.test_paths) or not (
        work.tried and work.tried.results
    ):
        work = replace(work, tried=None)
    if work.checks and (work.checks.edits or not all(result.passed for result in work.checks.results)):
        work = replace(work, checks=None)  # the user may have mended the machine rather than the code
    if event.cause != "resume":
        work = replace(work, limit_hits=0, limit_waited=0.0)
    if not (work.writing and work.writing.refused and not work.writing.report):
        # The commit is tried again, unless loop is in the middle of fixing what stopped it.
        work = replace(work, rejection=None, artifacts=None)
    same = (options.setup, options.wrapper, options.pass_env) == (earlier.setup, earlier.wrapper, earlier.pass_env)
    set_up = work.set_up and same and not event.env_changed
    return replace(work, base_checks=None, set_up=set_up)


def _rewound(work: Work, before: Run, event: ev.RunEnqueued) -> Work:
    """Whatever comes before the start counts as done, and whatever comes from it on as not."""
    start, order = event.start, event.options.order
    if start is None:
        return work
    if start == FROM_SETUP:
        return replace(work, set_up=False, checks=None)
    if start == FROM_GATE:
        return replace(_without(work, (QA, LOOP)), review=None, gate=GateProgress(on_its_own=True))
    first = {FRESH: SPEC, FROM_CHECKS: (*before.judges, QA)[0]}.get(start, start)
    again = order[order.index(first if first in order else QA) :]
    work = _without(replace(_as_it_stands(work), done=(*work.done, *before.phases)), (*again, LOOP))
    if start == FRESH:
        work = replace(work, to_discard="asked", starts_over=True, summaries=(), session=None, mutations=(), noted=())
    judging = start in (QA, *before.judges)
    return replace(
        work,
        spec=None if SPEC in again else work.spec,
        implemented=EXEC not in again,
        needs_no_plan=SPEC not in again,
        checks=work.checks if judging else None,
        tried=work.tried if judging else None,
        rejection=None,
        artifacts=None,
        review=None,
        gate=None,
    )


def _without(work: Work, phases: tuple[str, ...]) -> Work:
    return replace(
        work,
        done=tuple(name for name in work.done if name not in phases),
        inspections=tuple(each for each in work.inspections if each.phase not in phases),
        phases=tuple((name, status) for name, status in work.phases if name not in phases),
    )


def _as_it_stands(work: Work) -> Work:
    return replace(work, writing=work.writing and work.writing.as_it_stands())
