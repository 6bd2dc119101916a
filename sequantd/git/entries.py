"""Parses and writes the entries of a tree or of the index, in the formats of git's plumbing commands."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

REGULAR = b"100644"
EXECUTABLE = b"100755"
GITLINK = b"160000"  # the mode of a submodule


class Entry(NamedTuple):
    """What a tree or the index has at one path."""

    mode: bytes
    object_id: bytes
    stage: bytes = b"0"  # 1 to 3 for the sides of a conflict


Tree = dict[bytes, Entry]
Index = dict[bytes, list[Entry]]  # a path in conflict has several


def parse_tree(listing: bytes) -> Tree:
    """Parse the output of `git ls-tree -r -z`."""
    tree = {}
    for line in listing.split(b"\0")[:-1]:
        fields, _, path = line.partition(b"\t")
        mode, _kind, object_id = fields.split()
        tree[path] = Entry(mode, object_id)
    return tree


def parse_index(listing: bytes) -> Index:
    """Parse the output of `git ls-files --stage -z`. Raises `ValueError` for any other text."""
    index: Index = {}
    for line in listing.split(b"\0")[:-1]:
        fields, _, path = line.partition(b"\t")
        mode, object_id, stage = fields.split()
        index.setdefault(path, []).append(Entry(mode, object_id, stage))
    return index


def parse_flagged_index(listing: bytes) -> tuple[Index, set[bytes]]:
    """Parse the output of `git ls-files --stage -z -v`. Also return the paths whose edits git is told to overlook."""
    index: Index = {}
    flagged = set()
    for line in listing.split(b"\0")[:-1]:
        fields, _, path = line.partition(b"\t")
        tag, mode, object_id, stage = fields.split()
        index.setdefault(path, []).append(Entry(mode, object_id, stage))
        if tag == b"S" or tag.islower():  # skip-worktree, or assume-unchanged
            flagged.add(path)
    return index, flagged


def is_submodule(index: Index, path: bytes) -> bool:
    return any(entry.mode == GITLINK for entry in index.get(path, ()))


def index_info(changes: Mapping[bytes, Iterable[Entry]], null_id: bytes) -> bytes:
    """Return the input with which `git update-index -z --index-info` gives each path these entries, or none."""
    removals = [b"0 %b\t%b\0" % (null_id, path) for path in changes]
    additions = [b"%b %b %b\t%b\0" % (*entry, path) for path, entries in changes.items() for entry in entries]
    return b"".join(removals + additions)
