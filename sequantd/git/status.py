"""Parses what `git status` says of a worktree."""

from dataclasses import dataclass

OPTIONS = ("--porcelain=v2", "-z", "--no-renames", "--branch", "--untracked-files=all", "--ignore-submodules=all")


@dataclass(frozen=True)
class WorktreeStatus:
    """Where a worktree's HEAD is, and what is not committed."""

    head: str
    on_branch: bool
    dirty: bool  # tracked files only
    changed: frozenset[bytes] = frozenset()  # tracked, and not as in HEAD
    untracked: frozenset[bytes] = frozenset()

    def is_clean_at(self, commit: str) -> bool:
        """Return whether the worktree is on its branch, at that commit, with no change to a tracked file."""
        return self.head == commit and self.on_branch and not self.dirty


def parse(output: bytes, branch: bytes) -> tuple[WorktreeStatus, dict[bytes, bytes]]:
    """Return the status, and HEAD's blob for each path whose only change is an unstaged edit of its content."""
    head = ""
    on_branch = False
    changed = set()
    untracked = set()
    edited = {}
    for line in output.split(b"\0"):
        if line.startswith(b"# branch.oid "):
            head = line.removeprefix(b"# branch.oid ").decode()
        elif line == b"# branch.head " + branch:
            on_branch = True
        elif line.startswith(b"1 "):
            _, kind, _, head_mode, _, file_mode, head_blob, _, path = line.split(b" ", 8)
            changed.add(path)
            if kind == b".M" and head_mode == file_mode:
                edited[path] = head_blob
        elif line.startswith(b"u "):  # in conflict
            changed.add(line.split(b" ", 10)[-1])
        elif line.startswith(b"? "):
            untracked.add(line.removeprefix(b"? "))
    return WorktreeStatus(head, on_branch, bool(changed), frozenset(changed), frozenset(untracked)), edited
