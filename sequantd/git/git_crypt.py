"""Lets git-crypt work in our worktrees. It looks for its keys in a worktree's own git directory, which has none."""

import os
import shlex
import tempfile
from collections.abc import Collection
from pathlib import Path

from sequantd.git.command import Git
from sequantd.git.worktree import PLAIN_DIFF, Worktree
from sequantd.process.sandbox.git_view import GIT_CRYPT

FILTER = f"filter.{GIT_CRYPT}"  # a filter for a named key has that name after a hyphen


def checkout_config(git: Git) -> list[str]:
    """Return the settings with which `git worktree add` finds the keys, before `link_keys` can have run."""
    if git.target is None:
        return []
    git_dir = shlex.quote(git.target.git_dir).replace("%", "%%")
    return [f"{key}=GIT_DIR={git_dir} {command}" for key, command in git.target.git_drivers if key.startswith(FILTER)]


def link_keys(git: Git, worktree: Path) -> None:
    """Give a new worktree the keys of its clone, if that is unlocked. They go when it is locked."""
    if _is_unlocked(git):
        (git.own_dir(worktree) / GIT_CRYPT).symlink_to(Path("../..", GIT_CRYPT))


async def encrypted(worktree: Worktree, paths: Collection[str]) -> set[str]:
    """Return those of the paths that git-crypt encrypts and can decrypt."""
    if not paths or not _is_unlocked(worktree.git):
        return set()
    names = b"\0".join(map(os.fsencode, paths))
    listing = await worktree.git.output_bytes(worktree.path, "check-attr", "-z", "--stdin", "filter", stdin=names)
    fields = os.fsdecode(listing).split("\0")
    return {path for path, value in zip(fields[0::3], fields[2::3], strict=False) if value.startswith(GIT_CRYPT)}


async def decrypted_hunks(worktree: Worktree, old: str, new: str) -> str:
    """Return the hunks between two versions of an encrypted file, each named as `COMMIT:PATH`. One may be absent."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, "old"), Path(scratch, "new")]
        for file, version in zip(files, (old, new), strict=True):
            done = await worktree.git.run(worktree.path, "cat-file", "--filters", version, check=False)
            file.write_bytes(done.stdout)
        done = await worktree.git.run(worktree.path, "diff", "--no-index", *PLAIN_DIFF, *map(str, files), check=False)
    _, start, hunks = done.stdout.decode(errors="replace").partition("\n@@")
    return start.lstrip() + hunks


def _is_unlocked(git: Git) -> bool:
    return git.target is not None and any(key.startswith(FILTER) for key, _ in git.target.git_drivers)
