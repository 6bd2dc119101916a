"""Where each issue stands, and what to do next."""

import shlex
from collections.abc import Sequence
from datetime import datetime

import msgspec
from sqlite_utils import Database

from sequantd.protocol import CheckView, CriterionView, IssueView, ModelView, PhaseView
from sequantd.workflow.events import PhaseStatus
from sequantd.workflow.names import issue_number, task_path
from sequantd.workflow.phases import AS_NEEDED, EXEC, QA, SPEC
from sequantd.workflow.plan import choose
from sequantd.workflow.reports import Assessment
from sequantd.workflow.results import TAKEN, Wait, WaitReason
from sequantd.workflow.schedule import Entry
from sequantd.workflow.state import State

DECODER = msgspec.json.Decoder(IssueView)


def write(db: Database, state: State) -> None:
    run, work, shown = state.run, state.work, msgspec.json.encode(view(state)).decode()
    flags = (state.live or work.taken, bool(run.started), state.needs_actor, run.crashes, bool(work.worktree))
    row = (state.ref, state.status, run.position, *flags, run.target.project, run.options.slots, work.slot)
    db.execute(f"INSERT OR REPLACE INTO status VALUES ({'?, ' * len(row)}?, ?)", (*row, run.options.agent, shown))


def read(db: Database, refs: Sequence[str] = ()) -> tuple[IssueView, ...]:
    """The given issues, or all of them, in queue order."""
    where = f"WHERE ref IN ({', '.join('?' * len(refs))})" if refs else ""
    rows = db.execute(f"SELECT view FROM status {where} ORDER BY position", refs)
    return tuple(DECODER.decode(text) for (text,) in rows)


def queue(db: Database) -> list[Entry]:
    rows = db.execute(
        "SELECT ref, position, active, started, crashes, begun, project, slots, slot, agent, reason, until, detail"
        " FROM status LEFT JOIN waits USING (ref) WHERE live"
    )
    return [
        Entry(ref, position, bool(active), bool(started), _wait(reason, until, detail), crashes, bool(begun), *rest)
        for ref, position, active, started, crashes, begun, *rest, reason, until, detail in rows
    ]


def _wait(reason: WaitReason | None, until: str | None, detail: str) -> Wait | None:
    return Wait(reason, datetime.fromisoformat(until) if until else None, detail) if reason else None


def view(state: State) -> IssueView:
    run, work = state.run, state.work
    result = None if work.taken else run.result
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
        error=result.error if result else None,
        next=_next(state),
        agent=run.options.agent,
        plan_source=run.plan.source if run.plan else "flag" if run.options.given else None,
        models=_models(state),
        mcp=run.mcp,
        gate=work.gate.report if work.gate else None,
        imported=work.imported,
    )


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
    if state.checks is None:
        return tuple(CheckView(command, "pending", None) for command in state.run.options.checks)
    return tuple(CheckView(result.command, result.outcome, result.output_file) for result in state.checks)


def _next(state: State) -> str:
    run, work = state.run, state.work
    name = shlex.quote(task_path(state.ref) or str(issue_number(state.ref)))
    result = f"PR #{work.pr.number}" if work.pr and run.options.pr else f"branch {run.target.branch}"
    match state.status:
        case "ready_for_merge" | "waiting_for_human_merge":
            return f"review {result}" + " (by sequant's account)" * work.imported
        case "merged" | "abandoned":
            return "nothing"
        case "awaiting_verification":
            return f"verify {result}"
        case "planned":
            whole = choose(run.options, run.issue.labels, work.spec.phases if work.spec else ())
            rest = (each for each in whole if each not in (SPEC, *run.phases))
            return f"sequantctl enqueue {name} --phases {','.join(rest)}"
        case "blocked" | "failed" | "cancelled":
            error = run.result.error if run.result else None
            command = error.command(name) if error else f"sequantctl retry {name}"
            return f"{error.remedy}, then: {command}" if error and error.remedy else command
    if work.taken:
        return f"{TAKEN.detail} {name}"
    if run.cancelled:
        return "stopping"
    if run.wait:
        return run.wait.detail
    return run.activity or "working" if run.has_slot else "queued"
