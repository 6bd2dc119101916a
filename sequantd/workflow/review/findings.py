"""Sorts a review's findings into those that an agent fixes, those that a person decides, and those only reported.

A finding about one of the issue's non-goals is only reported, whatever action the reviewer recommends.
"""

import re
from collections.abc import Iterable

from sequantd.model.reports import Finding


def findings_to_fix(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Returns the findings that an agent must fix."""
    return tuple(each for each in findings if each.recommended_action == "fix_now" and not each.non_goal)


def questions_for_human(findings: Iterable[Finding]) -> tuple[str, ...]:
    """Returns the descriptions of the findings that a person must decide."""
    return tuple(f.description for f in findings if f.recommended_action == "pause_for_human" and not f.non_goal)


def needs_action(finding: Finding) -> bool:
    """Whether a finding needs a fix or a decision, and is not only reported."""
    return finding.recommended_action != "document" and not finding.non_goal


def criterion_key(id: str) -> str:
    """Normalises a criterion's ID for comparison, so that `AC-1`, `ac1` and `AC 1` are equal."""
    return re.sub(r"[\s_*:-]", "", id).upper()
