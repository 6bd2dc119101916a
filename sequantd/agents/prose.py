"""A report from an agent's plain text: a verdict line, a table, labelled lists, and `sequant`'s markers."""

import re
from typing import cast, get_args

from sequantd.text import excerpt
from sequantd.workflow import markers
from sequantd.workflow.reports import (
    Assessment,
    BareVerdict,
    ChangeReport,
    CriterionStatus,
    Finding,
    InspectionReport,
    ProposedCriterion,
    QaReport,
    Report,
    SpecReport,
    Verdict,
)

VERDICTS = "|".join(get_args(Verdict))
VERDICT = re.compile(rf"(?<![^\W_])verdict[\W_]*({VERDICTS})(?![^\W_]|_[A-Za-z])", re.I)
COMMENT = re.compile(r"<!--.*?-->", re.S)
ROW = re.compile(r"^\s*\|[\s*_]*([A-Za-z]+-?\d+(?:\.\d+)*)\b[^|\n]*\|(.*)", re.M)
STATUS = re.compile(r"[\W_]*(MET|NOT[_ ]MET|PARTIALLY[_ ]MET|PARTIAL|PENDING|N/A)\b", re.I)
BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?!\W*none\b)(.+)", re.I)
NOTHING = re.compile(r"\W*(none\b.*)?", re.I)
NOT_PROSE = re.compile(r"^\s*(\||.*\bverdict\W*(" + VERDICTS + r")|\W*commit subject\W*:).*", re.I | re.M)


def read_report(kind: type[Report], text: str, *, is_all_it_can: bool) -> Report | None:
    """Of an agent that could have made a proper report, only text that is clearly meant as one counts."""
    if kind is QaReport:
        return _review(text)
    if kind is InspectionReport:
        findings = _findings(text)
        return None if findings is None else InspectionReport(_summary(text), findings)
    if kind is SpecReport:
        recommended = markers.recommended(text) or _workflow(text)
        return _plan(text, recommended or ()) if recommended or (is_all_it_can and text.strip()) else None
    subjects = re.findall(r"^\W*commit subject\W*:[\s*_]*(.+)", markers.outside_code(text), re.I | re.M)
    return ChangeReport(_summary(text), subjects[-1].strip("` *") if subjects else "", markers.mutations(text))


def _review(text: str) -> QaReport | None:
    plain = re.sub(rf"`({VERDICTS})`|^ {{0,3}}>.*", r"\1", text, flags=re.I | re.M)  # a quotation is not its own word
    if not (said := VERDICT.findall(COMMENT.sub("", markers.outside_spans(plain)))):
        return None
    criteria = tuple(filter(None, (_assessment(*row) for row in ROW.findall(markers.outside_code(text)))))
    suggestions = _listed(text, "suggestions?") or ()
    kind = QaReport if criteria else BareVerdict
    return kind(cast(Verdict, said[-1].upper()), _summary(text), criteria, _findings(text) or (), suggestions)


def _assessment(id: str, rest: str) -> Assessment | None:
    cells = [cell.strip() for cell in re.split(r"(?<!\\)\|", rest)]
    for at in reversed(range(len(cells))):
        found = STATUS.match(cells[at])
        if found and (found[1].isupper() or not cells[at][found.end() :].strip("*_ ")):  # not "Met by test_x"
            word = found[1].upper()
            status: CriterionStatus = "met" if word == "MET" else "pending" if word in ("PENDING", "N/A") else "not_met"
            return Assessment(id, status, " ".join(filter(None, cells[at + 1 :] or cells[:at])))
    return None


def _findings(text: str) -> tuple[Finding, ...] | None:
    """None if it does not speak of any, not even to say that there are none."""
    marked, prose = markers.gaps(text), _listed(text, "issues?|gaps?")
    if marked is None and prose is None:
        return None
    found = (*(marked or ()), *(Finding("requirement_gap", gap, "", "fix_now") for gap in prose or ()))
    first: dict[str, Finding] = {}
    for finding in found:
        first.setdefault(finding.description.strip().lower(), finding)
    return tuple(first.values())


def _plan(text: str, phases: tuple[str, ...]) -> SpecReport:
    listed = (re.match(r"[*_]*(AC-\d+)[*_:\s]+(.+)", item) for item in _listed(text, "(acceptance )?criteria") or ())
    criteria = tuple(ProposedCriterion(found[1], found[2]) for found in listed if found)
    return SpecReport(markers.without_markers(text), criteria, _listed(text, "blocking questions?") or (), phases)


def _workflow(text: str) -> tuple[str, ...]:
    lines = re.findall(r"^#+ Recommended Workflow\s+\*\*Phases:?\*\*:?(.*)", markers.outside_code(text), re.I | re.M)
    return tuple(re.findall(r"[a-z]+(?:-[a-z]+)*", lines[-1].lower())) if lines else ()


def _listed(text: str, label: str) -> tuple[str, ...] | None:
    """The bullets under the last bold label or heading of that name."""
    opening = rf"^[ \t]*(?:#+ |(?=\*\*))[^\w\n]*(?:{label})[ \t*:]*(?P<rest>(?<=[*: ])[Nn]one.*)?$"
    prose = COMMENT.sub("", markers.outside_code(text))
    if not (found := list(re.finditer(opening, prose, re.I | re.M))):
        return None
    items: list[str] = []
    for line in prose[found[-1].end() :].splitlines():
        if bullet := BULLET.fullmatch(line):
            items.append(bullet[1].strip())
        elif line.startswith((" ", "\t")) and items:
            items[-1] = f"{items[-1]} {line.strip()}".strip()
        elif not NOTHING.fullmatch(line):
            break
    return tuple(items)


def _summary(text: str) -> str:
    """What it says under a Summary label, or else all that is not code, a table or meant for us."""
    prose = NOT_PROSE.sub("", COMMENT.sub("", markers.outside_code(text)))
    labelled = re.findall(
        r"^(?:#+ |\*\*)Summary[*:]*\s*(.+?)(?=^#|^\*\*[\w ]+[*:]{2,3}\s*$|\Z)", prose, re.I | re.M | re.S
    )
    return excerpt(re.sub(r"\n{3,}", "\n\n", labelled[-1] if labelled else prose))
