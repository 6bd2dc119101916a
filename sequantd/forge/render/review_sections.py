"""The sections of a pull request or a comment that give the checks, the criteria and what the reviews have found."""

from collections.abc import Iterable, Sequence

from sequantd.forge.render.markup import block, code, line, marker, section
from sequantd.markdown.markers import GAPS_MARKER, MUTATION_MARKER, Gap, GapsMarker, MutationMarker
from sequantd.model.events import GateClosed, QaVerdict
from sequantd.model.reports import Finding
from sequantd.text import clip
from sequantd.workflow.evidence.checks import failure_of
from sequantd.workflow.evidence.mutations import ClassifiedMutation
from sequantd.workflow.state import Inspection, State

STATUS_ICONS = {"met": "✅", "not_met": "❌", "pending": "⏳"}
SUMMARY_CHARACTERS = 8000
MAX_MARKED_FINDINGS = 20  # a marker is never clipped, so it must be short


def checks(state: State) -> str:
    """List the checks on the head, with how each ended."""
    if not state.current_checks:
        return "No checks ran: none are configured for this repository."
    assert state.evidence.checks
    editing = {edit.command for edit in state.evidence.checks.edits}
    rows = [f"On {code(state.tip.head[:12])}:\n"]
    for result in state.current_checks:
        if not result.passed and failure_of(state, result).flaky:
            rows.append(f"- ❌ {code(result.command)} {result.outcome}, for other tests each time it ran")
        elif not result.passed:
            rows.append(f"- ❌ {code(result.command)} {result.outcome}, and fails on the base")
        elif result.command in editing:
            rows.append(f"- ✅ {code(result.command)} passed. It changes tracked files, as it does on the base")
        else:
            rows.append(f"- ✅ {code(result.command)} passed")
    return "\n".join(rows)


def criteria(state: State, review: QaVerdict | None) -> str:
    """List the acceptance criteria, with the review's verdict on each."""
    descriptions = {criterion.id: criterion.description for criterion in state.criteria}
    if not state.criteria_are_proposed:  # or else the heading says so
        descriptions |= {each.id: f"(proposed) {each.description}" for each in state.proposed_criteria}
    if review is None:
        return "\n".join(f"- ⏳ **{line(id)}** {line(text)} (not reviewed)" for id, text in descriptions.items())
    rows = []
    for assessment in review.criteria:
        icon = STATUS_ICONS[assessment.status]
        description = line(descriptions.get(assessment.id, ""))
        rows.append(f"- {icon} **{line(assessment.id)}** {description}{_evidence(assessment.evidence)}")
    return "\n".join(rows)


def criteria_heading(state: State) -> str:
    if state.criteria_are_proposed:
        return "Proposed acceptance criteria"
    return "Acceptance criteria"


def coverage(review: QaVerdict) -> str:
    """Return the line with which `sequant` counts the criteria that are met."""
    met = sum(assessment.status == "met" for assessment in review.criteria)
    return f"AC coverage: {met}/{len(review.criteria)} met"


def findings(found: Iterable[Finding]) -> str:
    """List findings, each with its category, its recommended action and its evidence."""
    rows = []
    for finding in found:
        tags = [code(finding.category), code(finding.recommended_action)]
        if finding.non_goal:
            tags.append(code("non-goal"))
        rows.append(f"- {line(finding.description)} ({', '.join(tags)}){_evidence(finding.evidence)}")
    return "\n".join(rows)


def suggestions(review: QaVerdict) -> str:
    return section("Suggestions", "\n".join(f"- {line(text)}" for text in review.suggestions))


def left_out(state: State) -> str:
    """Return the section that lists what the agent was not given of the issue."""
    return section("Not shown to the agent", "\n".join(f"- {line(what)}" for what in state.run.left_out))


def mutations(classified: Sequence[ClassifiedMutation]) -> str:
    """List the mutations that were reported, with a marker for each."""
    if not classified:
        return ""
    rows = []
    markers = []
    for each, kind in classified:
        rows.append(f"- **{line(each.ac)}** {line(each.mutation)}, caught by {code(each.failed_test)} ({code(kind)})")
        markers.append(marker(MUTATION_MARKER, MutationMarker(each.ac, each.mutation, each.failed_test)))
    return "\n".join(["As their authors report them. The daemon did not run these.\n", *rows, "", *markers])


def inspection(report: Inspection) -> str:
    """Return an inspection's section. It leaves out what had to be fixed, since qa has by now reviewed the fixes."""
    remaining = [each for each in report.findings if each.recommended_action != "fix_now" or each.non_goal]
    heading = report.phase.replace("-", " ").capitalize()
    return section(heading, f"{block(report.summary, 4000)}\n\n{findings(remaining)}".strip())


def gate(report: GateClosed) -> str:
    """Return the ready gate's section."""
    result = "❌ Not passed"
    if report.ready:
        result = "✅ Passed"
    passes = f"{report.passes} passes"
    if report.passes == 1:
        passes = "1 pass"
    parts = [
        f"{result} ({code(report.reason)}) under the policy {code(report.policy)}, "
        f"with the verdict {code(report.verdict or 'none')}, after {passes} and {report.tokens:,} tokens."
    ]
    if report.fixed:
        parts += ["**Fixed**", "\n".join(f"- {line(finding.description)}" for finding in report.fixed)]
    if report.remaining:
        parts += ["**Remaining**", findings(report.remaining)]
    return section("Ready gate", "\n\n".join(parts))


def gaps_marker(found: tuple[Finding, ...]) -> str:
    """Return the marker that holds findings for other tools to read."""
    gaps = (
        Gap(
            "repository_gap" if finding.category == "description_gap" else finding.category,  # `sequant` has no such
            description=clip(finding.description, 200),
            evidence=clip(finding.evidence, 200) or "None given.",
            recommended_action=finding.recommended_action,
            affected_acs=finding.affected_criteria[:5],
            non_goal=finding.non_goal,
        )
        for finding in found[:MAX_MARKED_FINDINGS]
    )
    return marker(GAPS_MARKER, GapsMarker(tuple(gaps)))


def _evidence(text: str) -> str:
    if not text.strip():
        return ""
    return f"\n  - Evidence: {line(text)}"
