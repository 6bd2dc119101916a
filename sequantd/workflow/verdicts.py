"""What a review amounts to. The reviewer's verdict can be lowered here, never raised."""

import re

from sequantd.workflow.events import QaVerdict
from sequantd.workflow.reports import Assessment, Finding, QaReport, Verdict
from sequantd.workflow.state import State

WORST_FIRST = ("not_met", "pending", "met")


def judge(report: QaReport, state: State, iteration: int) -> QaVerdict:
    criteria = _assess(report, state)
    statuses = {assessment.status for assessment in criteria}
    verdict: Verdict = report.verdict
    if "not_met" in statuses or any(map(_acted_on, report.findings)):
        verdict = "AC_NOT_MET"
    elif "pending" in statuses and verdict != "AC_NOT_MET":
        verdict = "NEEDS_VERIFICATION"

    covered = {_key(id) for f in report.findings if _acted_on(f) for id in f.affected_criteria}
    described = {criterion.id: criterion.description for criterion in state.criteria}
    uncovered = tuple(
        Finding("requirement_gap", _unmet(a.id, described.get(a.id)), a.evidence, "fix_now", (a.id,))
        for a in criteria
        if a.status == "not_met" and _key(a.id) not in covered
    )
    return QaVerdict(
        verdict=verdict,
        claimed=report.verdict,
        commit=state.work.tip.head,
        iteration=iteration,
        summary=report.summary,
        criteria=criteria,
        findings=report.findings + uncovered,
        suggestions=report.suggestions,
        red_checks=tuple(result.command for result in state.red),
    )


def fixable(review: QaVerdict) -> tuple[Finding, ...]:
    """What loop is given. A failing review that names nothing to fix still has its summary."""
    named = tuple(f for f in review.findings if f.recommended_action == "fix_now" and not f.non_goal)
    return named or (Finding("requirement_gap", review.summary, "", "fix_now"),)


def questions(review: QaVerdict) -> tuple[str, ...]:
    asked = (f for f in review.findings if f.recommended_action == "pause_for_human" and not f.non_goal)
    return tuple(finding.description for finding in asked)


def reservations(state: State) -> tuple[str, ...]:
    """Why finished work cannot be called ready for merge."""
    doubts = [f"The check `{result.command}` fails, as it does on the base." for result in state.red]
    if state.review is None:
        doubts.append("No qa phase reviewed this code.")
    elif state.review.verdict == "NEEDS_VERIFICATION":
        pending = ", ".join(a.id for a in state.review.criteria if a.status == "pending")
        doubts.append(f"The review could not verify {pending or 'everything'}.")
    return tuple(doubts)


def _assess(report: QaReport, state: State) -> tuple[Assessment, ...]:
    """One entry per criterion, then any that the reviewer added. Silence about one is not a pass."""
    given: dict[str, Assessment] = {}
    for assessment in sorted(report.criteria, key=lambda a: WORST_FIRST.index(a.status)):
        given.setdefault(_key(assessment.id), assessment)
    silent = Assessment("", "pending", "The review did not assess this.")
    found = [(criterion.id, given.get(_key(criterion.id), silent)) for criterion in state.criteria]
    known = {_key(criterion.id) for criterion in state.criteria}
    added = (assessment for key, assessment in given.items() if key not in known)
    return (*(Assessment(id, a.status, a.evidence) for id, a in found), *added)


def _acted_on(finding: Finding) -> bool:
    return finding.recommended_action != "document" and not finding.non_goal


def _unmet(id: str, description: str | None) -> str:
    return f"{id} is not met: {description}" if description else f"{id} is not met."


def _key(id: str) -> str:
    """`AC-1`, `ac1` and `AC 1` are the same criterion."""
    return re.sub(r"[\s_*:-]", "", id).upper()
