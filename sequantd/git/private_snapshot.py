"""Describes a private git directory by its refs, its stash and its index, so that two moments can be compared."""

import os
import re
from dataclasses import dataclass

from sequantd.process.sandbox.git_view import Contents
from sequantd.text import one_line

OBJECT_ID = "[0-9a-f]{40,64}"
# Prints a snapshot from inside a sandbox. A line with no value says that there is no such thing.
LIST = r"""echo "head $(git rev-parse -q --verify HEAD)"
printf 'on %s\n' "$(git symbolic-ref -q HEAD)"
echo "merging $(git rev-parse -q --verify MERGE_HEAD)"
git for-each-ref --format='branch %(objectname) %(refname)' refs/heads
git stash list --no-show-signature --no-color --format='stash %H %gs'
printf '\0'
exec git ls-files --stage -z"""


@dataclass(frozen=True)
class GitSnapshot:
    """What a private git directory holds."""

    head: str | None  # None on a branch that has no commit yet
    current_branch: str | None
    merging: str | None
    branches: dict[str, str]
    stash: list[tuple[str, str]]  # each entry's commit and message, oldest first
    index: bytes

    @classmethod
    def of_new(cls, contents: Contents, *, merging: str | None, index: bytes) -> "GitSnapshot":
        """Return the snapshot of a directory that has just been written with these contents.

        It equals what `LIST` would print there, and needs no sandbox, since nobody else has written to it yet.
        """
        branches = {}
        for name, value in contents.refs.items():
            commit = contents.commit_of(value)
            if commit and name.startswith(b"refs/heads/"):
                branches[os.fsdecode(name)] = commit.decode()
        head = contents.commit_of(contents.head)
        current_branch = None
        if contents.head.startswith(b"ref: "):
            current_branch = os.fsdecode(contents.head.removeprefix(b"ref: "))
        return cls(head.decode() if head else None, current_branch, merging, branches, list(contents.stash), index)

    @classmethod
    def parse(cls, output: bytes) -> "GitSnapshot":
        """Parse the output of `LIST`, or of `encode`."""
        header, _, index = output.partition(b"\0")
        text = os.fsdecode(header)

        def first(pattern: str) -> str | None:
            found = re.search(f"^{pattern}$", text, re.M)
            if found is None:
                return None
            return found[1]

        branches = re.findall(f"^branch ({OBJECT_ID}) (.*)$", text, re.M)
        stash = re.findall(f"^stash ({OBJECT_ID}) (.*)$", header.decode(errors="replace"), re.M)
        return cls(
            head=first(f"head ({OBJECT_ID})"),
            current_branch=first("on (.+)"),
            merging=first(f"merging ({OBJECT_ID})"),
            branches={name: commit for commit, name in branches},
            stash=[(commit, one_line(message)) for commit, message in reversed(stash)],
            index=index,
        )

    def encode(self) -> bytes:
        """Return the snapshot as `LIST` prints it."""
        lines = [f"head {self.head or ''}", f"on {self.current_branch or ''}", f"merging {self.merging or ''}"]
        lines += [f"branch {commit} {name}" for name, commit in self.branches.items()]
        refs = "".join(f"{line}\n" for line in lines)
        stash = "".join(f"stash {commit} {message}\n" for commit, message in reversed(self.stash))
        return os.fsencode(refs) + stash.encode() + b"\0" + self.index

    @property
    def commits(self) -> set[str]:
        """Every commit that it names."""
        named = {self.head, self.merging}
        named.update(self.branches.values())
        named.update(commit for commit, _ in self.stash)
        return {commit for commit in named if commit}
