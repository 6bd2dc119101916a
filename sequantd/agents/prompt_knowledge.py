"""The parts of a prompt that hold a repository's instructions, and point to what else it has for its contributors."""

from collections.abc import Sequence

from sequantd.agents.knowledge import Instructions, Knowledge, Source
from sequantd.agents.prompt_tags import tag
from sequantd.text import one_line

LEFT_OUT_CHARACTERS = 16_000


def knowledge_parts(knowledge: Knowledge) -> list[str]:
    parts = [tag("instructions", each.text, each.path, applies_to=_scope(each)) for each in knowledge.given]
    parts.append(tag("more-instructions", _left_out(knowledge.left_out)))
    parts.append(tag("guides", "\n".join(one_line(f"{guide.path}: {guide.about}", 500) for guide in knowledge.guides)))
    return parts


def _scope(instructions: Instructions) -> str:
    if "" in instructions.scopes:  # the whole repository
        return ""
    return ", ".join(dict.fromkeys(instructions.scopes))


def _left_out(sources: Sequence[Source]) -> str:
    """List the files, as many as there is room for, and say how to find the rest."""
    lines: list[str] = []
    room = LEFT_OUT_CHARACTERS
    for source in sources:
        line = source.path
        if source.globs or not source.path.startswith((f"{source.directory}CLAUDE", f"{source.directory}AGENTS")):
            line += f" (for {source.scope or 'everything'})"
        line = one_line(line)
        room -= len(line) + 1
        if room < 0:
            lines.append(
                f"And {len(sources) - len(lines)} more: any CLAUDE.md, AGENTS.md or .claude/rules/ in the tree."
            )
            break
        lines.append(line)
    return "\n".join(lines)
