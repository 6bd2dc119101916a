"""Joins the Given, When and Then steps of a scenario into one block, whether they are bullets, lines or code.

Keywords are ordinary words too: "When the file is empty, exit" is a criterion of its own. So steps make a scenario only
if they lead to a Then, in one language.
"""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from sequantd.markdown.blocks import CHECKBOX, COLONS, Block, Kind
from sequantd.markdown.criterion_ids import split_title
from sequantd.markdown.languages import ENGLISH, LANGUAGES, UNSPACED, Language
from sequantd.markdown.names import EVIDENCE_LABEL

GHERKIN_FENCES = ("gherkin", "cucumber", "feature")
PLAIN_FENCES = (None, "", "text", "txt", "plain", "plaintext")
# A background is repeated in each of its scenarios. A longer one is left unread.
LONGEST_BACKGROUND = 500


class Role(Enum):
    GIVEN = auto()
    WHEN = auto()
    THEN = auto()
    AND = auto()
    EXAMPLES = auto()


def _any_of(lists: list[str]) -> str:
    """Returns a pattern for any word of the lists, the longest first."""
    words = sorted({word for words in lists for word in words.split("|")}, key=lambda word: (-len(word), word))
    return "|".join(words)


def _roles(language: Language) -> dict[str, Role]:
    """Maps a language's keywords to their roles. The English ones are mixed into every language."""
    roles = {}
    for each in (ENGLISH, language):
        lists = (each.given, each.when, each.then, each.and_, each.examples)
        for role, words in zip(Role, lists, strict=True):
            roles.update(dict.fromkeys(words.split("|"), role))
    return roles


ROLES = {language: _roles(language) for language in LANGUAGES.values()}
MARKUP = r"(?:\[[ xX]?\] ?)?[^\w`]{0,8}_{0,2}"
WORD_END = rf"(?:(?<=[{UNSPACED}])|(?![^\W_]|-))"
KEYWORD = re.compile(rf"{MARKUP}({_any_of(['|'.join(roles) for roles in ROLES.values()])}){WORD_END}", re.I)
NUMBER = r" ?#?\d| (?-i:[A-Z])\b"
SEPARATOR = r"[*_]{0,2} ?[:\uff1a(\uff08\u2013\u2014]| - "
SCENARIO_TITLE = re.compile(
    rf"{MARKUP}(?:\d[\d.]{{0,8}} )?(?:{_any_of([each.scenario for each in ROLES])})(?:{NUMBER}|{SEPARATOR})", re.I
)
BACKGROUND = re.compile(rf"{MARKUP}(?:{_any_of([each.background for each in ROLES])})(?:{SEPARATOR}|\W*$)", re.I)
FEATURE = re.compile(rf"{MARKUP}(?:{_any_of([each.feature for each in ROLES])})[*_]{{0,2}} ?[:\uff1a]", re.I)
TAGS = re.compile(r"@[\w-]+(?: @[\w-]+)*")


@dataclass(frozen=True)
class _Dialect:
    """The keywords of one language."""

    roles: dict[str, Role]
    inner_then: re.Pattern[str]  # a Then that is within a line


def _dialect(language: Language) -> _Dialect:
    words = _any_of([ENGLISH.then, language.then])
    start = rf"(?:(?=[{UNSPACED}])|(?<![^\W_]))(?<!and )"
    return _Dialect(ROLES[language], re.compile(rf"{start}(?:{words}){WORD_END}", re.I))


DIALECTS = [_dialect(language) for language in ROLES]
# The dialects in which a word starts a scenario. An English one needs no other.
STARTED_BY = {
    word: [dialect for dialect in DIALECTS if dialect.roles.get(word) in (Role.GIVEN, Role.WHEN)]
    for roles in ROLES.values()
    for word in roles
} | dict.fromkeys((ENGLISH.given, ENGLISH.when), DIALECTS[:1])


def is_scenario_title(text: str) -> bool:
    """Whether a text is like `Scenario 2` or `Scenario: an empty cart`."""
    return bool(SCENARIO_TITLE.match(text))


def is_gherkin(text: str) -> bool:
    """Whether a line starts as one of a scenario does."""
    keyword = KEYWORD.match(text)
    # "Data model" or "En route" is a heading, though it starts with a keyword of some language.
    is_step = keyword and (keyword[1].lower() in ROLES[ENGLISH] or not text[keyword.end() :].strip(" *_:\uff1a】"))
    return bool(is_step) or is_scenario_title(text)


def separator_after(text: str) -> str:
    """Returns what goes between a text and a step or a detail that is added to it."""
    if not text:
        return ""
    if text.endswith((*COLONS, ":**", ",", ";")) or KEYWORD.fullmatch(text.rstrip("*_")):
        return " "
    return "; "


def lines_of_code(code: Block) -> list[Block] | None:
    """Returns the lines of a code block, without comments and a feature's description, or None if it is no Gherkin."""
    if code.language not in (*GHERKIN_FENCES, *PLAIN_FENCES):
        return None
    lines = []
    continues = False
    in_description = False
    for raw in code.text.split("\n"):
        text = " ".join(raw.split())
        if FEATURE.match(text):
            in_description = True
        elif is_scenario_title(text) or BACKGROUND.match(text) or STARTED_BY.get(_keyword(text)):
            in_description = False
        if not text or text.startswith("#") or (in_description and not FEATURE.match(text)):
            continues = continues and bool(text)
            continue
        lines.append(Block(Kind.LINE, text, depth=code.depth, continues=continues))
        continues = True
    if code.language in GHERKIN_FENCES or any(block.steps for block in join_scenarios(lines)):
        return lines
    return None


