"""Which changes touch the same files."""

import posixpath
from collections.abc import Container, Iterable

from sequantd.model.refs import IssueRef
from sequantd.model.triage import Collision
from sequantd.triage.facts import Work

MAX_FILES = 200  # of one prediction


def as_paths(named: Iterable[str], checkout: str, directories: Container[str]) -> tuple[str, ...]:
    """Return what an agent has named as paths from the repository's root, without what can be no file there.

    `checkout` is where the agent worked, and `directories` are the repository's.
    """
    paths = set()
    for name in named:
        name = name.strip().strip("`")
        path = posixpath.normpath(name.removeprefix(f"{checkout}/"))
        is_outside = path.startswith(("/", "../", "~")) or path in (".", "..")
        is_directory = name.endswith("/") or path in directories
        if path.isprintable() and not (is_outside or is_directory or "*" in path):
            paths.add(path)
    return tuple(sorted(paths)[:MAX_FILES])


def collisions_of(own: Work, others: Iterable[Work], own_pulls: Container[IssueRef]) -> tuple[Collision, ...]:
    """Return each other change that shares a file with this one. An issue does not collide with its own work."""
    found = []
    for other in others:
        shared = own.files & other.files
        if shared and other.ref != own.ref and other.ref not in own_pulls:
            found.append(Collision(other.ref, other.kind, tuple(sorted(shared))))
    return tuple(found)
