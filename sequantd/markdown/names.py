"""Recognises the names of sections, and other set phrases, in any of the languages and however they are decorated."""

import re
import unicodedata
from collections.abc import Callable

from sequantd.markdown.languages import LANGUAGES, UNSPACED, Language

LONGEST_NAME = 200
ACCENT = re.compile("[\u0300-\u036f]")
EMOJI_CODE = re.compile(r":\w{1,40}:")
NOT_LETTERS = re.compile(r"[\W\d_]+")
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
# "List of" or "checklist of", after a name in Japanese or Chinese.
LIST_SUFFIX = re.compile(r"の?(?:チェックリスト|リスト|一覧|检查清单|檢查清單|清单|清單|列表)$")
# Numbering that is made of letters, once its punctuation has gone.
LETTER_NUMBER = re.compile(r"\A(?:[一二三四五六七八九十]{1,3}|[ivx]{1,4}) ")
EVIDENCE_LABEL = re.compile(r"[*_]{0,2}\bevidence[*_]{0,2}[:\uff1a][*_]{0,2}", re.I)


def plain_name(text: str) -> str:
    """Returns the words that a text starts with, in lower case, without accents, numbers, emoji or markup."""
    text = unicodedata.normalize("NFKD", EMOJI_CODE.sub(" ", text[:LONGEST_NAME])).casefold()
    text = unicodedata.normalize("NFC", ACCENT.sub("", text)).replace("\u0131", "i")
    return LETTER_NUMBER.sub("", NOT_LETTERS.sub(" ", text).strip())


class Names:
    """One list of words from every language. Its methods take a text's `plain_name`, except for `match`."""

    def __init__(self, words_of: Callable[[Language], str], *, abbreviations: tuple[str, ...] = ()) -> None:
        words = [word for language in LANGUAGES.values() for word in words_of(language).split("|")]
        # A space at a word's end is kept: it says that the word may not go on.
        self._starts = tuple(plain_name(word) + word[len(word.rstrip()) :] for word in words)
        self._starts += tuple(start.replace(" ", "") for start in self._starts if "가" <= start[0] <= "힣")
        self._whole = {*self._starts, *abbreviations}

    def is_all_of(self, name: str) -> bool:
        """Whether the name is one of the words, but for its ending."""
        if name in self._whole:
            return True
        return self.starts(name) and any(
            name.startswith(start) and " " not in name[len(start) :] and len(name) <= len(start) + 5
            for start in self._starts
            if not UNSPACED_CHARACTER.match(start[-1])
        )

    def is_exactly(self, name: str) -> bool:
        return name in self._whole

    def starts(self, name: str) -> bool:
        return name in self._whole or name.startswith(self._starts)

    def occurs_in(self, name: str) -> bool:
        """Whether a word of the name starts with one of the words."""
        spaced = f" {name} "
        return any(
            f" {start}" in spaced or (start in name and UNSPACED_CHARACTER.match(start)) for start in self._starts
        )

    def match(self, heading: str) -> bool:
        """Whether a heading, as it was written, names this kind of section."""
        name = plain_name(heading)
        if UNSPACED_CHARACTER.match(name):
            # Here a name that goes on is a sentence. One that is not known may have the English name after it.
            first, _, rest = name.partition(" ")
            return LIST_SUFFIX.sub("", first) in self._whole or (rest.isascii() and self.starts(rest))
        return self.starts(name)


CRITERIA_HEADING = Names(
    lambda language: f"{language.criteria}|{language.done}", abbreviations=("ac", "acs", "dod", "acceptance")
)
DONE_HEADING = Names(lambda language: language.done, abbreviations=("dod",))
NON_GOALS_HEADING = Names(lambda language: language.non_goals)
NOTES = Names(lambda language: language.notes)
OTHER_SECTION = Names(lambda language: language.other_section)
GROUP = Names(lambda language: language.group)
BUG_REPORT = Names(lambda language: language.bug_report)
SCENARIO = Names(lambda language: language.scenario)
LEAD_IN = Names(lambda language: language.lead_in)
ROUTINE = Names(lambda language: language.routine)
BLANK = Names(lambda language: language.blank)


def is_excluded(heading: str) -> bool:
    """Whether a heading opens a part that holds no criteria, even if it is within their section."""
    return NON_GOALS_HEADING.match(heading) or NOTES.is_exactly(plain_name(heading))


def is_section_name(line: str) -> bool:
    """Whether a line is the name of a known section, and nothing else."""
    if not 2 <= len(line) <= 80 or not line.rstrip(" *_:\uff1a】)\uff09")[-1:].isalpha():
        return False
    name = plain_name(line)
    return CRITERIA_HEADING.is_all_of(name) or NON_GOALS_HEADING.is_all_of(name) or NOTES.is_exactly(name)


def is_blank(text: str) -> bool:
    """Whether a text only says that there is no answer, as `_No response_` does in an issue form."""
    if len(text) > 20 or any(character.isdigit() or character == "`" for character in text):
        return False
    return not text.strip(" .…") or BLANK.is_exactly(plain_name(text))
