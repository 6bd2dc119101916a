"""Small pieces of the sentences about evidence."""

import textwrap

from sequantd.model.evidence import Listed


def counted(number: int, noun: str) -> str:
    """Return `1 test` or `2,000 tests`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def itemised(listed: Listed) -> str:
    """Return a list as plain text, for an agent."""
    lines = []
    for item in listed.items:
        lines.append(f"- {item.name}")
        lines += [textwrap.indent(text, "    ") for text in (item.note, item.detail) if text]
    if listed.count > len(listed.items):
        lines.append(f"- and {listed.count - len(listed.items):,} more")
    return "\n".join(lines)
