"""Splits git's patch into files and numbered lines."""

import codecs
import re
from typing import Literal

import msgspec

from sequantctl.dashboard.text import visible
from sequantd.text import clip

# How much the page is sent. It names every file, and says how many lines are left out.
LINES_OF_A_FILE = 2000
LINES_IN_ALL = 20_000
LINE_CHARACTERS = 2000

FILE_START = re.compile(r"^diff --git ", re.M)
HUNK_START = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
FILE_KINDS = {"120000": "symbolic link", "160000": "submodule", "100755": "executable"}


class Line(msgspec.Struct, array_like=True):
    """A line of a patch, with its number in the old and in the new file."""

    kind: Literal["added", "removed", "context", "hunk"]
    old: int | None
    new: int | None
    text: str


class FileDiff(msgspec.Struct):
    """The change to one file."""

    path: str
    notes: list[str]  # such as "new" or "renamed from a.py"
    added: int
    removed: int
    lines: list[Line]
    lines_left_out: int
    is_partial: bool  # it is binary, or lines are cut or left out


def parse_diff(patch: str) -> list[FileDiff]:
    files = []
    room = LINES_IN_ALL
    for text in FILE_START.split(patch)[1:]:
        file = _parse_file(text, min(room, LINES_OF_A_FILE))
        room -= len(file.lines)
        files.append(file)
    return files


def _parse_file(text: str, room: int) -> FileDiff:
    header, separator, hunks = text.partition("\n@@ ")
    names, *fields = header.partition("\nGIT binary patch\n")[0].split("\n")
    lines = []
    if separator:
        lines = _numbered(f"@@ {hunks}".removesuffix("\n").split("\n"))
    notes = _notes(fields)
    is_binary = "\nGIT binary patch\n" in header
    if is_binary:
        notes.append("binary")
    shown = [Line(line.kind, line.old, line.new, _readable(line.text)) for line in lines[:room]]
    return FileDiff(
        path=_path(names, fields),
        notes=notes,
        added=sum(line.kind == "added" for line in lines),
        removed=sum(line.kind == "removed" for line in lines),
        lines=shown,
        lines_left_out=len(lines) - len(shown),
        is_partial=is_binary or len(lines) > room or any(len(line.text) > LINE_CHARACTERS for line in lines),
    )


def _readable(text: str) -> str:
    if len(text) > LINE_CHARACTERS:
        text = f"{clip(text, LINE_CHARACTERS)} [{len(text):,} characters in all]"
    return visible(text)


def _numbered(texts: list[str]) -> list[Line]:
    lines = []
    old = 0
    new = 0
    for text in texts:
        hunk = HUNK_START.match(text)
        if hunk:
            old = int(hunk[1])
            new = int(hunk[2])
            lines.append(Line("hunk", None, None, text))
        elif text.startswith("\\"):  # No newline at end of file
            lines.append(Line("hunk", None, None, text))
        elif text.startswith("+"):
            lines.append(Line("added", None, new, text[1:]))
            new += 1
        elif text.startswith("-"):
            lines.append(Line("removed", old, None, text[1:]))
            old += 1
        else:
            lines.append(Line("context", old, new, text[1:]))
            old += 1
            new += 1
    return lines


def _path(names: str, fields: list[str]) -> str:
    """Return the file's new path. Unless it was renamed, `names` is that path twice, after `a/` and after `b/`."""
    for field in fields:
        if field.startswith("rename to "):
            return _unquoted(field.removeprefix("rename to "))
    return _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")


def _unquoted(name: str) -> str:
    """Undo the quoting that git gives an unusual name."""
    if name.startswith('"'):
        name = codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
    return visible(name).replace("\n", "␊")


def _notes(fields: list[str]) -> list[str]:
    notes = []
    for field in fields:
        mode = field.rpartition(" ")[2]
        if field.startswith("rename from "):
            notes.append(f"renamed from {_unquoted(field.removeprefix('rename from '))}")
        elif field.startswith("deleted file mode "):
            notes.append("deleted")
        elif field.startswith("new file mode "):
            notes.append(f"new {FILE_KINDS.get(mode, 'file')}")
        elif field.startswith("new mode "):
            notes.append(f"now {FILE_KINDS.get(mode, 'not executable')}")
    return notes
