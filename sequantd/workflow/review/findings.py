"""What becomes of a finding: fixed by an agent, left for the reader, or put to a person."""

import re
from collections.abc import Iterable

from markdown_it.tree import SyntaxTreeNode

from sequantd.markdown.criteria import MARKDOWN, plain_spaces
from sequantd.model.reports import Finding

NON_GOALS = re.compile(r"[\W\d_]*(non[\s-]?goals?|out[\s-]+of[\s-]+scope|not in scope)", re.I)
LABEL = re.compile(r"\W*(\*\*|__).*\1:?|.{0,40}:")


def parse_non_goals(body: str) -> tuple[str, ...]:
    found: list[str] = []
    level: int | None = None  # of the heading that they are under; 7 for a line that acts as one
    for node in SyntaxTreeNode(MARKDOWN.parse(plain_spaces(body))).children:
        texts = [each.content for each in node.walk() if each.type == "inline"]
        last = texts[-1].splitlines()[-1] if texts and texts[-1] else ""
        rank = int(node.tag[1]) if node.type == "heading" else 7 if LABEL.fullmatch(last) else None
        if node.type.endswith("_list"):
            found += [" ".join(text.split()) for text in texts] if level else []
        elif rank and (level is None or rank <= level):
            level = rank if NON_GOALS.match(last) else None
    return tuple(found)


def to_fix(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(each for each in findings if each.recommended_action == "fix_now" and not each.non_goal)


def to_ask(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(f.description for f in findings if f.recommended_action == "pause_for_human" and not f.non_goal)


def acted_on(finding: Finding) -> bool:
    return finding.recommended_action != "document" and not finding.non_goal


def criterion_key(id: str) -> str:
    """`AC-1`, `ac1` and `AC 1` are the same criterion."""
    return re.sub(r"[\s_*:-]", "", id).upper()
