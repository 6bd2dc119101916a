"""An issue's state as clients see it: the `IssueView` that `sequantctl status` prints."""

from datetime import UTC, datetime

from msgspec.structs import asdict, replace

from sequantd.model.evidence import EvidenceLine
from sequantd.model.phases import AS_NEEDED, EXEC, QA, SPEC
from sequantd.model.reports import Assessment
from sequantd.model.results import CHANGED_FILES, CommandResult
from sequantd.model.statuses import PhaseListSource, PhaseStatus, Status
from sequantd.projections.advice import advise
from sequantd.protocol import CheckView, CriterionView, GateView, HostView, IssueView, ModelView, PhaseView, SwitchView
from sequantd.workflow.approvals import awaited
from sequantd.workflow.evidence.summary import all_but_warnings, evidence_lines, read_first
from sequantd.workflow.state import State

MAX_ITEMS = 5  # of each line of evidence. The events have more


def view(state: State, blocker_status: Status | None = None) -> IssueView:
    """Return the issue's view. `blocker_status` is that of the issue that it waits behind, if there is one."""
    run = state.run
    scheduling = state.scheduling
    review = state.evidence.review
    evidence = _evidence(state)
    agents = state.attempts.agents
    return IssueView(
        ref=state.ref,
        issue=state.ref.number,
        title=run.issue.title,
        status=state.status,
        run=run.number,
        phase=_current_phase(state),
        phases=_phases(state),
        criteria=_criteria(state),
        verdict=review.verdict if review else None,
        findings=review.findings if review else (),
        checks=_checks(state),
        reservations=_reservations(state),
        branch=run.target.remote_branch,
        base=run.options.base or state.base.branch,
        worktree=state.workspace.path,
        slot=_slot(state),
        backups=state.workspace.backups,
        pr=state.publication.pr,
        cost_usd=state.attempts.cost_usd,
        unknown_cost_attempts=state.attempts.unknown_costs,
        started=scheduling.started,
        duration=scheduling.result.duration if scheduling.result else None,
        wait=state.wait,
        error=state.error,
        next=advise(state).message(blocker_status),
        agent=run.options.agent,
        plan_source=_plan_source(state),
        models=_models(state),
        mcp=run.mcp,
        gate=_gate(state),
        imported=state.implementation.imported,
        priority=run.flags.priority or 0,
        waits_for=run.relations.dependencies if state.live else (),
        follows=state.base.parent.ref if state.base.parent else None,
        ci=state.current_ci.outcome if state.current_ci else None,
        reactions=run.reactions,
        resolved=resolved_at(state),
        url=run.issue.url,
        checkout=run.target.checkout,
        unread=tuple(message.text for message in state.inbox.unread),
        read_first=tuple(read_first(evidence)),
        evidence=tuple(all_but_warnings(evidence)),
        adopted=run.target.adopted is not None,
        left_out=run.left_out,
        forge_refusals=_forge_refusals(state),
        approval=awaited(state),
        max_cost_usd=run.options.max_cost_usd,
        refused_hosts=tuple(map(HostView.refused, state.workspace.refused_hosts)),
        phase_agents=_phase_agents(state),
        fallback_agent=run.options.fallback_agent,
        phase_agent=agents.latest if _current_phase(state) else None,
        switches=tuple(SwitchView(**asdict(switch)) for switch in agents.switches),
        written_by=agents.authors,
        reviewed_by=agents.reviewer if review else None,
        forge=run.target.forge,
        duplicates=run.duplicates.found,
    )


def resolved_at(state: State) -> datetime | None:
    """Return when the issue was merged or abandoned, if it was."""
    if state.status not in ("merged", "abandoned"):
        return None
    if state.publication.closed:
        return state.publication.closed.at.astimezone(UTC)
    return state.scheduling.ended


def _evidence(state: State) -> list[EvidenceLine]:
    return [replace(line, about=line.about.first(MAX_ITEMS)) for line in evidence_lines(state)]


def _forge_refusals(state: State) -> tuple[str, ...]:
    visibility = state.visibility
    refusals = list(visibility.refused)
    if visibility.status_label_error:
        refusals.append(f"the status label: {visibility.status_label_error}")
    if state.run.duplicates.error:
        refusals.append(f"the search for duplicates: {state.run.duplicates.error}")
    return tuple(refusals)


