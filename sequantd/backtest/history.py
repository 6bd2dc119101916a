"""Finds the real changes in a clone's history that can be replayed. The evidence benchmark uses this too.

It only reads, and it blocks, so the daemon calls it in a thread.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dulwich.objects import Commit, ObjectID
from dulwich.repo import Repo

from sequantd.git.history import paths_between


@dataclass(frozen=True)
class RealChange:
    """What was merged at one time."""

    before: str
    after: str
    paths: list[str]  # those that differ, deleted ones included


def why_unsuitable(tests: Sequence[str], sources: Sequence[str]) -> str | None:
    """Return why a change of these files cannot be replayed, or None if it can."""
    if not tests:
        return "changes no test"
    if not sources:
        return "changes no source"
    return None


def mainline_changes(git_dir: Path, head: str) -> Iterator[RealChange]:
    """Yield what each commit has changed, from `head` back along the first parents."""
    with Repo(git_dir, bare=True) as repo:
        after = head
        while parents := _parents(repo, after):
            yield RealChange(parents[0], after, paths_between(repo, parents[0], after))
            after = parents[0]


def commit_before(git_dir: Path, merged: str, subjects: Iterable[str], others: Container[str]) -> str | None:
    """Return the base's last commit without any of a pull request, or None if the clone has none.

    `merged` is the last commit that it put on the base, and `subjects` are those of its own commits. `others` are the
    commits with which other pull requests were merged.

    A merge or a squash adds one commit to the base. A rebase adds several, which have new ids and the old subjects.
    """
    own = Counter(subject.strip() for subject in subjects)
    with Repo(git_dir, bare=True) as repo:
        parents = _parents(repo, merged)
        if not parents:
            return None
        is_merge = len(parents) > 1 and parents[1] not in others and own[_subject(repo, parents[1])] > 0
        if is_merge or not own[_subject(repo, merged)]:
            return parents[0]

        commit = merged
        while own[_subject(repo, commit)] > 0 and (commit == merged or commit not in others):
            own[_subject(repo, commit)] -= 1
            parents = _parents(repo, commit)
            if not parents:
                return None
            if len(parents) > 1:
                return parents[1]  # the branch took the base in, and the base was then fast-forwarded to it
            commit = parents[0]
        return commit


def _parents(repo: Repo, commit: str) -> list[str]:
    """Return a commit's parents. The oldest commit of a shallow clone has none."""
    return [parent.decode() for parent in repo.get_parents(ObjectID(commit.encode()))]


def _subject(repo: Repo, commit: str) -> str:
    found = repo[ObjectID(commit.encode())]
    assert isinstance(found, Commit)
    message: str = found.message.decode(errors="replace")
    return message.strip().partition("\n")[0].strip()
