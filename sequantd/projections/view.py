"""Where an issue stands, and what to do next."""

import re
import shlex
from datetime import UTC, datetime

from msgspec.structs import replace

from sequantd.model.events import PhaseStatus
from sequantd.model.phases import AS_NEEDED, EXEC, QA, SPEC
from sequantd.model.refs import IssueRef
from sequantd.model.reports import Assessment
from sequantd.model.results import CHANGED_FILES, TAKEN, CiOutcome
from sequantd.protocol import CheckView, CriterionView, IssueView, ModelView, PhaseView
from sequantd.workflow.plan import detect_plan
from sequantd.workflow.state import State

IN_A_COMMAND = re.compile(r"(sequantctl \w+ |: enqueue )(\d+)\b")
GIVEN_UP = ("cancelled", "abandoned")
CI = {"pending": "CI is running", "failed": "CI is red", "not_run": "CI did not run"}


def view(state: State) -> IssueView:
    run = state.run
    result = None if state.scheduling.taken or state.publication.closed else state.scheduling.result
    return IssueView(
        ref=state.ref,
        issue=state.ref.number,
        title=run.issue.title,
        status=state.status,
        run=run.number,
        phase=state.attempts.unfinished.phase if state.attempts.unfinished and state.live else None,
        phases=_phases(state),
        criteria=_criteria(state),
        verdict=state.evidence.review.verdict if state.evidence.review else None,
        findings=state.evidence.review.findings if state.evidence.review else (),
        checks=_checks(state),
        reservations=result.reservations if result else (),
        branch=run.target.branch,
        base=run.options.base or state.base.branch,
        worktree=state.workspace.path,
        slot=state.scheduling.slot if state.scheduling.has_slot or state.scheduling.taken else None,
        backups=state.workspace.backups,
        pr=state.publication.pr,
        cost_usd=state.attempts.cost_usd,
        unknown_cost_attempts=state.attempts.unknown_costs,
        started=state.scheduling.started,
        duration=state.scheduling.result.duration if state.scheduling.result else None,
        wait=state.wait,
        error=state.error,
        next=advice(state),
        agent=run.options.agent,
        plan_source=run.plan.source if run.plan else "flag" if run.options.given else None,
        models=_models(state),
        mcp=run.mcp,
        gate=state.gate.progress.report if state.gate.progress else None,
        imported=state.implementation.imported,
        priority=run.flags.priority or 0,
        waits_for=run.relations.dependencies if state.live else (),
        follows=state.base.parent.ref if state.base.parent else None,
        ci=_ci(state),
        reactions=run.reactions,
        resolved=resolved_at(state),
        url=run.issue.url,
        checkout=run.target.checkout,
        unread=tuple(each.text for each in state.inbox.unread),
    )


def _ci(state: State) -> CiOutcome | None:
    return ci.outcome if (ci := state.current_ci) else None


def resolved_at(state: State) -> datetime | None:
    if state.status not in ("merged", "abandoned"):
        return None
    return state.publication.closed.at.astimezone(UTC) if state.publication.closed else state.scheduling.ended


def _argument(ref: IssueRef) -> str:
    return shlex.quote(ref.argument)


def _remarks(state: State) -> str:
    """What someone who is about to merge should know."""
    remarks = [
        "by sequant's account" if state.implementation.imported else "",
        CI.get(_ci(state) or ""),
        "someone has pushed since" if "pushes" in state.feedback.noticed else "",
        "it has conflicts" if "conflicts" in state.feedback.noticed else "",
        f"after {state.base.parent.ref.short_name}" if state.base.parent else "",
        state.feedback.withdrawn,
    ]
    return f" ({'; '.join(filter(None, remarks))})" if any(remarks) else ""


def _phases(state: State) -> tuple[PhaseView, ...]:
    run = state.run
    passed_over = {
        *state.implementation.phases_done,
        *[SPEC] * state.implementation.past_spec,
        *[EXEC] * state.implementation.implemented,
    } - {QA, *run.judges}
    planned: dict[str, PhaseStatus] = {name: "skipped" if name in passed_over else "pending" for name in run.phases}
    known = planned | {
        name: status for name, status in state.attempts.statuses if status != "pending" or name not in planned
    }
    order = run.options.order
    earlier = [name for name in known if name in order and name not in planned]  # from a run with another plan
    names = sorted([*planned, *earlier], key=order.index) if earlier and set(planned) <= set(order) else list(planned)
    return tuple(PhaseView(name, known[name]) for name in dict.fromkeys([*names, *known]))


