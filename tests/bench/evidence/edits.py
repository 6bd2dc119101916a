"""Changes to a text, which the derivations for every language are made of."""

from typing import NamedTuple


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


class Definition(NamedTuple):
    """Where a test or a function is in its file."""

    name: str
    start: int
    end: int


class Mutation(NamedTuple):
    """A small bug that could be put into a source file."""

    kind: str
    edit: Edit
    hint: str  # a test that holds this text may notice it


def edited(text, edits):
    """Return the text with the edits made. An edit that lies inside another is left out."""
    parts = []
    position = 0
    for edit in sorted(edits, key=lambda each: (each.start, -each.end)):
        if edit.start >= position:
            parts += [text[position : edit.start], edit.text]
            position = edit.end
    return "".join(parts) + text[position:]


def changed_definitions(language, old, new):
    """Return the definitions in the new text that the old text does not have, word for word."""
    before = {(each.name, old[each.start : each.end]) for each in language.definitions(old)}
    return [each for each in language.definitions(new) if (each.name, new[each.start : each.end]) not in before]


def is_inside(position, definitions):
    return any(each.start <= position < each.end for each in definitions)
