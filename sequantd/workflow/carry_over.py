"""What a new run keeps of the work and the conclusions of earlier runs.

Commits, files and the pull request are always kept. `enqueue` drops every conclusion. The other causes, such as
`retry`, keep those that still hold. `retry --from` also drops whatever comes from its starting point on.

These rules are what the `cause` and `start` of a stored `run_enqueued` mean, so old logs depend on them. To change a
rule for new runs, add a field to that event and keep the present rule for events without it.
"""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import FRESH, FROM_CHECKS, FROM_GATE, FROM_SETUP, Options
from sequantd.model.phases import EXEC, LOOP, QA, SPEC
from sequantd.workflow.review.findings import needs_action, questions_for_human
from sequantd.workflow.state import CarryOver, Droppable, Inspection, State

DROPPED_BY_ENQUEUE: frozenset[Droppable] = frozenset(
    {"approval", "checks", "experiments", "gate", "messages", "notes", "open_feedback", "phase_statuses", "review"}
)
DROPPED_BY_FRESH: frozenset[Droppable] = frozenset({"branch", "messages", "notes", "open_feedback"})


def carry_over(before: State, event: ev.RunEnqueued) -> CarryOver:
    """Decide what the run that `event` opens keeps of `before`."""
    commits_as_is = _commits_as_is(before, event)
    pending = before.implementation.pending
    if pending and commits_as_is:
        pending = pending.as_it_stands()

    branch_is_empty = bool(before.tip.head) and before.tip.files == 0 and pending is None
    writes_again = event.cause == "enqueue" or branch_is_empty
    implemented = before.implementation.implemented and not writes_again

    dropped = _outdated(before, event)
    fix_is_under_way = pending is not None and pending.rejected is not None and pending.report is None
    if not fix_is_under_way:
        dropped.add("commit_failure")  # so that the commit is tried again

    inspections = _kept_inspections(before, event)
    inspected = tuple(each.phase for each in inspections)
    phases_done = before.implementation.phases_done
    if event.cause == "enqueue":
        phases_done = inspected

    carried = CarryOver(
        dropped=frozenset(dropped),
        commits_as_is=commits_as_is,
        implemented=implemented,
        skips_spec=before.implementation.skips_spec and not writes_again,
        phases_done=phases_done,
        inspections=inspected,
        keeps_position=event.cause == "reaction",  # finishing comes before starting
        keeps_iterations=event.cause == "resume",
        keeps_attempt=event.cause == "resume" and event.issue.asks_the_same_as(before.run.issue),
        keeps_gate_open=event.cause in ("resume", "approve") and event.options.ready_gate is not None,
        keeps_reaction_counts=event.cause in ("reaction", "resume", "approve"),
    )
    for inspection in inspections:
        if _inspection_is_a_dead_end(inspection, event.options, implemented=implemented):
            carried = _repeating(carried, (inspection.phase,))
    return _from_start(carried, before, event)


def _commits_as_is(before: State, event: ev.RunEnqueued) -> bool:
    """Whether an unfinished change is committed as it stands, instead of being finished by its phase."""
    pending = before.implementation.pending
    if pending is None:
        return False
    if event.cause == "ready":
        return False  # the ready gate first sees whether the branch holds anything else
    return event.cause == "enqueue" or not pending.may_resume(event.options)


def _outdated(before: State, event: ev.RunEnqueued) -> set[Droppable]:
    """Return what no longer holds, or what would only stop the new run as it stopped the last."""
    dropped: set[Droppable] = set()
    if event.cause == "enqueue":
        dropped |= DROPPED_BY_ENQUEUE
    if event.cause != "resume":
        dropped.add("rate_limit_waits")
    if before.gate.progress and before.gate.progress.empty_reason:
        dropped.add("gate")
    if _spec_runs_again(before, event):
        dropped.add("spec")
    if not event.issue.asks_the_same_as(before.run.issue) or _review_is_a_dead_end(before, event.options):
        dropped.add("review")
    if _experiments_are_outdated(before, event.options):
        dropped.add("experiments")
    if _checks_failed(before):
        dropped.add("checks")  # the user may have fixed the machine, and not the code
    if event.env_changed or _setup_inputs(event.options) != _setup_inputs(before.run.options):
        dropped.add("setup")
    return dropped


def _spec_runs_again(before: State, event: ev.RunEnqueued) -> bool:
    spec = before.implementation.spec
    if spec is None or SPEC not in event.options.phases:
        return False
    return event.cause == "enqueue" or bool(spec.questions)


