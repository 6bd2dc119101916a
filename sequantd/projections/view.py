"""Where an issue stands, and what to do next."""

import re
import shlex
from datetime import UTC, datetime

from msgspec.structs import replace

from sequantd.model.events import PhaseStatus
from sequantd.model.phases import AS_NEEDED, EXEC, QA, SPEC
from sequantd.model.refs import issue_number, short_name, task_path
from sequantd.model.reports import Assessment
from sequantd.model.results import CHANGED_FILES, TAKEN, CiOutcome
from sequantd.protocol import CheckView, CriterionView, IssueView, ModelView, PhaseView
from sequantd.workflow.plan import choose
from sequantd.workflow.state import State

IN_A_COMMAND = re.compile(r"(sequantctl \w+ |: enqueue )(\d+)\b")
GIVEN_UP = ("cancelled", "abandoned")
CI = {"pending": "CI is running", "failed": "CI is red", "not_run": "CI did not run"}


def view(state: State) -> IssueView:
    run, work = state.run, state.work
    result = None if work.taken or work.care.closed else run.result
    return IssueView(
        ref=state.ref,
        issue=issue_number(state.ref),
        title=run.issue.title,
        status=state.status,
        run=run.number,
        phase=run.attempt.phase if run.attempt and state.live else None,
        phases=_phases(state),
        criteria=_criteria(state),
        verdict=work.review.verdict if work.review else None,
        findings=work.review.findings if work.review else (),
        checks=_checks(state),
        reservations=result.reservations if result else (),
        branch=run.target.branch,
        base=run.options.base or work.base_branch,
        worktree=work.worktree,
        slot=work.slot if run.has_slot or work.taken else None,
        backups=work.backups,
        pr=work.pr,
        cost_usd=work.cost_usd,
        unknown_cost_attempts=work.unreported,
        started=run.started,
        duration=run.result.duration if run.result else None,
        wait=state.wait,
        error=state.error,
        next=advice(state),
        agent=run.options.agent,
        plan_source=run.plan.source if run.plan else "flag" if run.options.given else None,
        models=_models(state),
        mcp=run.mcp,
        gate=work.gate.report if work.gate else None,
        imported=work.imported,
        priority=run.flags.priority or 0,
        waits_for=run.relations.dependencies if state.live else (),
        follows=work.parent.ref if work.parent else None,
        ci=_ci(state),
        reactions=run.reactions,
        resolved=resolved_at(state),
        url=run.issue.url,
        checkout=run.target.checkout,
        unread=tuple(each.text for each in work.inbox.unread),
    )


def _ci(state: State) -> CiOutcome | None:
    return ci.outcome if (ci := state.work.care.current_ci) else None


def resolved_at(state: State) -> datetime | None:
    if state.status not in ("merged", "abandoned"):
        return None
    return state.work.care.closed.at.astimezone(UTC) if state.work.care.closed else state.run.ended


def _argument(ref: str) -> str:
    return shlex.quote(task_path(ref) or str(issue_number(ref)))


def _remarks(state: State) -> str:
    """What someone who is about to merge should know."""
    care = state.work.care
    remarks = [
        "by sequant's account" if state.work.imported else "",
        CI.get(_ci(state) or ""),
        "someone has pushed since" if "pushes" in care.noticed else "",
        "it has conflicts" if "conflicts" in care.noticed else "",
        f"after {short_name(state.work.parent.ref)}" if state.work.parent else "",
        care.withdrawn,
    ]
    return f" ({'; '.join(filter(None, remarks))})" if any(remarks) else ""


