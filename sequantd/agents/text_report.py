"""Parses a report out of an agent's plain text, for when it gave no structured one.

It understands a verdict line, a table of criteria, labelled lists, and `sequant`'s markers.
"""

import re
from typing import Any, cast, get_args

import msgspec

from sequantd.agents.text_outcome import Declared, declared_outcome
from sequantd.markdown import markers
from sequantd.markdown.criteria import split_evidence
from sequantd.model.reports import (
    Assessment,
    BareVerdict,
    ChangedTest,
    ChangeReport,
    CriterionStatus,
    Finding,
    GapAction,
    GapCategory,
    InspectionReport,
    ProposedCriterion,
    QaReport,
    Report,
    ReportWithOutcome,
    SpecReport,
    TriageReport,
    Verdict,
    has_outcome,
    with_only_outcome,
)
from sequantd.model.value import Value
from sequantd.text import excerpt
from sequantd.workflow.review.verdicts import WORST_FIRST

VERDICTS = "|".join(get_args(Verdict))
# `\b` will not do for the ends, since Markdown's `__Verdict__` has underscores there.
VERDICT = re.compile(rf"(?<![^\W_])verdict[\W_]*({VERDICTS})(?![^\W_]|_[A-Za-z])", re.I)
VERDICT_IN_CODE_OR_QUOTATION = re.compile(rf"`({VERDICTS})`|^ {{0,3}}>.*", re.I | re.M)

# A table row whose first cell begins with an ID. The groups are the ID and the other cells.
CRITERION_ROW = re.compile(r"^[ \t]*\|[ \t*_]*([A-Za-z]+-?\d+(?:\.\d+)*)\b[^|\n]*\|(.*)", re.M)
CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
STATUS = re.compile(r"[\W_]*(MET|NOT[_ ]MET|PARTIALLY[_ ]MET|PARTIAL|PENDING|N/A)\b", re.I)
STATUSES: dict[str, CriterionStatus] = {"MET": "met", "PENDING": "pending", "N/A": "pending"}  # any other is not met
SAME_REASON = re.compile(r"^[*`]*SAME_REASON\b[*`:.,\s-]*")
LETTER_OR_DIGIT = re.compile(r"[^\W_]")

LIST_ITEM = re.compile(r"\s*(?:[-*+]|(?:#+ |\*\*)?\d+[.)])\s+(.+)")  # also `### 1. text` and `**1. text**`
END_OF_LIST = re.compile(
    r"#"  # a heading
    r"|\*\*[^*]+\*\*:?\s*$"  # a bold label
    r"|\|"  # a table
    r"|\W*(verdict|summary|suggestions|commit subject)\b",
    re.I,
)
# An item that only says that the list is empty, such as "None" or "No blocking issues found".
EMPTY_ITEM = re.compile(
    r"\W*("
    r"none\b(?! of).*|n/?a|nothing"
    r"|no (\w+ ){0,2}(issues?|gaps?|questions?|findings?|suggestions?)( \w+){0,2}"
    r")?\W*",
    re.I,
)
PROPOSED_CRITERION = re.compile(r"[*_]*(AC-\d+)[*_:\s]+(.+)")
CHANGED_TEST = re.compile(
    r"(?P<name>.+?)[:\s]\W{0,8}?_{0,2}(?P<negation>NOT[_ -]|UN)?"
    r"((?-i:INTENDED)|intended(?! \w))"  # in small letters and with more words, it may be part of the name
    r"_{0,2}\W*(?P<reason>.*)",
    re.I,
)
RECOMMENDED_WORKFLOW = re.compile(r"^#+ Recommended Workflow\s+\*\*Phases:?\*\*:?(.*)", re.I | re.M)
PHASE_NAME = re.compile(r"[a-z]+(?:-[a-z]+)*")
COMMIT_SUBJECT = re.compile(r"^[^\w\n]*commit subject\W*:[\s*_]*(.+)", re.I | re.M)
PR_TITLE = re.compile(r"^[^\w\n]*pull request title\W*:[\s*_]*(.+)", re.I | re.M)
# The heading or bold label of a longer part of a change's report.
CHANGE_LABEL = re.compile(r"^(?:#+ |\*\*)(commit body|reply|pull request description)[*:]*[ \t]*$", re.I | re.M)

# A line that is a table row, or gives the verdict, the commit subject or the title.
NOT_PROSE = re.compile(
    rf"^[ \t]*+(\||.*\bverdict\W*({VERDICTS})|[^\w\n]*(commit subject|pull request title)\W*:).*", re.I | re.M
)
SUMMARY_SECTION = re.compile(
    r"^(?:#+ |\*\*)Summary[*:]*\s*(.+?)"
    r"(?=^#|^\*\*[\w ]+[*:]{2,3}\s*$|\Z)",  # up to the next heading or bold label
    re.I | re.M | re.S,
)