def _models(state: State) -> tuple[ModelView, ...]:
    setups = (setup for setup in state.run.options.catalogue if setup.name in (*state.run.phases, *AS_NEEDED))
    return tuple(ModelView(s.name, s.requested_model, s.model, s.effort) for s in setups if s.model or s.effort)


def _criteria(state: State) -> tuple[CriterionView, ...]:
    assessed = {a.id: a for a in state.evidence.review.criteria} if state.evidence.review else {}
    pairs = ((c, assessed.get(c.id, Assessment(c.id, "pending"))) for c in state.criteria)
    return tuple(CriterionView(c.id, c.description, a.status, a.evidence) for c, a in pairs)


def _checks(state: State) -> tuple[CheckView, ...]:
    results = (
        state.evidence.checks.results
        if state.publication.closed and state.evidence.checks and not state.tip.head
        else state.current_checks
    )
    if results is None:
        return tuple(CheckView(command, "pending", None) for command in state.run.options.checks)
    editing = {edit.command for edit in state.check_edits}
    views = []
    for result in results:
        outcome = CHANGED_FILES if result.passed and result.command in editing else result.outcome
        views.append(CheckView(result.command, outcome, result.output_file))
    return tuple(views)


def advice(state: State) -> str:
    run = state.run
    name = _argument(state.ref)
    result = (
        f"PR #{state.publication.pr.number}"
        if state.publication.pr and run.options.pr
        else f"branch {run.target.branch}"
    )
    match state.status:
        case "ready_for_merge" | "waiting_for_human_merge":
            return f"review {result}{_remarks(state)}"
        case "merged" | "abandoned":
            why = "it was taken" if state.publication.closed_while_taken else state.publication.kept_because
            return f"nothing; the worktree stays, as {why}" if why and state.workspace.path else "nothing"
        case "awaiting_verification":
            return f"verify {result}{_remarks(state)}"
        case "planned":
            whole = detect_plan(run.options, run.issue.labels, state.implementation.spec).phases
            rest = (each for each in whole if each not in (SPEC, *run.phases))
            return f"sequantctl enqueue {name} --phases {','.join(rest)}"
        case "blocked" | "failed" | "cancelled":
            error = state.error
            command = error.command(name) if error else f"sequantctl retry {name}"
            if state.feedback.withdrawn:
                return f"{state.feedback.withdrawn}; to go on: {command}"
            if error and error.category == "question" and state.scheduling.started:
                late = f"no agent has read your message yet: {command}"
                return late if state.inbox.unread else f'sequantctl prompt {name} "YOUR ANSWER"'
            return f"{error.remedy}, then: {command}" if error and error.remedy else command
    if state.scheduling.taken:
        return f"{TAKEN.detail} {name}"
    if state.must_stop:
        return "stopping"
    if state.scheduling.wait and state.scheduling.wait.behind:
        leave = (
            f", or go on without it: enqueue {name} --force" if state.scheduling.wait.detail.endswith(GIVEN_UP) else ""
        )
        leave += (
            " --ignore-dependencies"
            if leave and any(edge.until == "merged" for edge in run.relations.dependencies)
            else ""
        )
        return f"{state.scheduling.wait.detail}; sequantctl status {_argument(state.scheduling.wait.behind)}{leave}"
    if state.scheduling.wait:
        return state.scheduling.wait.detail
    return state.scheduling.activity or "working" if state.scheduling.has_slot else "queued"


def named_in_full(view: IssueView) -> IssueView:
    """A bare number in a command would mean the issue of whatever directory it is pasted in."""
    repo = view.ref.repo
    if not view.issue or view.status == "in_progress":
        return view
    return replace(view, next=IN_A_COMMAND.sub(lambda found: f"{found[1]}{repo}#{found[2]}", view.next))
