"""Divides an issue into the sections that hold its criteria, and the rest."""

import re
import textwrap
from dataclasses import dataclass, field
from enum import Enum, auto

from sequantd.markdown import gherkin
from sequantd.markdown.blocks import BOLD_LINE, CHECKBOX, COLONS, Block, Kind, read_blocks
from sequantd.markdown.completeness import is_substantive
from sequantd.markdown.criterion_ids import split_title
from sequantd.markdown.names import (
    BUG_REPORT,
    CRITERIA_HEADING,
    DONE_HEADING,
    GROUP,
    OTHER_SECTION,
    is_blank,
    is_excluded,
    is_section_name,
    plain_name,
)
from sequantd.markdown.parser import LABEL_LEVEL

INDENTED_CHECKLIST = re.compile(r" {0,12}[-*+] \[.\]")
# What a form has its user confirm, such as "I have searched for duplicates".
CONFIRMATION = re.compile(r"\[.\] I(?:'ve|'m| have| am| agree| confirm| searched| read| checked| understand| would)\b")


class Topic(Enum):
    CRITERIA = auto()
    DONE = auto()  # a Definition of Done
    DOUBTFUL = auto()  # follows the criteria, and may be one more group of them
    UNWANTED = auto()  # non-goals, notes, or how a bug shows itself
    OTHER = auto()


@dataclass
class Section:
    topic: Topic
    blocks: list[Block] = field(default_factory=list)

    @property
    def holds_criteria(self) -> bool:
        return self.topic in (Topic.CRITERIA, Topic.DONE)


def read_sections(markdown: str) -> list[Section]:
    """Returns all of a text's blocks, in sections. A criteria section is without the heading that opened it."""
    divider = _Divider()
    divider.read(read_blocks(markdown))
    return divider.sections