def _phases(state: State) -> tuple[PhaseView, ...]:
    run, work = state.run, state.work
    passed_over = {*work.done, *[SPEC] * work.needs_no_plan, *[EXEC] * work.implemented} - {QA, *run.judges}
    planned: dict[str, PhaseStatus] = {name: "skipped" if name in passed_over else "pending" for name in run.phases}
    known = planned | {name: status for name, status in work.phases if status != "pending" or name not in planned}
    order = run.options.order
    earlier = [name for name in known if name in order and name not in planned]  # from a run with another plan
    names = sorted([*planned, *earlier], key=order.index) if earlier and set(planned) <= set(order) else list(planned)
    return tuple(PhaseView(name, known[name]) for name in dict.fromkeys([*names, *known]))


def _models(state: State) -> tuple[ModelView, ...]:
    setups = (setup for setup in state.run.options.catalogue if setup.name in (*state.run.phases, *AS_NEEDED))
    return tuple(ModelView(s.name, s.requested_model, s.model, s.effort) for s in setups if s.model or s.effort)


def _criteria(state: State) -> tuple[CriterionView, ...]:
    assessed = {a.id: a for a in state.work.review.criteria} if state.work.review else {}
    pairs = ((c, assessed.get(c.id, Assessment(c.id, "pending"))) for c in state.criteria)
    return tuple(CriterionView(c.id, c.description, a.status, a.evidence) for c, a in pairs)


def _checks(state: State) -> tuple[CheckView, ...]:
    work = state.work
    results = work.checks.results if work.care.closed and work.checks and not work.tip.head else state.checks
    if results is None:
        return tuple(CheckView(command, "pending", None) for command in state.run.options.checks)
    editing = {edit.command for edit in state.check_edits}
    views = []
    for result in results:
        outcome = CHANGED_FILES if result.passed and result.command in editing else result.outcome
        views.append(CheckView(result.command, outcome, result.output_file))
    return tuple(views)


def advice(state: State) -> str:
    run, work = state.run, state.work
    name = _argument(state.ref)
    result = f"PR #{work.pr.number}" if work.pr and run.options.pr else f"branch {run.target.branch}"
    match state.status:
        case "ready_for_merge" | "waiting_for_human_merge":
            return f"review {result}{_remarks(state)}"
        case "merged" | "abandoned":
            return (
                f"nothing; the worktree stays, as {work.care.kept}" if work.care.kept and work.worktree else "nothing"
            )
        case "awaiting_verification":
            return f"verify {result}{_remarks(state)}"
        case "planned":
            whole = choose(run.options, run.issue.labels, work.spec.phases if work.spec else ())
            rest = (each for each in whole if each not in (SPEC, *run.phases))
            return f"sequantctl enqueue {name} --phases {','.join(rest)}"
        case "blocked" | "failed" | "cancelled":
            error = state.error
            command = error.command(name) if error else f"sequantctl retry {name}"
            if work.care.withdrawn:
                return f"{work.care.withdrawn}; to go on: {command}"
            if error and error.category == "question" and run.started:
                late = f"no agent has read your message yet: {command}"
                return late if work.inbox.unread else f'sequantctl prompt {name} "YOUR ANSWER"'
            return f"{error.remedy}, then: {command}" if error and error.remedy else command
    if work.taken:
        return f"{TAKEN.detail} {name}"
    if state.called_off:
        return "stopping"
    if run.wait and run.wait.behind:
        leave = f", or go on without it: enqueue {name} --force" if run.wait.detail.endswith(GIVEN_UP) else ""
        leave += (
            " --ignore-dependencies"
            if leave and any(edge.until == "merged" for edge in run.relations.dependencies)
            else ""
        )
        return f"{run.wait.detail}; sequantctl status {_argument(run.wait.behind)}{leave}"
    if run.wait:
        return run.wait.detail
    return run.activity or "working" if run.has_slot else "queued"


def named_in_full(view: IssueView) -> IssueView:
    """A bare number in a command would mean the issue of whatever directory it is pasted in."""
    repo = view.ref.rpartition("#")[0]
    if not view.issue or view.status == "in_progress":
        return view
    return replace(view, next=IN_A_COMMAND.sub(lambda found: f"{found[1]}{repo}#{found[2]}", view.next))
