"""The sections of a pull request or a comment that say what was found, and how."""

from collections.abc import Iterable, Mapping

from sequantd.forge.render.markup import block, code, line, marker, output
from sequantd.markdown.markers import GAPS_MARKER, MUTATION_MARKER, Gap, GapsMarker, MutationMarker
from sequantd.model.events import GateClosed, QaVerdict, TestsTried
from sequantd.model.reports import Finding
from sequantd.text import clip
from sequantd.workflow.review.mutations import Classified
from sequantd.workflow.state import Inspection, State

SIGNS = {"met": "✅", "not_met": "❌", "pending": "⏳"}
OUTPUT_CHARACTERS = 3000
MARKED = 20  # findings in a marker, which is never clipped


def section(heading: str, text: str) -> str:
    return f"## {heading}\n\n{text}" if text.strip() else ""


def checks(state: State) -> str:
    if not state.current_checks:
        return "No checks ran: none are configured for this repository."
    editing = {edit.command for edit in state.evidence.checks.edits} if state.evidence.checks else set()
    rows = []
    for result in state.current_checks:
        if not result.passed:
            rows.append(f"- ❌ {code(result.command)} {result.outcome}, and fails on the base")
        elif result.command in editing:
            rows.append(f"- ✅ {code(result.command)} passed. It changes tracked files, as it does on the base")
        else:
            rows.append(f"- ✅ {code(result.command)} passed")
    return "\n".join([f"On {code(state.tip.head[:12])}:\n", *rows])


def criteria(state: State, review: QaVerdict | None) -> str:
    described = {criterion.id: criterion.description for criterion in state.criteria}
    if review is None:
        return "\n".join(f"- ⏳ **{line(id)}** {line(text)} (not reviewed)" for id, text in described.items())
    return "\n".join(
        f"- {SIGNS[a.status]} **{line(a.id)}** {line(described.get(a.id, ''))}{_evidence(a.evidence)}"
        for a in review.criteria
    )


def findings(found: Iterable[Finding]) -> str:
    return "\n".join(map(_finding, found))


def tests_on_old_source(tried: TestsTried, private: Mapping[str, str]) -> str:
    if not tried.results:
        return "The new tests could not be tried on the old source: setup failed there."
    tests = ", ".join(map(code, tried.tests[:10])) + ", and more" * (len(tried.tests) > 10)
    parts = [f"The checks were also run on the old source, with this branch's {tests}."]
    if not tried.red:
        parts.append(
            f"⚠️ They passed there too ({code('test_gap')}): these tests do not show that the change is needed."
        )
    for result in tried.red:
        said = result.output
        for path, shown in private.items():
            said = said.replace(path, shown)
        if tried.red_anyway is None:
            parts.append(f"⚠️ {code(result.command)} {result.outcome} there, and could not be tried without them:")
        elif result.command in tried.red_anyway:
            parts.append(f"⚠️ {code(result.command)} {result.outcome} there, but also fails without them:")
        else:
            parts.append(f"✅ {code(result.command)} {result.outcome} there, and passes with the change:")
        parts.append(output(said or "(no output)", OUTPUT_CHARACTERS))
    return "\n\n".join(parts)


def mutations(classified: list[Classified]) -> str:
    rows = [
        f"- **{line(each.ac)}** {line(each.mutation)}, caught by {code(each.failed_test)} ({code(kind)})"
        for each, kind in classified
    ]
    marks = (
        marker(MUTATION_MARKER, MutationMarker(each.ac, each.mutation, each.failed_test)) for each, _ in classified
    )
    return (
        "\n".join(["As their authors report them. The daemon did not run these.\n", *rows, "", *marks]) if rows else ""
    )


def inspection(seen: Inspection) -> str:
    """What had to be fixed has been by now, and qa has looked at that."""
    left = (each for each in seen.findings if each.recommended_action != "fix_now" or each.non_goal)
    return section(
        seen.phase.replace("-", " ").capitalize(), f"{block(seen.summary, 4000)}\n\n{findings(left)}".strip()
    )


def gate(report: GateClosed) -> str:
    passes = f"{report.passes} {'pass' if report.passes == 1 else 'passes'}"
    head = (
        f"{'✅ Passed' if report.ready else '❌ Not passed'} ({code(report.reason)}) under the policy "
        f"{code(report.policy)}, with the verdict {code(report.verdict or 'none')}, after {passes} and "
        f"{report.tokens:,} tokens."
    )
    lists = (("Fixed", report.fixed), ("Remaining", report.remaining))
    shown = (
        f"**{label}**\n\n" + "\n".join(_finding(each, brief=label == "Fixed") for each in found)
        for label, found in lists
        if found
    )
    return section("Ready gate", "\n\n".join([head, *shown]))


def gaps_marker(found: tuple[Finding, ...]) -> str:
    gaps = (
        Gap(
            f.category,
            clip(f.description, 200),
            clip(f.evidence, 200) or "None given.",
            f.recommended_action,
            f.affected_criteria[:5],
            f.non_goal,
        )
        for f in found[:MARKED]
    )
    return marker(GAPS_MARKER, GapsMarker(tuple(gaps)))


def _finding(finding: Finding, *, brief: bool = False) -> str:
    tags = [finding.category, finding.recommended_action, *(["non-goal"] if finding.non_goal else [])]
    rest = f" ({', '.join(map(code, tags))}){_evidence(finding.evidence)}"
    return f"- {line(finding.description)}{'' if brief else rest}"


def _evidence(text: str) -> str:
    return f"\n  - Evidence: {line(text)}" if text.strip() else ""
