"""What a review amounts to. The reviewer's verdict can be lowered here, never raised."""

from msgspec.structs import replace

from sequantd.model.events import QaVerdict
from sequantd.model.reports import Assessment, BareVerdict, CriterionStatus, Finding, QaReport, Verdict
from sequantd.workflow.evidence.base_tests import unintended_findings
from sequantd.workflow.evidence.checks import why_left_red
from sequantd.workflow.evidence.wording import counted
from sequantd.workflow.review.findings import criterion_key, findings_to_fix, needs_action
from sequantd.workflow.state import State

WORST_FIRST: tuple[CriterionStatus, ...] = ("not_met", "pending", "met")


def judge(report: QaReport, state: State, iteration: int) -> QaVerdict:
    """Return the verdict that counts for a report: an unmet criterion or a finding to fix fails it."""
    criteria = _assess(report, state)
    findings = report.findings + unintended_findings(state.current_base_tests, report.changed_tests)
    statuses = {assessment.status for assessment in criteria}
    verdict: Verdict = report.verdict
    if "not_met" in statuses or any(map(needs_action, findings)):
        verdict = "AC_NOT_MET"
    elif "pending" in statuses and verdict != "AC_NOT_MET":
        verdict = "NEEDS_VERIFICATION"

    return QaVerdict(
        verdict=verdict,
        claimed=report.verdict,
        commit=state.tip.head,
        iteration=iteration,
        summary=report.summary,
        criteria=criteria,
        findings=findings + _findings_for_unmet(criteria, findings, state),
        suggestions=report.suggestions,
        red_checks=tuple(result.command for result in state.failed_checks),
        changed_tests=report.changed_tests,
    )


def fixable(review: QaVerdict) -> tuple[Finding, ...]:
    """Return the findings that loop is given. A failing review that names none still has its summary."""
    if review.findings or review.verdict != "AC_NOT_MET":
        return findings_to_fix(review.findings)
    return (Finding("requirement_gap", review.summary, "", "fix_now"),)


def reservations(state: State) -> tuple[str, ...]:
    """Return why finished work cannot be called ready for merge."""
    doubts = []
    base_tests = state.current_base_tests
    if base_tests and base_tests.broken.count:
        broken = counted(base_tests.broken.count, "test")
        doubts.append(f"The change breaks {broken} of the base, which the commit has edited or no longer runs.")
    doubts += [f"The check `{result.command}` {why_left_red(state, result)}." for result in state.failed_checks]
    if state.current_review is None:
        doubts.append("No qa phase reviewed this code.")
    elif state.current_review.verdict == "NEEDS_VERIFICATION":
        pending = ", ".join(a.id for a in state.current_review.criteria if a.status == "pending")
        doubts.append(f"The review could not verify {pending or 'everything'}.")
    return tuple(doubts)


def _assess(report: QaReport, state: State) -> tuple[Assessment, ...]:
    """Return one assessment for each criterion, then any that the reviewer added. Silence about one is not a pass."""
    given: dict[str, Assessment] = {}
    for assessment in sorted(report.criteria, key=lambda a: WORST_FIRST.index(a.status)):
        given.setdefault(criterion_key(assessment.id), assessment)
    silent = Assessment("", "pending", "The review did not assess this.")
    if isinstance(report, BareVerdict) and report.verdict in ("READY_FOR_MERGE", "AC_MET_BUT_NOT_A_PLUS"):
        silent = Assessment("", "met", "None was given; the verdict says that all are met.")

    assessments = []
    for criterion in state.criteria:
        assessment = given.get(criterion_key(criterion.id), silent)
        assessments.append(replace(assessment, id=criterion.id))
    known = {criterion_key(criterion.id) for criterion in state.criteria}
    assessments += [assessment for key, assessment in given.items() if key not in known]
    return tuple(assessments)


def _findings_for_unmet(
    assessments: tuple[Assessment, ...], findings: tuple[Finding, ...], state: State
) -> tuple[Finding, ...]:
    """Return a finding for each unmet criterion that no finding covers, so that loop hears of it."""
    covered: set[str] = set()
    for finding in findings:
        if needs_action(finding):
            covered.update(criterion_key(criterion) for criterion in finding.affected_criteria)

    descriptions = {criterion.id: criterion.description for criterion in state.criteria}
    added = []
    for assessment in assessments:
        if assessment.status != "not_met" or criterion_key(assessment.id) in covered:
            continue
        text = f"{assessment.id} is not met."
        if descriptions.get(assessment.id):
            text = f"{assessment.id} is not met: {descriptions[assessment.id]}"
        added.append(Finding("requirement_gap", text, assessment.evidence, "fix_now", (assessment.id,)))
    return tuple(added)
