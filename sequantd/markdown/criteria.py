"""Reads an issue's acceptance criteria from Markdown as people write it.

Inside a criteria section, every list item, table row and scenario is a criterion. Outside, an item needs an ID, and a
scenario counts only if the issue has nothing better. Quotations, HTML comments and code other than Gherkin are never
read, since that is where issue templates keep their examples.

`blocks` flattens the Markdown, `sections` divides it, and `gherkin` joins each scenario's steps. This module makes
criteria of the result, and `completeness` judges what is left over.
"""

import itertools
from dataclasses import dataclass, field, replace

from sequantd.markdown import gherkin
from sequantd.markdown.blocks import BOLD_LINE, CHECKBOX, COLONS, Block, Kind
from sequantd.markdown.completeness import is_signature, is_stock_list, is_substantive
from sequantd.markdown.criterion_ids import is_ac_id, split_entry, split_row, split_title
from sequantd.markdown.names import CRITERIA_HEADING, EVIDENCE_LABEL, SCENARIO, is_blank, plain_name
from sequantd.markdown.sections import CONFIRMATION, Section, Topic, read_sections
from sequantd.model.issue import Criterion

__all__ = ["CRITERIA_HEADING", "CriteriaReading", "parse_criteria", "read_criteria", "split_evidence"]

LONGEST_TITLE = 120


@dataclass(frozen=True)
class CriteriaReading:
    """The criteria of an issue, and whether they may be only a part of what it asks for."""

    criteria: tuple[Criterion, ...]
    is_partial: bool


@dataclass
class _Item:
    """A criterion as it was written, before it has a unique ID."""

    id: str | None
    parts: list[str]  # of its text
    topic: Topic
    is_loose: bool = False  # a scenario outside the criteria sections
    is_titled: bool = False  # as a scenario

    @property
    def text(self) -> str:
        return "".join(self.parts).strip()

    def add(self, detail: str) -> None:
        """Adds a step or a detail."""
        self.parts.append(gherkin.separator_after(self.parts[-1]) + detail)

    def add_scenario(self, steps: str) -> None:
        """Adds steps to the description, which ends where the evidence starts."""
        description, evidence = split_evidence(self.parts[-1])
        self.parts[-1] = description
        self.add(steps)
        if evidence:
            self.parts[-1] += f" Evidence: {evidence}"


def read_criteria(body: str) -> CriteriaReading:
    """Reads the criteria in an issue's body.

    The reading is partial if it found some, and yet a criteria section says more, or they would fit any issue.
    """
    readers = [_SectionReader(section) for section in read_sections(body) if section.blocks]
    for reader in readers:
        reader.read()
    items = _chosen([item for reader in readers for item in reader.items if not is_blank(item.text)])
    if not items:
        return CriteriaReading((), is_partial=False)

    is_definition_of_done = all(item.topic is Topic.DONE for item in items)
    is_stock = is_stock_list([item.text for item in items], is_definition_of_done=is_definition_of_done)
    has_unread_text = any(reader.has_unread_text for reader in readers)
    criteria = _with_unique_ids(items)
    lost_to_same_id = len({item.text for item in items}) > len(criteria)
    return CriteriaReading(criteria, is_partial=is_stock or has_unread_text or lost_to_same_id)


def parse_criteria(body: str) -> tuple[Criterion, ...]:
    """Returns the criteria in an issue's body, in order."""
    return read_criteria(body).criteria


def _chosen(items: list[_Item]) -> list[_Item]:
    """Leaves out the scenarios from outside the criteria sections, unless they are what the issue asks for."""
    stated = [item for item in items if not item.is_loose]
    if any(item.topic is not Topic.DONE for item in stated):
        return stated
    if stated:
        return items
    return [item for item in items if item.is_titled]  # bare steps may just as well tell of a bug


def _with_unique_ids(items: list[_Item]) -> tuple[Criterion, ...]:
    """Makes criteria of the items. One without an ID gets the first unused `AC-n`."""
    used_ids = {item.id for item in items}
    unused_ids = (f"AC-{n}" for n in itertools.count(1) if used_ids.isdisjoint({f"AC-{n}", f"AC{n}"}))

    criteria: dict[str, Criterion] = {}
    for item in items:
        id = item.id or next(unused_ids)
        text = item.text
        if id in criteria and not is_ac_id(id):  # `S3: upload` and `S3: download` are not one criterion
            text = f"{id}: {text}"
            id = next(unused_ids)
        description, evidence = split_evidence(text)
        criteria.setdefault(id, Criterion(id, description, evidence))
    return tuple(criteria.values())


