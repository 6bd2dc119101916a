"""Tells what may be missing from the criteria: text that asks for something, and lists that ask for nothing special."""

import re

from sequantd.markdown.blocks import COLONS, Block, Kind, count_words
from sequantd.markdown.names import LEAD_IN, ROUTINE, is_blank, plain_name

LONGEST_LEAD_IN = 20  # words
SENTENCE_BREAK = re.compile(r"[.!?] +[^\sa-z]|。.")
REFERENCE = re.compile(r"#\d+|@\w")
# A path, an option or a name from the code, such as `tests/test_export.py`, `--json` or `read_rows`.
NAME_FROM_CODE = re.compile(r"`[^`]{0,80}(?:[/_(]|--)|\w_\w|\w\(\)")


def is_substantive(block: Block, *, introduces: bool) -> bool:
    """Whether a block that became no criterion may ask for something. It `introduces` if criteria come next."""
    text = block.text.strip()
    if is_blank(text):
        return False
    if block.kind is not Kind.LINE:
        return True
    words = count_words(text)
    if words < 3 or (words <= 6 and REFERENCE.search(text)):  # "Thanks!", or "Depends on #5"
        return "![" in text or "<img" in text
    if not introduces or words > LONGEST_LEAD_IN or SENTENCE_BREAK.search(text):
        return True
    return not (text.rstrip("*_").endswith(COLONS) or LEAD_IN.occurs_in(plain_name(text)))


def is_signature(block: Block) -> bool:
    """Whether a last line under a rule is too slight to ask for anything, as "Sent from my phone" is."""
    return count_words(block.text) <= 8 and not block.text.rstrip().endswith((".", "。"))


def is_stock_list(texts: list[str], *, is_definition_of_done: bool) -> bool:
    """Whether a list would fit any issue, as "Tests pass, the code is reviewed" does.

    A Definition of Done is usually such a list, so it gets the benefit of the doubt: its items may be longer, and one
    in five may be in words that are not known here.
    """
    longest = 20 if is_definition_of_done else 4
    allowed = len(texts) // 5 if is_definition_of_done else 0
    for text in texts:
        if count_words(text) > longest or NAME_FROM_CODE.search(text) or not ROUTINE.occurs_in(plain_name(text)):
            allowed -= 1
            if allowed < 0:
                return False
    return True
