"""What a review amounts to. The reviewer's verdict can be lowered here, never raised."""

from sequantd.model.events import QaVerdict
from sequantd.model.reports import Assessment, BareVerdict, CriterionStatus, Finding, QaReport, Verdict
from sequantd.workflow.review.findings import acted_on, criterion_key, to_fix
from sequantd.workflow.state import State

WORST_FIRST: tuple[CriterionStatus, ...] = ("not_met", "pending", "met")


def judge(report: QaReport, state: State, iteration: int) -> QaVerdict:
    criteria = _assess(report, state)
    findings = report.findings
    statuses = {assessment.status for assessment in criteria}
    verdict: Verdict = report.verdict
    if "not_met" in statuses or any(map(acted_on, findings)):
        verdict = "AC_NOT_MET"
    elif "pending" in statuses and verdict != "AC_NOT_MET":
        verdict = "NEEDS_VERIFICATION"

    covered = {criterion_key(id) for f in findings if acted_on(f) for id in f.affected_criteria}
    described = {criterion.id: criterion.description for criterion in state.criteria}
    uncovered = tuple(
        Finding("requirement_gap", _unmet(a.id, described.get(a.id)), a.evidence, "fix_now", (a.id,))
        for a in criteria
        if a.status == "not_met" and criterion_key(a.id) not in covered
    )
    return QaVerdict(
        verdict=verdict,
        claimed=report.verdict,
        commit=state.tip.head,
        iteration=iteration,
        summary=report.summary,
        criteria=criteria,
        findings=findings + uncovered,
        suggestions=report.suggestions,
        red_checks=tuple(result.command for result in state.failed_checks),
    )


def fixable(review: QaVerdict) -> tuple[Finding, ...]:
    """What loop is given. A failing review that names nothing at all still has its summary."""
    if review.findings or review.verdict != "AC_NOT_MET":
        return to_fix(review.findings)
    return (Finding("requirement_gap", review.summary, "", "fix_now"),)


def reservations(state: State) -> tuple[str, ...]:
    """Why finished work cannot be called ready for merge."""
    doubts = [f"The check `{result.command}` fails, as it does on the base." for result in state.failed_checks]
    if state.current_review is None:
        doubts.append("No qa phase reviewed this code.")
    elif state.current_review.verdict == "NEEDS_VERIFICATION":
        pending = ", ".join(a.id for a in state.current_review.criteria if a.status == "pending")
        doubts.append(f"The review could not verify {pending or 'everything'}.")
    return tuple(doubts)


def _assess(report: QaReport, state: State) -> tuple[Assessment, ...]:
    """One entry per criterion, then any that the reviewer added. Silence about one is not a pass."""
    given: dict[str, Assessment] = {}
    for assessment in sorted(report.criteria, key=lambda a: WORST_FIRST.index(a.status)):
        given.setdefault(criterion_key(assessment.id), assessment)
    silent = Assessment("", "pending", "The review did not assess this.")
    if isinstance(report, BareVerdict) and report.verdict in ("READY_FOR_MERGE", "AC_MET_BUT_NOT_A_PLUS"):
        silent = Assessment("", "met", "None was given; the verdict says that all are met.")
    found = [(criterion.id, given.get(criterion_key(criterion.id), silent)) for criterion in state.criteria]
    known = {criterion_key(criterion.id) for criterion in state.criteria}
    added = (assessment for key, assessment in given.items() if key not in known)
    return (*(Assessment(id, a.status, a.evidence) for id, a in found), *added)


def _unmet(id: str, description: str | None) -> str:
    return f"{id} is not met: {description}" if description else f"{id} is not met."
