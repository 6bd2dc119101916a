"""The evidence in a pull request: what the daemon ran, what that showed, and what to read first."""

import textwrap
from collections.abc import Iterator

from sequantd.forge.render.markup import code, folded, line, output, section
from sequantd.model.evidence import EvidenceLine, EvidenceOutcome, Item
from sequantd.model.results import CommandResult
from sequantd.workflow.evidence.summary import all_but_warnings, evidence_lines, read_first
from sequantd.workflow.state import State

ICONS: dict[EvidenceOutcome, str] = {"passed": "✅", "failed": "❌", "warning": "⚠️", "note": "\u2139\ufe0f"}
MAX_SHOWN = 5  # of a line's items. The rest are folded
DETAIL_CHARACTERS = 700
OUTPUT_CHARACTERS = 2000
MAX_LOGS = 6


def sections(state: State, *more_lines: str) -> str:
    """Return the warnings, and then the other lines."""
    lines = evidence_lines(state)
    warnings = "\n".join(_warning(each) for each in read_first(lines))
    others = "\n".join([*map(_bullet, all_but_warnings(lines)), *more_lines])
    parts = [section("Read first", warnings), section("Evidence", others)]
    return "\n\n".join(part.strip() for part in parts if part)


def details(state: State) -> str:
    """Return what each line of the evidence is about, and the logs."""
    parts = [*map(_details, all_but_warnings(evidence_lines(state))), *_logs(state)]
    return "\n\n".join(part for part in parts if part)


def _bullet(evidence: EvidenceLine) -> str:
    return f"- {ICONS[evidence.outcome]} {evidence.text}"


def _warning(evidence: EvidenceLine) -> str:
    """Return a line with its first items. What a test of the base expected is shown, and any other detail folded."""
    about = evidence.about
    shown = [_item(item, with_detail=evidence.kind == "base_tests") for item in about.items[:MAX_SHOWN]]
    body = "\n".join(shown)
    has_details = evidence.kind != "base_tests" and any(item.detail for item in about.items)
    if about.count > MAX_SHOWN or has_details:
        body += f"\n\n{folded('More', _items(evidence))}"
    return f"{_bullet(evidence)}\n{textwrap.indent(body, '  ')}".rstrip()


def _details(evidence: EvidenceLine) -> str:
    if not evidence.about.count:
        return ""
    return f"{evidence.text}\n\n{_items(evidence)}"


def _items(evidence: EvidenceLine) -> str:
    """Return every listed item. Only the first few have their detail, or they would crowd the summary out."""
    about = evidence.about
    rows = [_item(item, with_detail=number < MAX_SHOWN) for number, item in enumerate(about.items)]
    if about.count > len(about.items):
        rows.append(f"- and {about.count - len(about.items):,} more")
    return "\n".join(rows)


def _item(item: Item, *, with_detail: bool) -> str:
    text = f"- {code(item.name)} {line(item.note, 300)}".rstrip()
    if with_detail and item.detail:
        text += "\n" + textwrap.indent(output(item.detail, DETAIL_CHARACTERS), "  ", lambda _: True)
    return text


def _logs(state: State) -> list[str]:
    logs = []
    for where, result in list(_unexplained_failures(state))[:MAX_LOGS]:
        printed = output(result.output or "(no output)", OUTPUT_CHARACTERS)
        logs.append(f"{code(result.command)} {result.outcome} {where}:\n\n{printed}")
    return logs


def _unexplained_failures(state: State) -> Iterator[tuple[str, CommandResult]]:
    """Yield the red runs whose output a reader needs: those on the commit, and those that have no test report."""
    for result in state.failed_checks:
        yield "on this commit", result
    tried = state.current_old_source_tests
    for result in tried.results if tried else ():
        if not result.passed and result.tests is None:
            yield "on the old source", result
