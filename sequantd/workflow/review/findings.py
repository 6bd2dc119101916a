"""What becomes of a finding: fixed by an agent, left for the reader, or put to a person."""

import re
from collections.abc import Iterable

from sequantd.markdown.non_goals import parse_non_goals as parse_non_goals
from sequantd.model.reports import Finding


def to_fix(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(each for each in findings if each.recommended_action == "fix_now" and not each.non_goal)


def to_ask(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(f.description for f in findings if f.recommended_action == "pause_for_human" and not f.non_goal)


def acted_on(finding: Finding) -> bool:
    return finding.recommended_action != "document" and not finding.non_goal


def criterion_key(id: str) -> str:
    """`AC-1`, `ac1` and `AC 1` are the same criterion."""
    return re.sub(r"[\s_*:-]", "", id).upper()