class _Divider:
    """Walks a document's blocks, and keeps track of which section it is in."""

    def __init__(self) -> None:
        self.sections = [Section(Topic.OTHER)]
        self._topic = Topic.CRITERIA  # of the criteria section, which goes on after an excluded part
        self._level: int | None = None  # of the heading that opened the criteria section
        self._excluded_level: int | None = None  # of a heading such as "Out of scope" within it
        self._unwanted_level: int | None = None  # of a heading such as "Steps to reproduce" outside it
        self._entry_depth: int | None = None  # if a list entry opened the section
        self._is_empty = False  # whether it is open, and has no criteria yet
        self._is_answered = False  # whether it has more than a lead-in
        self._has_flat_groups = False  # whether its subheadings are at its own level

    def read(self, blocks: list[Block]) -> None:
        for index, block in enumerate(blocks):
            following = blocks[index + 1 : index + 4]
            if self._entry_depth is not None and block.depth <= self._entry_depth:
                self._close()
            if block.kind is Kind.HEADING:
                self._read_heading(block, following)
            elif self._level is None and _is_entry_label(block, following):
                self._open(block.text, LABEL_LEVEL)
                self._entry_depth = block.depth
            elif block.kind is Kind.DETAILS_END and self._level == LABEL_LEVEL:
                self._close()
            elif block.kind is Kind.CODE and self.sections[-1].holds_criteria:
                self._read_code(block)
            else:
                self._add(block)

    def _add(self, block: Block) -> None:
        self.sections[-1].blocks.append(block)
        if not self._is_empty or block.kind in (Kind.HEADING, Kind.RULE):
            return
        if block.kind in (Kind.ENTRY, Kind.TABLE) or _is_part_of_criterion(block.text):
            self._is_empty = False
        # If the field was answered in prose, or left out, then the next heading is the form's next field.
        if not self._is_empty or is_blank(block.text) or is_substantive(block, introduces=True):
            self._is_answered = True

    def _read_code(self, code: Block) -> None:
        if code.language is None and code.depth == 0 and INDENTED_CHECKLIST.match(code.text):
            blocks = read_blocks(textwrap.dedent(code.text))  # a checklist that was pasted with its indentation
            self.read([block for block in blocks if block.kind is not Kind.CODE])
            return
        for block in gherkin.lines_of_code(code) or [code]:
            self._add(block)

    def _open(self, heading: str, level: int) -> None:
        self._topic = Topic.DONE if DONE_HEADING.match(heading) else Topic.CRITERIA
        self._level = level
        self._is_empty = True
        self._is_answered = False
        self._has_flat_groups = False
        self.sections.append(Section(self._topic))

    def _close(self, next_topic: Topic = Topic.OTHER) -> None:
        self._level = None
        self._excluded_level = None
        self._entry_depth = None
        self.sections.append(Section(next_topic))

    def _read_heading(self, heading: Block, following: list[Block]) -> None:
        if self._level is not None and heading.level <= self._level and not self._keeps(heading, following):
            may_be_group = (
                self._has_flat_groups or heading.level == LABEL_LEVEL or GROUP.starts(plain_name(heading.text))
            )
            is_doubtful = may_be_group and not _is_other_section(heading.text)
            self._close(Topic.DOUBTFUL if is_doubtful else Topic.OTHER)
        if self._level is None:
            self._read_outer_heading(heading)
            return

        if self._excluded_level is not None and heading.level <= self._excluded_level:
            self._excluded_level = None
            self.sections.append(Section(self._topic))
        if self._excluded_level is None and is_excluded(heading.text):
            self._excluded_level = heading.level
            self.sections.append(Section(Topic.UNWANTED))
        self._add(heading)

    def _read_outer_heading(self, heading: Block) -> None:
        if self._unwanted_level is not None and heading.level <= self._unwanted_level:
            self._unwanted_level = None
        if CRITERIA_HEADING.match(heading.text) and not split_title(heading.text)[0]:
            self._open(heading.text, heading.level)
            return
        if self._unwanted_level is None and _is_unwanted(heading.text):
            self._unwanted_level = heading.level
        current = self.sections[-1]
        if self._unwanted_level is not None:
            self.sections.append(Section(Topic.UNWANTED))
        elif current.topic is not Topic.OTHER and (current.blocks or current.topic is not Topic.DOUBTFUL):
            self.sections.append(Section(Topic.OTHER))
        self._add(heading)

    def _keeps(self, heading: Block, following: list[Block]) -> bool:
        """Whether a heading stays within the criteria section, although it is no lower than the section's own."""
        if is_excluded(heading.text):
            return False
        is_title = gherkin.is_scenario_title(heading.text) or split_title(heading.text)[0]
        if heading.level == LABEL_LEVEL and (is_title or gherkin.is_gherkin(heading.text)):
            return True
        if heading.level == LABEL_LEVEL and self._is_empty:
            # This label only introduces the list. In bold it names the first of several groups, so the section
            # is raised by a level: otherwise the next group's label would close it.
            if BOLD_LINE.fullmatch(heading.text):
                self._level = LABEL_LEVEL - 1
            return True
        # An issue form gives each field a `###`, and so do people to the groups that they type into one.
        may_be_group = not self._is_answered or self._has_flat_groups
        if is_title or (may_be_group and _is_group(heading, following)):
            self._has_flat_groups = True
            return True
        return False


def _is_entry_label(block: Block, following: list[Block]) -> bool:
    """Whether a list entry is the heading of the criteria that are nested in it."""
    if block.kind is not Kind.ENTRY or not following or following[0].depth <= block.depth:
        return False
    is_label = block.text.endswith((*COLONS, "**"))
    return is_label and is_section_name(block.text) and CRITERIA_HEADING.match(block.text)


def _is_part_of_criterion(line: str) -> bool:
    return gherkin.is_gherkin(line) or split_title(line)[0] is not None


def _is_unwanted(heading: str) -> bool:
    if gherkin.is_scenario_title(heading):
        return False
    return is_excluded(heading) or BUG_REPORT.occurs_in(plain_name(heading))


def _is_other_section(heading: str) -> bool:
    return OTHER_SECTION.starts(plain_name(heading)) or CRITERIA_HEADING.match(heading) or _is_unwanted(heading)


def _is_group(heading: Block, following: list[Block]) -> bool:
    """Whether a heading names a group of criteria: by a usual name, or else by what is under it."""
    if GROUP.starts(plain_name(heading.text)):
        return True
    if _is_other_section(heading.text) or not following:
        return False
    first = following[0]
    if first.kind is Kind.ENTRY and CHECKBOX.match(first.text):
        return not CONFIRMATION.match(first.text)
    return first.language in gherkin.GHERKIN_FENCES or any(each.steps for each in gherkin.join_scenarios(following)[:2])
