"""Reads from an agent's plain text that the work is `not_needed` or `impossible`, and the evidence for that."""

import re
from contextlib import suppress
from typing import NamedTuple

import msgspec

from sequantd.markdown import markers
from sequantd.model.reports import PhaseOutcome
from sequantd.model.value import Value
from sequantd.text import excerpt

# A line of its own, which may be a heading or in bold. A quotation does not count.
OUTCOME = re.compile(r"^[#*_ \t]*+outcome[*_]*+:[*_` \t]*+(done|not[_ ]needed|impossible)[*_`. \t]*+$", re.I | re.M)
EVIDENCE_LABEL = re.compile(r"^[#*_ \t]*+outcome evidence[*_]*+(:[*_]*+|[ \t]*+$)", re.I | re.M)
OUTCOMES: dict[str, PhaseOutcome] = {"done": "done", "not_needed": "not_needed", "impossible": "impossible"}
PHASE_MARKER = "SEQUANT_PHASE"


class Declared(NamedTuple):
    """An outcome other than `done`. Its evidence is empty if the agent gave none."""

    outcome: PhaseOutcome
    evidence: str


class _PhaseMarker(Value):
    outcome: str = ""


def declared_outcome(text: str) -> Declared | None:
    """Return the last outcome that the text declares, or None if that is `done` or there is none."""
    lines = re.split(r"\r\n?|\n", text)
    prose = markers.without_code_blocks(text)
    declared = OUTCOME.findall(prose)
    if not declared:
        return _spec_divergence(text)
    outcome = OUTCOMES[declared[-1].lower().replace(" ", "_")]
    if outcome == "done":
        return None

    labels = list(EVIDENCE_LABEL.finditer(prose))
    if not labels:
        return Declared(outcome, "")
    # The label counts only outside code, but the evidence keeps its code blocks.
    from_label = "\n".join(lines[prose.count("\n", 0, labels[-1].start()) :])
    evidence = OUTCOME.sub("", EVIDENCE_LABEL.sub("", from_label, count=1))
    return Declared(outcome, excerpt(markers.without_markers(evidence)))


def lacks_evidence(text: str) -> bool:
    """Return whether the text declares an outcome, and gives no evidence for it."""
    declared = declared_outcome(text)
    return declared is not None and not declared.evidence


def _spec_divergence(text: str) -> Declared | None:
    """Read the marker with which `sequant`'s skills say `impossible`. Their evidence is the text around it."""
    for payload in markers.payloads(text, PHASE_MARKER)[-1:]:
        with suppress(msgspec.DecodeError, UnicodeError):
            if msgspec.json.decode(payload, type=_PhaseMarker).outcome == "SPEC_DIVERGENCE":
                return Declared("impossible", excerpt(markers.without_markers(text)))
    return None