def _review_is_a_dead_end(before: State, options: Options) -> bool:
    """Whether the review asked a question, or failed where loop may not run."""
    review = before.evidence.review
    if review is None:
        return False
    if questions_for_human(review.findings):
        return True
    result = before.scheduling.result
    if result and result.error and result.error.category == "question" and not before.scheduling.has_failed:
        return True
    return review.verdict == "AC_NOT_MET" and not options.may_run(LOOP)


def _experiments_are_outdated(before: State, options: Options) -> bool:
    evidence = before.evidence
    if not (evidence.base_tests or evidence.old_source_tests or evidence.reverts):
        return False
    if evidence.old_source_tests and not evidence.old_source_tests.results:
        return True  # setup failed there, and may work now
    if evidence.base_tests and evidence.base_tests.setup_failed:
        return True
    return _experiment_inputs(options) != _experiment_inputs(before.run.options)


def _experiment_inputs(options: Options) -> tuple[object, ...]:
    return options.checks, options.test_paths, options.test_reports, options.evidence


def _checks_failed(before: State) -> bool:
    commands = before.evidence.commands
    if commands and (commands.setup_failure or any(run.failed for run in commands.runs)):
        return True
    comparison = before.evidence.comparison
    if comparison and any(flake.new_tests.count for flake in comparison.flaky):
        return True
    checks = before.evidence.checks
    if checks is None:
        return False
    return bool(checks.edits or checks.setup_failure) or not all(result.passed for result in checks.results)


def _setup_inputs(options: Options) -> tuple[object, ...]:
    return options.setup, options.wrapper, options.pass_env


def _kept_inspections(before: State, event: ev.RunEnqueued) -> tuple[Inspection, ...]:
    inspections = before.evidence.inspections
    if event.cause != "enqueue":
        return inspections
    # Only an inspection of the plan is kept, and only if the plan is.
    phases = event.options.phases
    if SPEC in phases or not before.run.ends_before_exec:
        return ()
    return tuple(each for each in inspections if not each.worked_on_since and each.phase not in phases)


def _inspection_is_a_dead_end(inspection: Inspection, options: Options, *, implemented: bool) -> bool:
    """Whether it asked a question, or wants a fix that neither exec nor loop will make."""
    if inspection.worked_on_since:
        return False
    if questions_for_human(inspection.findings):
        return True
    needs_fix = any(needs_action(finding) for finding in inspection.findings)
    return needs_fix and implemented and not options.may_run(LOOP)


def _from_start(carried: CarryOver, before: State, event: ev.RunEnqueued) -> CarryOver:
    """Count whatever comes before the run's starting point as done, and whatever comes from it on as not."""
    start = event.start
    if start is None:
        return carried
    if start == FROM_SETUP:
        return replace(carried, dropped=carried.dropped | {"setup", "checks"})
    if start == FROM_GATE:
        return _repeating(replace(carried, dropped=carried.dropped | {"review"}), (QA, LOOP))

    again = _phases_from(start, before, event.options)
    dropped = set(carried.dropped) | {"commit_failure", "review", "gate"}
    if SPEC in again:
        dropped.add("spec")
    if start not in (QA, *before.run.judges):
        dropped |= {"checks", "experiments"}
    if start == FRESH:
        dropped |= DROPPED_BY_FRESH
    carried = replace(
        carried,
        dropped=frozenset(dropped),
        commits_as_is=True,
        implemented=EXEC not in again,
        skips_spec=SPEC not in again,
        phases_done=(*carried.phases_done, *before.run.phases),
    )
    return _repeating(carried, (*again, LOOP))


def _phases_from(start: str, before: State, options: Options) -> tuple[str, ...]:
    """Return the phases at and after a starting point."""
    first = start
    if start == FRESH:
        first = SPEC
    elif start == FROM_CHECKS:
        first = (*before.run.judges, QA)[0]
    if first not in options.order:
        first = QA
    return options.order[options.order.index(first) :]


def _repeating(carried: CarryOver, phases: tuple[str, ...]) -> CarryOver:
    """Make these phases run again."""
    return replace(
        carried,
        phases_done=tuple(name for name in carried.phases_done if name not in phases),
        inspections=tuple(name for name in carried.inspections if name not in phases),
        repeated=(*carried.repeated, *phases),
    )
