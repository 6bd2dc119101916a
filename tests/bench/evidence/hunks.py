"""Takes one hunk out of a change."""

from difflib import SequenceMatcher


def without_each_hunk(language, old, new):
    """Yield the new text with one hunk undone, for each hunk that changes code and leaves the file valid."""
    old_lines = old.splitlines(keepends=True)
    new_lines = new.splitlines(keepends=True)
    whole = language.code_of(new)
    for hunk in SequenceMatcher(None, old_lines, new_lines).get_grouped_opcodes(1):
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        text = "".join([*new_lines[:new_start], *old_lines[old_start:old_end], *new_lines[new_end:]])
        if language.code_of(text) not in (None, whole):
            yield text