@dataclass
class _SectionReader:
    """Makes items of one section's blocks."""

    section: Section
    items: list[_Item] = field(default_factory=list)
    has_unread_text: bool = False
    _blocks: list[Block] = field(default_factory=list)
    _parents: list[_Item | None] = field(default_factory=list)  # what each enclosing list entry became
    _titled: _Item | None = None  # the item that a title started, which takes the steps that follow
    _takes_details: bool = False  # whether it takes other paragraphs and bullets too
    _heading: str = ""

    def read(self) -> None:
        self._blocks = _with_paragraphs(gherkin.join_scenarios(self.section.blocks))
        is_footer = False
        for index, block in enumerate(self._blocks):
            del self._parents[block.depth :]
            self._parents += [None] * (block.depth - len(self._parents))  # entries that are outside the section
            if block.kind in (Kind.HEADING, Kind.RULE):
                self._titled = None
                is_footer = block.kind is Kind.RULE
            if block.kind is Kind.HEADING:
                self._heading = block.text
            if not self.section.holds_criteria:
                self._read_outside(index)
            elif not self._read_inside(index):
                ends_issue = is_footer and self._next(index) is None
                if not (ends_issue and is_signature(block)):
                    self._leave_unread(index)

    def _next(self, index: int) -> Block | None:
        return self._blocks[index + 1] if index + 1 < len(self._blocks) else None

    @property
    def _parent(self) -> _Item | None:
        return self._parents[-1] if self._parents else None

    def _new_item(self, id: str | None, text: str) -> _Item:
        self.items.append(_Item(id, [text], self.section.topic))
        return self.items[-1]

    def _leave_unread(self, index: int) -> None:
        following = self._next(index)
        introduces = following is not None and (
            following.kind in (Kind.ENTRY, Kind.TABLE, Kind.HEADING) or _starts_criterion(following)
        )
        if not self.has_unread_text:
            self.has_unread_text = is_substantive(self._blocks[index], introduces=introduces)

    def _read_outside(self, index: int) -> None:
        """Reads the entries that have an ID, and the scenarios."""
        block = self._blocks[index]
        item = None
        if block.kind is Kind.ENTRY:
            id, text = split_entry(block.text)
            if is_ac_id(id) or (id and CHECKBOX.match(block.text)):
                item = self._new_item(id, text)
            elif self._parent:
                item = self._parent
                item.add(block.text)
            elif self.section.topic is Topic.DOUBTFUL and not CONFIRMATION.match(block.text):
                self.has_unread_text = True
            self._parents.append(item)
        if block.steps and not item and self.section.topic is not Topic.UNWANTED:
            self._read_loose_scenario(index)

    def _read_loose_scenario(self, index: int) -> None:
        block = self._blocks[index]
        previous = self._blocks[index - 1].text if index else ""
        id, title = split_title(previous)
        has_title = id is not None or gherkin.is_scenario_title(previous)
        if not has_title and block.steps == 1:
            return  # a sentence that happens to have "when" and "then" in it
        item = self._new_item(id, _without_bold(title) if has_title else "")
        item.add_scenario(block.text)
        item.is_loose = True
        item.is_titled = has_title or SCENARIO.starts(plain_name(self._heading))

    def _read_inside(self, index: int) -> bool:
        """Reads a block of a criteria section. Returns whether nothing of it is left over."""
        block = self._blocks[index]
        if block.steps:
            self._read_scenario(block)
        elif block.kind is Kind.ENTRY:
            self._parents.append(self._read_entry(index))
        elif block.kind is Kind.TABLE:
            self._read_table(block)
        elif block.kind in (Kind.HEADING, Kind.LINE):
            return self._read_title(index) or block.kind is Kind.HEADING or self._read_prose(block)
        else:
            return block.kind not in (Kind.CODE, Kind.OTHER)
        return True

    def _read_scenario(self, block: Block) -> None:
        item = self._parent or self._titled or self._new_item(None, "")
        item.add_scenario(block.text)
        # What follows the steps is not one of them, so only a title with an ID still has a claim to it.
        self._takes_details = self._takes_details and item.id is not None
        if self._titled and self._titled.id is None and not self._titled.is_titled:
            self._titled = None
        if block.kind is Kind.ENTRY:
            self._parents.append(item)

    def _read_title(self, index: int) -> bool:
        """Starts an item if a heading or a paragraph is the title of one."""
        block = self._blocks[index]
        following = self._next(index)
        id, text = split_title(block.text)
        is_scenario = gherkin.is_scenario_title(text)
        has_steps = following is not None and following.steps > 1
        if not id and not is_scenario:
            is_name = block.kind is Kind.HEADING or (following is not None and following.continues)
            if self._titled or not (has_steps and is_name and len(text) <= LONGEST_TITLE):
                return False

        is_real_heading = block.kind is Kind.HEADING and not BOLD_LINE.fullmatch(block.text)
        has_list = following is not None and following.kind is Kind.ENTRY and not following.steps
        if following is not None and has_list and not _is_whole_scenario(following):
            is_checklist = CHECKBOX.match(following.text) or split_entry(following.text)[0]
            if not id or (is_checklist and (is_real_heading or not is_ac_id(split_entry(block.text)[0]))):
                self._titled = None
                return True  # it only names a group of criteria
        if is_scenario and not id and self._titled and self._titled.id:
            self._titled.add(_without_bold(text))
            return True

        self._titled = self._new_item(id, _without_bold(text))
        self._titled.is_titled = is_scenario
        self._takes_details = is_real_heading or not text or (not has_list and block.kind is Kind.HEADING)
        self._takes_details |= is_scenario
        return True

    def _read_prose(self, block: Block) -> bool:
        """Adds a paragraph to the item that it belongs to, if there is one."""
        if self._titled and (self._takes_details or block.continues):
            self._titled.add(block.text)
        elif self.items and EVIDENCE_LABEL.match(block.text):
            self.items[-1].add(block.text)
        else:
            self._titled = None
            return False
        return True

    def _read_entry(self, index: int) -> _Item | None:
        """Makes the entry a criterion or a detail of another. Returns the criterion that nested entries add to."""
        block = self._blocks[index]
        id, text = split_entry(block.text)
        is_checkbox = CHECKBOX.match(block.text)
        owner = self._parent
        if not owner and self._titled and (self._takes_details or _is_whole_scenario(block)):
            owner = self._titled
        if not owner and self.items and EVIDENCE_LABEL.match(text):
            owner = self.items[-1]
        if owner and not is_checkbox and not is_ac_id(id):
            owner.add(block.text)
            return owner

        self._titled = None
        if not is_checkbox and not is_ac_id(id):
            if self._is_group_title(index):
                return None
            id, text = None, block.text
        item = self._new_item(id, text)
        if gherkin.is_scenario_title(text):  # its steps may be the entries beside it
            self._titled = item
            self._takes_details = False
        return item

    def _is_group_title(self, index: int) -> bool:
        """Whether a list entry only names the criteria in the list nested under it."""
        entry = self._blocks[index]
        nested = []
        for position in range(index + 1, len(self._blocks)):
            block = self._blocks[position]
            if block.depth <= entry.depth:
                break
            if block.depth == entry.depth + 1 and (block.kind is Kind.ENTRY or block.steps):
                nested.append(block)
        if not nested or (len(nested) == 1 and nested[0].steps):
            return False
        return bool(BOLD_LINE.fullmatch(entry.text)) or any(CHECKBOX.match(block.text) for block in nested)

    def _read_table(self, table: Block) -> None:
        owner = self._parent
        if not owner and self._titled and self._takes_details:
            owner = self._titled
        if owner:
            owner.add(table.text)
            return
        for row in table.rows[1:]:
            self._new_item(*split_row(row))


