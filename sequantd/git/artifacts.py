"""Finds what does not belong in a commit: large files, floods of files, and installed dependencies."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from sequantd.git import file_types
from sequantd.model.artifacts import MEGABYTE, Artifact
from sequantd.model.options import CommitLimits


@dataclass(frozen=True)
class Change:
    """What a commit does, or is about to do."""

    sizes: Mapping[bytes, int]  # of each file that it adds or alters, except those that LFS stores
    before: Collection[bytes]  # every path that its parents and the base have
    deleted: Collection[bytes]


def find_artifacts(change: Change, limits: CommitLimits) -> dict[Artifact, set[bytes]]:
    """Return each artifact, with the paths that make it up."""
    allowed = set(file_types.matching(map(os.fsdecode, change.sizes), limits.allow))
    sizes = {path: size for path, size in change.sizes.items() if os.fsdecode(path) not in allowed}
    new = {path for path in sizes if path not in change.before}
    found: dict[Artifact, set[bytes]] = {}

    for directory, paths in _dependency_directories(new, change.before).items():
        found[Artifact("dependencies", os.fsdecode(directory) + "/", files=len(paths))] = paths
    installed = {path for paths in found.values() for path in paths}

    for path in sorted(sizes.keys() - installed):
        if sizes[path] > limits.max_file_mb * MEGABYTE:
            found[Artifact("large", os.fsdecode(path), size=sizes[path])] = {path}

    added = new - installed
    if _count_without_moves(added, change.deleted) > limits.max_files:
        groups = _by_top_directory(added)
        for directory in sorted(groups, key=lambda name: (-len(groups[name]), name)):
            found[Artifact("many", os.fsdecode(directory) + "/", files=len(groups[directory]))] = groups[directory]
    return found


def _dependency_directories(new: set[bytes], before: Collection[bytes]) -> dict[bytes, set[bytes]]:
    """Return the new files in each directory of dependencies. One that the project already tracks is left out."""
    markers = {os.fsencode(name) for name in file_types.DEPENDENCY_MARKERS}
    marked = {posixpath.dirname(path) for path in new if posixpath.basename(path) in markers}
    names = {os.fsencode(name) for name in file_types.DEPENDENCY_DIRECTORIES}
    found: dict[bytes, set[bytes]] = defaultdict(set)
    for path in sorted(new):
        for directory in directories_above(path):
            if directory in marked or posixpath.basename(directory) in names:
                found[directory].add(path)
                break
    if not found:
        return {}
    tracked = {directory for path in before for directory in directories_above(path)}
    return {directory: paths for directory, paths in found.items() if directory not in tracked}


def directories_above(path: bytes) -> Iterator[bytes]:
    """Yield the directories that hold a path, outermost first."""
    parts = path.split(b"/")
    for depth in range(1, len(parts)):
        yield b"/".join(parts[:depth])


def _count_without_moves(added: Collection[bytes], deleted: Collection[bytes]) -> int:
    """Count the added files, except those with the name of a deleted one, which were most likely moved."""
    added_names = Counter(map(posixpath.basename, added))
    deleted_names = Counter(map(posixpath.basename, deleted))
    return (added_names - deleted_names).total()


def _by_top_directory(paths: Collection[bytes]) -> dict[bytes, set[bytes]]:
    groups: dict[bytes, set[bytes]] = defaultdict(set)
    for path in paths:
        groups[next(directories_above(path), b".")].add(path)
    return groups
