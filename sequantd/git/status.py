"""What `git status` says of a worktree."""

from dataclasses import dataclass, field

OPTIONS = ("--porcelain=v2", "-z", "--no-renames", "--branch", "--untracked-files=all", "--ignore-submodules=all")
FIELDS_BEFORE_THE_PATH = {b"1": 8, b"u": 10}


@dataclass(frozen=True)
class WorktreeStatus:
    head: str
    on_branch: bool
    dirty: bool  # tracked files only
    changed: frozenset[bytes] = field(default=frozenset(), compare=False)  # tracked, and not as in HEAD
    untracked: frozenset[bytes] = field(default=frozenset(), compare=False)


def parse(status: bytes, branch: bytes) -> tuple[WorktreeStatus, list[list[bytes]]]:
    """With the fields of each changed file's line."""
    lines = status.split(b"\0")[:-1]
    head = next(line.split()[2] for line in lines if line.startswith(b"# branch.oid "))
    changes = [line.split(b" ", count) for line in lines if (count := FIELDS_BEFORE_THE_PATH.get(line[:1]))]
    changed, untracked = (change[-1] for change in changes), (line[2:] for line in lines if line[:1] == b"?")
    on_branch = b"# branch.head " + branch in lines
    return WorktreeStatus(head.decode(), on_branch, bool(changes), frozenset(changed), frozenset(untracked)), changes