def _with_paragraphs(blocks: list[Block]) -> list[Block]:
    """Joins the lines of each paragraph, up to the next that starts a criterion."""
    groups: list[list[Block]] = []
    for block in blocks:
        previous = groups[-1][0] if groups else None
        is_more = block.kind is Kind.LINE and block.continues and not _starts_criterion(block)
        if is_more and previous and previous.kind is Kind.LINE:
            groups[-1].append(block)
        else:
            groups.append([block])
    return [
        replace(group[0], text=" ".join(block.text for block in group)) if len(group) > 1 else group[0]
        for group in groups
    ]


def _starts_criterion(block: Block) -> bool:
    return bool(block.steps or split_title(block.text)[0] or gherkin.is_scenario_title(block.text))


def _is_whole_scenario(entry: Block) -> bool:
    """Whether a plain bullet is a scenario on one line."""
    as_paragraph = gherkin.join_scenarios([Block(Kind.LINE, entry.text)])
    return not CHECKBOX.match(entry.text) and any(block.steps for block in as_paragraph)


def _without_bold(title: str) -> str:
    if BOLD_LINE.fullmatch(title):
        return title.replace("**", "").strip("_").rstrip("".join(COLONS))
    return title


def split_evidence(text: str) -> tuple[str, str]:
    """Splits a criterion into description and evidence, at the last `Evidence:` that has text on both sides."""
    for label in reversed(list(EVIDENCE_LABEL.finditer(text))):
        description = text[: label.start()].rstrip(" ;,-\u2013\u2014")
        evidence = text[label.end() :].strip()
        if description and evidence:
            return description, evidence
    return text, ""