def _current_phase(state: State) -> str | None:
    if state.live and state.attempts.unfinished:
        return state.attempts.unfinished.phase
    return None


def _slot(state: State) -> int | None:
    if state.scheduling.has_slot or state.scheduling.taken:
        return state.scheduling.slot
    return None


def _reservations(state: State) -> tuple[str, ...]:
    result = state.scheduling.result
    if result is None or state.scheduling.taken or state.publication.closed:
        return ()
    return result.reservations


def _plan_source(state: State) -> PhaseListSource | None:
    if state.run.chosen:
        return state.run.chosen.source
    if state.run.options.phases_given:
        return "flag"
    return None


def _phases(state: State) -> tuple[PhaseView, ...]:
    """Return the planned phases and any others that have had an attempt, each with its status."""
    planned = state.run.phases
    statuses: dict[str, PhaseStatus] = dict.fromkeys(planned, "pending")
    for name in _skipped_phases(state).intersection(planned):
        statuses[name] = "skipped"
    for name, status in state.attempts.statuses:
        if status != "pending" or name not in planned:
            statuses[name] = status

    # Phases of an earlier run with another plan take their usual places among the planned ones.
    order = state.run.options.order
    names = list(statuses)
    has_earlier_phases = any(name in order and name not in planned for name in names)
    if has_earlier_phases and set(planned) <= set(order):
        in_order = sorted((name for name in names if name in order), key=order.index)
        names = in_order + [name for name in names if name not in order]
    return tuple(PhaseView(name, statuses[name]) for name in names)


def _skipped_phases(state: State) -> set[str]:
    """Return the phases whose work is already done. A review is never among them, since each commit needs its own."""
    implementation = state.implementation
    skipped = set(implementation.phases_done)
    if implementation.skips_spec:
        skipped.add(SPEC)
    if implementation.implemented:
        skipped.add(EXEC)
    return skipped - {QA, *state.run.judges}


def _phase_agents(state: State) -> dict[str, str]:
    """Return the agent of each phase that may run and has another than the run's."""
    options = state.run.options
    return {config.name: config.agent for config in options.catalogue if config.agent and options.may_run(config.name)}


def _models(state: State) -> tuple[ModelView, ...]:
    """Return the model and effort of each phase that may run and does not use the agent's defaults."""
    may_run = {*state.run.phases, *AS_NEEDED}
    return tuple(
        ModelView(config.name, config.requested_model, config.model, config.effort)
        for config in state.run.options.catalogue
        if config.name in may_run and (config.model or config.effort)
    )


def _gate(state: State) -> GateView | None:
    progress = state.gate.progress
    if progress is None or progress.report is None:
        return None
    return GateView(**asdict(progress.report))


def _criteria(state: State) -> tuple[CriterionView, ...]:
    assessments = {}
    if state.evidence.review:
        assessments = {assessment.id: assessment for assessment in state.evidence.review.criteria}
    proposed_ids = {criterion.id for criterion in state.proposed_criteria}
    views = []
    for criterion in state.criteria:
        assessment = assessments.get(criterion.id, Assessment(criterion.id, "pending"))
        proposed = criterion.id in proposed_ids
        views.append(
            CriterionView(criterion.id, criterion.description, assessment.status, assessment.evidence, proposed)
        )
    return tuple(views)


def _checks(state: State) -> tuple[CheckView, ...]:
    results = shown_checks(state)
    if results is None:
        return tuple(CheckView(command, "pending", None) for command in state.run.options.checks)
    return tuple(CheckView(result.command, check_outcome(state, result), result.output_file) for result in results)


def shown_checks(state: State) -> tuple[CommandResult, ...] | None:
    """Return the results of the checks on the head, or None if they have still to run."""
    # After clean-up there is no commit for results to be current for, so the last ones are shown.
    if state.publication.closed and state.evidence.checks and not state.tip.head:
        return state.evidence.checks.results
    return state.current_checks


def check_outcome(state: State, result: CommandResult) -> str:
    """Return how a check ended, in words. One that changed tracked files has not passed."""
    if result.passed and any(edit.command == result.command for edit in state.check_edits):
        return CHANGED_FILES
    return result.outcome
