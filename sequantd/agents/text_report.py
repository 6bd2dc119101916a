"""A report from an agent's plain text: a verdict line, a table, labelled lists, and `sequant`'s markers."""

import re
from typing import Any, cast, get_args

import msgspec

from sequantd.markdown import markers
from sequantd.model.reports import (
    Assessment,
    BareVerdict,
    ChangeReport,
    CriterionStatus,
    Finding,
    GapAction,
    GapCategory,
    InspectionReport,
    ProposedCriterion,
    QaReport,
    Report,
    SpecReport,
    Verdict,
)
from sequantd.model.value import Value
from sequantd.text import excerpt
from sequantd.workflow.review.verdicts import WORST_FIRST

VERDICTS = "|".join(get_args(Verdict))
VERDICT = re.compile(rf"(?<![^\W_])verdict[\W_]*({VERDICTS})(?![^\W_]|_[A-Za-z])", re.I)
ROW = re.compile(r"^[ \t]*\|[ \t*_]*([A-Za-z]+-?\d+(?:\.\d+)*)\b[^|\n]*\|(.*)", re.M)
STATUS = re.compile(r"[\W_]*(MET|NOT[_ ]MET|PARTIALLY[_ ]MET|PARTIAL|PENDING|N/A)\b", re.I)
STATUSES: dict[str, CriterionStatus] = {"MET": "met", "PENDING": "pending", "N/A": "pending"}
ITEM = re.compile(r"\s*(?:[-*+]|(?:#+ |\*\*)?\d+[.)])\s+(.+)")
NEXT_PART = re.compile(r"#|\*\*[^*]+\*\*:?\s*$|\||\W*(verdict|summary|suggestions|commit subject)\b", re.I)
NOTHING = re.compile(
    r"\W*(none\b(?! of).*|n/?a|nothing|no (\w+ ){0,2}(issues?|gaps?|questions?|findings?|suggestions?)( \w+){0,2})?\W*",
    re.I,
)
NOT_PROSE = re.compile(r"^[ \t]*+(\||.*\bverdict\W*(" + VERDICTS + r")|[^\w\n]*commit subject\W*:).*", re.I | re.M)


class LooseGap(Value, rename="camel"):
    description: str
    category: Any = None
    evidence: str | None = None
    recommended_action: Any = None
    affected_acs: tuple[str, ...] | None = None
    non_goal: bool | None = None


class LooseGaps(Value):
    findings: tuple[LooseGap, ...]


def read_report(kind: type[Report], text: str, *, text_only: bool) -> Report | None:
    """Of an agent that could have made a proper report, only text that is clearly meant as one counts."""
    try:
        if kind is QaReport:
            return _review(text)
        if kind is InspectionReport:
            findings = _findings(text)
            return None if findings is None else InspectionReport(_summary(text), findings)
    except msgspec.DecodeError:
        return None
    if kind is SpecReport:
        plan = _plan(text, markers.recommended(text) or _workflow(text))
        return plan if plan.phases or (text_only and text.strip()) else None
    subjects = re.findall(r"^[^\w\n]*commit subject\W*:[\s*_]*(.+)", markers.outside_code(text), re.I | re.M)
    return ChangeReport(_summary(text), subjects[-1].strip("` *") if subjects else "", markers.mutations(text))


def _review(text: str) -> QaReport | None:
    plain = re.sub(rf"`({VERDICTS})`|^ {{0,3}}>.*", r"\1", text, flags=re.I | re.M)  # a quotation is not its own word
    if not (said := VERDICT.findall(markers.without_comments(markers.outside_spans(plain)))):
        return None
    criteria = tuple(filter(None, (_assessment(*row) for row in ROW.findall(markers.outside_code(text)))))
    suggestions = _listed(text, "suggestions?") or ()
    kind = QaReport if criteria else BareVerdict
    return kind(cast(Verdict, said[-1].upper()), _summary(text), criteria, _findings(text) or (), suggestions)


def _assessment(id: str, rest: str) -> Assessment | None:
    """A cell that is only a status beats one that starts with one, and the worst counts. No known one is no pass."""
    cells = [cell.strip() for cell in re.split(r"(?<!\\)\|", rest)]
    found = [(at, match) for at, cell in enumerate(cells) if (match := STATUS.match(cell))]
    whole = [(at, match) for at, match in found if not re.search(r"[^\W_]", cells[at][match.end() :])]
    said = {STATUSES.get(m[1].upper(), "not_met"): at for at, m in whole or found if whole or m[1].isupper()}
    if status := next((each for each in WORST_FIRST if each in said), None):
        return Assessment(id, status, " ".join(filter(None, cells[said[status] + 1 :] or cells[: said[status]])))
    return Assessment(id, "pending", " ".join(filter(None, cells))) if id.upper().startswith("AC") else None


def _findings(text: str) -> tuple[Finding, ...] | None:
    """None if it does not speak of any, not even to say that there are none."""
    marked, prose = _marked(text), _listed(text, "issues?|gaps?")
    if marked is None and prose is None:
        return None
    first: dict[str, Finding] = {}
    for finding in (*(marked or ()), *(Finding("requirement_gap", gap, "", "fix_now") for gap in prose or ())):
        first.setdefault(finding.description.strip().lower(), finding)
    return tuple(first.values())


def _marked(text: str) -> tuple[Finding, ...] | None:
    """A slip in one field must not make a finding vanish. Raises `DecodeError` if the marker cannot be read at all."""
    if not (payloads := markers.payloads(text, markers.GAPS_MARKER)):
        return None
    return tuple(
        Finding(
            gap.category if gap.category in get_args(GapCategory) else "requirement_gap",
            gap.description,
            gap.evidence or "",
            gap.recommended_action if gap.recommended_action in get_args(GapAction) else "fix_now",
            gap.affected_acs or (),
            gap.non_goal,
        )
        for gap in msgspec.json.decode(payloads[-1], type=LooseGaps).findings
    )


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
    prose = markers.without_comments(markers.outside_code(text))
    if not (found := list(re.finditer(opening, prose, re.I | re.M))):
        return None
    items: list[str] = []
    for line in prose[found[-1].end() :].splitlines():
        if item := ITEM.fullmatch(line):
            items.append(item[1].strip())
        elif NEXT_PART.match(line):
            break
        elif items and line.startswith((" ", "\t")):
            items[-1] = f"{items[-1]} {line.strip()}".strip()
    return tuple(item for item in items if not NOTHING.fullmatch(item))


def _summary(text: str) -> str:
    """What it says under a Summary label, or else all that is not code, a table or meant for us."""
    prose = NOT_PROSE.sub("", markers.without_comments(markers.outside_code(text)))
    labelled = re.findall(
        r"^(?:#+ |\*\*)Summary[*:]*\s*(.+?)(?=^#|^\*\*[\w ]+[*:]{2,3}\s*$|\Z)", prose, re.I | re.M | re.S
    )
    return excerpt(re.sub(r"\n{3,}", "\n\n", labelled[-1] if labelled else prose))