class _LenientGap(Value, rename="camel"):
    """A `markers.Gap` that needs only its description, so that a mistake in another field loses no finding."""

    description: str
    category: Any = None
    evidence: str | None = None
    recommended_action: Any = None
    affected_acs: tuple[str, ...] | None = None
    non_goal: bool | None = None

    def to_finding(self) -> Finding:
        category: GapCategory = "requirement_gap"
        if self.category in get_args(GapCategory):
            category = self.category
        action: GapAction = "fix_now"
        if self.recommended_action in get_args(GapAction):
            action = self.recommended_action
        return Finding(category, self.description, self.evidence or "", action, self.affected_acs or (), self.non_goal)


class _LenientGapsMarker(Value):
    findings: tuple[_LenientGap, ...]


def parse_report(kind: type[Report], text: str, *, text_only: bool) -> Report | None:
    """Parses the text as a report of this kind. Returns None if it is not one.

    `text_only` says that the agent cannot give structured reports, so any text of its counts as a plan. From other
    agents, a plan counts only if it recommends phases.
    """
    declared = declared_outcome(text)
    if declared and has_outcome(kind):
        return _with_outcome(kind, text, declared)
    try:
        if kind is QaReport:
            return _qa_report(text)
        if kind is InspectionReport:
            return _inspection_report(text)
        if kind is TriageReport:
            return _triage_report(text)
    except msgspec.DecodeError:  # a review whose findings cannot be read must not pass as one without any
        return None
    if kind is SpecReport:
        plan = _spec_report(text)
        if plan.phases or (text_only and text.strip()):
            return plan
        return None
    return _change_report(text)


def _with_outcome(kind: type[ReportWithOutcome], text: str, declared: Declared) -> Report | None:
    """An inspection keeps its findings, since the run may go on after its `not_needed`."""
    if not declared.evidence:
        return None
    report = with_only_outcome(kind, declared.outcome, declared.evidence)
    if not isinstance(report, InspectionReport):
        return report
    try:
        return msgspec.structs.replace(report, findings=_findings(text) or ())
    except msgspec.DecodeError:
        return None


def _change_report(text: str) -> ChangeReport:
    without_lines = PR_TITLE.sub("", COMMIT_SUBJECT.sub("", text))
    start, *labelled = CHANGE_LABEL.split(without_lines)
    parts = {label.lower(): part.strip() for label, part in zip(labelled[::2], labelled[1::2], strict=True)}
    return ChangeReport(
        summary=_summary(start),
        commit_subject=_last_line(COMMIT_SUBJECT, text),
        mutations=markers.mutations(text),
        commit_body=_prose(parts.get("commit body", "")).strip(),
        pr_title=_last_line(PR_TITLE, text),
        pr_description=markers.without_markers(parts.get("pull request description", "")),
        reply=markers.without_markers(parts.get("reply", "")),
    )


def _qa_report(text: str) -> QaReport | None:
    verdict = _last_verdict(text)
    if verdict is None:
        return None
    criteria = _assessments(text)
    findings = _findings(text) or ()
    suggestions = _items_under(text, "suggestions?") or ()
    changed_tests = _changed_tests(text)
    if not criteria:
        return BareVerdict(verdict, _summary(text), criteria, findings, suggestions, changed_tests)
    return QaReport(verdict, _summary(text), criteria, findings, suggestions, changed_tests)


def _changed_tests(text: str) -> tuple[ChangedTest, ...]:
    changed = []
    for item in _items_under(text, "changed tests?") or ():
        found = CHANGED_TEST.fullmatch(item)
        if found:
            changed.append(ChangedTest(found["name"].strip("`*: "), not found["negation"], found["reason"]))
    return tuple(changed)


def _inspection_report(text: str) -> InspectionReport | None:
    findings = _findings(text)
    if findings is None:
        return None
    return InspectionReport(_summary(text), findings)


def _triage_report(text: str) -> TriageReport | None:
    payloads = markers.payloads(text, markers.TRIAGE_MARKER)
    if not payloads:
        return None
    return msgspec.json.decode(payloads[-1], type=TriageReport)


def _spec_report(text: str) -> SpecReport:
    criteria = []
    for item in _items_under(text, "(acceptance )?criteria") or ():
        found = PROPOSED_CRITERION.match(item)
        if found:
            description, evidence = split_evidence(found[2])
            criteria.append(ProposedCriterion(found[1], description, evidence))
    questions = _items_under(text, "blocking questions?") or ()
    phases = markers.recommended_phases(text) or _phases_in_prose(text)
    return SpecReport(markers.without_markers(text), tuple(criteria), questions, phases)


