"""Reads an issue's non-goals: the list items under a heading such as "Non-goals" or "Out of scope"."""

from sequantd.markdown.blocks import COLONS, Block, Kind, read_blocks
from sequantd.markdown.names import NON_GOALS_HEADING, is_blank
from sequantd.markdown.parser import LABEL_LEVEL

LONGEST_LABEL = 41


def parse_non_goals(body: str) -> tuple[str, ...]:
    """Returns the non-goals in an issue's body, each on one line."""
    non_goals: list[str] = []
    section_level: int | None = None  # of the heading that opened the non-goals section
    for block in read_blocks(body):
        if block.kind is Kind.ENTRY and section_level is not None and not is_blank(block.text):
            non_goals.append(block.text)
        level = _level(block)
        if level is None:
            continue
        if section_level is not None and level <= section_level:
            section_level = None
        if section_level is None and NON_GOALS_HEADING.match(block.text):
            section_level = level
    return tuple(non_goals)


def _level(block: Block) -> int | None:
    """The level of a heading, or of a short line that ends with a colon."""
    if block.kind is Kind.HEADING:
        return block.level
    if block.kind is Kind.LINE and block.text.endswith(COLONS) and len(block.text) <= LONGEST_LABEL:
        return LABEL_LEVEL
    return None
