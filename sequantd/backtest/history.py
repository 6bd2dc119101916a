"""Says which real changes can be replayed, and from which commit.

The evidence benchmark picks its commits with `why_unsuitable` too.
"""

from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path

from dulwich.objects import Commit, ObjectID
from dulwich.repo import Repo

from sequantd.git.change import Change


def why_unsuitable(change: Change) -> str | None:
    """Return why a change cannot be replayed, or None if it can."""
    if not change.tests:
        return "changes no test"
    if not change.sources:
        return "changes no source"
    return None


def commit_before(git_dir: Path, merged: str, subjects: Iterable[str], others: Container[str]) -> str | None:
    """Return the base's last commit without any of a pull request, or None if the clone has none.

    `merged` is the last commit that it put on the base, and `subjects` are those of its own commits. `others` are the
    commits with which other pull requests were merged.

    A merge or a squash adds one commit to the base. A rebase adds several, which have new ids and the old subjects.
    This blocks, so the daemon calls it in a thread.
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