def _last_verdict(text: str) -> Verdict | None:
    """The last verdict that the agent gives itself, outside quotations, code and comments."""
    # This drops quotations, and unwraps a code span that holds only a verdict so that it survives the next step.
    own_words = VERDICT_IN_CODE_OR_QUOTATION.sub(r"\1", text)
    verdicts = VERDICT.findall(markers.without_comments(markers.without_code(own_words)))
    if not verdicts:
        return None
    return cast(Verdict, verdicts[-1].upper())


def _assessments(text: str) -> tuple[Assessment, ...]:
    assessments = []
    for id, other_cells in CRITERION_ROW.findall(markers.without_code_blocks(text)):
        cells = [cell.strip() for cell in CELL_SEPARATOR.split(other_cells)]
        assessment = _assessment(id, cells)
        if assessment:
            assessments.append(assessment)
    return tuple(assessments)


def _assessment(id: str, cells: list[str]) -> Assessment | None:
    """Reads one table row. Of several statuses the worst counts, and a criterion without any is pending."""
    columns = _status_columns(cells)
    for status in WORST_FIRST:
        if status in columns:
            column = columns[status]
            evidence = _join_cells(cells[column + 1 :] or cells[:column])
            return Assessment(id, status, SAME_REASON.sub("", evidence), bool(SAME_REASON.match(evidence)))
    if id.upper().startswith("AC"):
        return Assessment(id, "pending", _join_cells(cells))
    return None  # a row of some other table


def _status_columns(cells: list[str]) -> dict[CriterionStatus, int]:
    """The statuses in a row, each with its last column.

    Cells that hold only a status come first. Without any, a cell counts if it starts with a status in capitals.
    """
    whole_cells: dict[CriterionStatus, int] = {}
    prefixes: dict[CriterionStatus, int] = {}
    for column, cell in enumerate(cells):
        match = STATUS.match(cell)
        if not match:
            continue
        status = STATUSES.get(match[1].upper(), "not_met")
        if not LETTER_OR_DIGIT.search(cell, match.end()):
            whole_cells[status] = column
        elif match[1].isupper():
            prefixes[status] = column
    return whole_cells or prefixes


def _join_cells(cells: list[str]) -> str:
    return " ".join(cell for cell in cells if cell)


def _findings(text: str) -> tuple[Finding, ...] | None:
    """The findings in the last marker and in the list of issues, each once. None if the text has neither.

    Raises `DecodeError` if the marker cannot be read at all.
    """
    payloads = markers.payloads(text, markers.GAPS_MARKER)
    listed = _items_under(text, "issues?|gaps?")
    if not payloads and listed is None:
        return None

    findings = []
    if payloads:
        marker = msgspec.json.decode(payloads[-1], type=_LenientGapsMarker)
        findings += [gap.to_finding() for gap in marker.findings]
    if listed:
        findings += [Finding("requirement_gap", description, "", "fix_now") for description in listed]

    by_description: dict[str, Finding] = {}
    for finding in findings:
        by_description.setdefault(finding.description.strip().lower(), finding)
    return tuple(by_description.values())


def _phases_in_prose(text: str) -> tuple[str, ...]:
    lines = RECOMMENDED_WORKFLOW.findall(markers.without_code_blocks(text))
    if not lines:
        return ()
    return tuple(PHASE_NAME.findall(lines[-1].lower()))


def _last_line(label: re.Pattern[str], text: str) -> str:
    """What follows the label on the last line that has it."""
    found: list[str] = label.findall(markers.without_code_blocks(text))
    if not found:
        return ""
    return found[-1].strip("` *")


def _items_under(text: str, title_pattern: str) -> tuple[str, ...] | None:
    """The list items under the last heading or bold label with this title, or None if there is no such title."""
    heading_pattern = (
        r"^[ \t]*(?:#+ |(?=\*\*))[^\w\n]*"  # the start of a heading or of bold text
        rf"(?:{title_pattern})[ \t*:]*"
        r"(?:(?<=[*: ])none.*)?$"  # as in `**Issues:** None`
    )
    prose = _prose(text)
    headings = list(re.finditer(heading_pattern, prose, re.I | re.M))
    if not headings:
        return None

    items: list[str] = []
    for line in prose[headings[-1].end() :].splitlines():
        item = LIST_ITEM.fullmatch(line)
        if item:
            items.append(item[1].strip())
        elif END_OF_LIST.match(line):
            break
        elif items and line.startswith((" ", "\t")):
            items[-1] = f"{items[-1]} {line.strip()}".strip()
    return tuple(item for item in items if not EMPTY_ITEM.fullmatch(item))


def _summary(text: str) -> str:
    """The last section titled Summary, or else all of the text's prose."""
    summary = NOT_PROSE.sub("", _prose(text))
    sections = SUMMARY_SECTION.findall(summary)
    if sections:
        summary = sections[-1]
    return excerpt(re.sub(r"\n{3,}", "\n\n", summary))


def _prose(text: str) -> str:
    return markers.without_comments(markers.without_code_blocks(text))