def join_scenarios(blocks: list[Block]) -> list[Block]:
    """Returns the blocks with each scenario's steps, background and examples joined in one."""
    blocks = [block for block in blocks if not (block.kind is Kind.LINE and TAGS.fullmatch(block.text))]
    joined: list[Block] = []
    background = ""
    index = 0
    while index < len(blocks):
        block = blocks[index]
        if block.kind in (Kind.LINE, Kind.HEADING) and FEATURE.match(block.text):
            joined.append(Block(Kind.HEADING))
            background = ""
            index += 1
            continue

        run = _longest_run(blocks, index)
        end = run.scenario_end or run.end
        steps = blocks[index:end]
        if run.scenario_end:
            text = background + separator_after(background) + _text_of(steps)
            kind = Kind.ENTRY if block.kind is Kind.ENTRY else Kind.LINE
            joined.append(replace(block, kind=kind, text=text, steps=run.steps))
            joined += [step for step in steps if step.kind in (Kind.CODE, Kind.OTHER)]
        elif run.steps and joined and BACKGROUND.match(joined[-1].text) and len(_text_of(steps)) <= LONGEST_BACKGROUND:
            joined.pop()
            background = _text_of(steps)
        else:
            joined += steps
        index = end
    return joined


@dataclass
class _Run:
    """The steps that follow each other from some block on."""

    end: int
    scenario_end: int = 0  # the end of those that lead to a Then, if any do
    steps: int = 0


def _keyword(text: str) -> str:
    keyword = KEYWORD.match(text)
    return keyword[1].lower() if keyword else ""


def _longest_run(blocks: list[Block], start: int) -> _Run:
    if blocks[start].kind not in (Kind.LINE, Kind.ENTRY, Kind.HEADING):
        return _Run(start + 1)
    runs = [_run(blocks, start, dialect) for dialect in STARTED_BY.get(_keyword(blocks[start].text), ())]
    return max(runs, key=lambda run: (run.scenario_end, run.end), default=_Run(start + 1))


def _run(blocks: list[Block], start: int, dialect: _Dialect) -> _Run:
    run = _Run(start)
    first_role = _role(blocks[start], dialect)
    stage = first_role
    step = blocks[start]
    is_whole = False  # whether the step has its own Then within it
    for index in range(start, len(blocks)):
        block = blocks[index]
        role = _role(block, dialect)
        if role is None:
            goes_on = _belongs_to(step, block)
        elif role is Role.EXAMPLES:
            goes_on = _has_table(blocks, index)
        elif EVIDENCE_LABEL.search(step.text):
            goes_on = False  # a criterion has one command, so this one is complete
        else:
            goes_on = block.depth >= blocks[start].depth and _may_follow(role, stage, first_role, is_whole)
        if index > start and not goes_on:
            break

        if role:
            step = block
            is_whole = False
            run.steps += 1
        if role in (Role.GIVEN, Role.WHEN, Role.THEN):
            stage = role
        if stage is not Role.THEN and dialect.inner_then.search(block.text):
            is_whole = True

        # A bullet with its own Then is a criterion as it stands, and takes in none of the bullets around it.
        has_then = stage is Role.THEN or (is_whole and step.kind is Kind.LINE)
        adds_to_then = run.scenario_end == index > start and role in (None, Role.AND, Role.EXAMPLES)
        run.end = index + 1
        if has_then or adds_to_then:
            run.scenario_end = run.end
    return run


def _role(block: Block, dialect: _Dialect) -> Role | None:
    if block.kind not in (Kind.LINE, Kind.ENTRY, Kind.HEADING) or is_scenario_title(block.text):
        return None
    return dialect.roles.get(_keyword(block.text))


def _may_follow(role: Role, stage: Role | None, first_role: Role | None, is_whole: bool) -> bool:
    """Whether a step goes on with a scenario, and does not start the next."""
    if role is Role.GIVEN:
        return stage is Role.GIVEN and not is_whole
    if role is Role.WHEN:
        # After a Then, it relies on the scenario's Given if there is one.
        return not is_whole and (stage is not Role.THEN or first_role is Role.GIVEN)
    return True


def _has_table(blocks: list[Block], index: int) -> bool:
    """Whether a block is followed by a table, or holds one."""
    following = blocks[index + 1 : index + 2]
    return "|" in blocks[index].text or any(each.kind is Kind.TABLE or each.text.startswith("|") for each in following)


def _belongs_to(step: Block, block: Block) -> bool:
    """Whether a block without a keyword is more of a step: its next line, its list, its table or its code."""
    if block.kind in (Kind.TABLE, Kind.CODE):
        return block.kind is Kind.CODE or _is_open(step) or "<" in step.text or block.depth > step.depth
    if is_scenario_title(block.text) or split_title(block.text)[0] or FEATURE.match(block.text):
        return False
    if block.kind is Kind.LINE:
        return block.continues or block.text.startswith("|") or step.kind is Kind.HEADING
    if block.kind is Kind.ENTRY:
        is_nested = block.depth > step.depth and not CHECKBOX.match(block.text)
        return is_nested or (step.kind is not Kind.ENTRY and _is_open(step))
    return False


def _is_open(step: Block) -> bool:
    """Whether a step leaves its content to what follows."""
    return step.kind is Kind.HEADING or step.text.endswith(COLONS) or bool(KEYWORD.fullmatch(step.text.rstrip("*_:")))


def _text_of(steps: list[Block]) -> str:
    """Returns the steps on one line."""
    parts = []
    previous = ""
    for step in steps:
        if step.kind in (Kind.CODE, Kind.OTHER):
            continue
        checkbox = CHECKBOX.match(step.text)
        text = step.text[checkbox.end() :] if checkbox else step.text
        is_wrapped = step.continues and (text[:1].islower() or not KEYWORD.match(text))
        parts += [" " if previous and is_wrapped else separator_after(previous), text]
        previous = text
    return "".join(parts)
