"""Lays a change out for a reviewer, whose prompt may have room for only the start of it."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import trio

from sequantd.git import git_crypt
from sequantd.git.change import Change
from sequantd.git.file_types import GENERATED, matching
from sequantd.git.worktree import PLAIN_DIFF, Worktree

MAX_LISTED_FILES = 100
FILE_HEADER = b"diff --git "
# One file of `--numstat -z`. A renamed one has an empty path, and then its old and its new path.
NUMSTAT = re.compile(rb"([\d-]+)\t([\d-]+)\t(?:\0([^\0]*)\0)?([^\0]+)\0")


class FilePatch(NamedTuple):
    """The change to one file."""

    path: str
    counts: str  # of the lines added and deleted
    patch: str
    old_path: str


async def review_diff(worktree: Worktree, base: str, head: str, change: Change) -> str:
    """Return a list of the changed files, and then their patches, except those of files that a tool generates.

    Source comes first. Within each kind, small patches come before large ones, which are more often data.
    """
    command = ("diff-tree", "-r", "-M", "--numstat", "-z", "-p", *PLAIN_DIFF, base, head)
    output = await worktree.git.output_bytes(worktree.path, *command)
    files = await trio.to_thread.run_sync(lambda: list(_file_patches(output)))
    encrypted = await git_crypt.encrypted(worktree, [file.path for file in files])
    files = [await _decrypted(worktree, file, base, head) if file.path in encrypted else file for file in files]
    return await trio.to_thread.run_sync(_laid_out, files, change)


def _laid_out(files: list[FilePatch], change: Change) -> str:
    rank = {path: number for number, paths in enumerate(change.in_reading_order) for path in paths}
    files.sort(key=lambda file: (rank.get(file.path, 0), len(file.patch)))
    generated = set(matching([file.path for file in files], GENERATED))

    lines = []
    for file in files[:MAX_LISTED_FILES]:
        counts = "not shown" if file.path in generated else file.counts
        lines.append(f" {file.path!r} | {counts}")
    if len(files) > MAX_LISTED_FILES:
        lines.append(f" and {len(files) - MAX_LISTED_FILES} more")
    patches = "".join(file.patch for file in files if file.path not in generated)
    return "\n".join([*lines, "", patches]).rstrip()


async def _decrypted(worktree: Worktree, file: FilePatch, base: str, head: str) -> FilePatch:
    """Return the change to a file of git-crypt's as the worktree has it, where git sees only a binary file."""
    hunks = await git_crypt.decrypted_hunks(worktree, f"{base}:{file.old_path}", f"{head}:{file.path}")
    if not hunks:
        return file
    header, _, _ = file.patch.partition("\n")
    return file._replace(counts="encrypted in the repository: do not quote it", patch=f"{header}\n{hunks}")


def _file_patches(output: bytes) -> Iterator[FilePatch]:
    listing, _, patch = output.partition(b"\0\0")
    # git gives the patches in the order of the list. A file that became a link has two, with the same header.
    by_header: dict[bytes, bytes] = {}
    for text in _split_at_headers(patch):
        header = text[: text.index(b"\n")]
        by_header[header] = by_header.get(header, b"") + text
    for (added, deleted, old_path, path), text in zip(
        NUMSTAT.findall(listing + b"\0"), by_header.values(), strict=True
    ):
        counts = "binary" if added == b"-" else f"+{int(added)} -{int(deleted)}"
        yield FilePatch(os.fsdecode(path), counts, text.decode(errors="replace"), os.fsdecode(old_path or path))


def _split_at_headers(patch: bytes) -> Iterator[bytes]:
    """Yield each file's patch. A regular expression would hold the interpreter's lock for seconds on a large one."""
    start = 0
    while start < len(patch):
        end = patch.find(b"\n" + FILE_HEADER, start) + 1
        if end == 0:
            end = len(patch)
        yield patch[start:end]
        start = end
