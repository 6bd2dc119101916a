"""Questions about commits, by SHA. Each opens the repository anew: dulwich's `Repo` is not thread-safe."""

import os
import posixpath
import stat
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import trio
from dulwich.diff_tree import tree_changes
from dulwich.errors import NotTreeError
from dulwich.graph import find_merge_base
from dulwich.object_store import tree_lookup_path
from dulwich.objects import S_ISGITLINK, Commit, ObjectID, Tree, format_timezone
from dulwich.repo import Repo, UnsupportedExtension

from sequantd.errors import StepError

T = TypeVar("T")
MAX_LINKS = 5


@dataclass(frozen=True)
class CommitInfo:
    tree: str
    parents: list[str]
    author: str
    date: str
    message: str
    signed: bool


class History:
    def __init__(self, common_dir: Path, fetch: Callable[[str], Awaitable[bytes]]) -> None:
        """`fetch` gets a file's content that a partial clone lacks."""
        self._common_dir, self._fetch = common_dir, fetch

    async def _ask(self, question: Callable[[Repo], T]) -> T:
        def answer() -> T:
            with Repo(self._common_dir, bare=True) as repo:
                return question(repo)

        try:
            return await trio.to_thread.run_sync(answer)
        except UnsupportedExtension as error:
            message = f"The repository uses a git extension that sequantd cannot read: {error.extension}."
            raise StepError("environment", message, "Enqueue it from a fresh clone") from error

    async def merge_base(self, one: str, other: str) -> str | None:
        found = await self._ask(lambda repo: find_merge_base(repo, [_id(one), _id(other)]))
        return found[0].decode() if found else None

    async def has(self, commit: str) -> bool:
        return await self._ask(lambda repo: _id(commit) in repo.object_store)

    async def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or (await self.has(ancestor) and await self.merge_base(commit, ancestor) == ancestor)

    async def has_merges(self, head: str, base: str) -> bool:
        def question(repo: Repo) -> bool:
            return any(len(entry.commit.parents) > 1 for entry in repo.get_walker([_id(head)], [_id(base)]))

        return await self._ask(question)

    async def commit(self, sha: str) -> CommitInfo:
        found = await self._ask(lambda repo: repo[_id(sha)])
        assert isinstance(found, Commit)
        encoding = (found.encoding or b"utf-8").decode()
        return CommitInfo(
            found.tree.decode(),
            [parent.decode() for parent in found.parents],
            found.author.decode(encoding, "replace"),
            f"@{found.author_time} {format_timezone(found.author_timezone).decode()}",
            found.message.decode(encoding, "replace"),
            bool(found.gpgsig),
        )

    async def names(self, commit: str, directory: str) -> list[str]:
        def question(repo: Repo) -> list[str]:
            try:
                tree = repo[tree_lookup_path(repo.__getitem__, _tree(repo, commit), directory.encode())[1]]
            except (KeyError, NotTreeError):
                return []
            return [name.decode(errors="replace") for name in tree] if isinstance(tree, Tree) else []

        return await self._ask(question)

    async def tree(self, commit: str) -> str:
        return (await self._ask(lambda repo: _tree(repo, commit))).decode()

    async def changed_paths(self, old: str, new: str, *, deleted_too: bool = True) -> list[str]:
        def question(repo: Repo) -> list[str]:
            changes = tree_changes(repo.object_store, _tree(repo, old), _tree(repo, new))
            entries = (change.new or (change.old if deleted_too else None) for change in changes)
            return sorted({os.fsdecode(entry.path) for entry in entries if entry})

        return await self._ask(question)

    async def introduced(self, commit: str) -> list[tuple[str, str]]:
        """The path and the blob of each file that differs from what every parent has there."""

        def question(repo: Repo) -> list[tuple[str, str]]:
            found = repo[_id(commit)]
            assert isinstance(found, Commit)
            parents = [_tree(repo, parent.decode()) for parent in found.parents]
            changes = (tree_changes(repo.object_store, parent, found.tree) for parent in [*parents] or (None,))
            new = set.intersection(*({change.new for change in each if change.new} for each in changes))
            return sorted((os.fsdecode(each.path), each.sha.decode()) for each in new if not S_ISGITLINK(each.mode))

        return await self._ask(question)

    async def content(self, blob: str) -> bytes:
        return (
            await self._ask(lambda repo: repo[_id(blob)].as_raw_string())
            if await self.has(blob)
            else await self._fetch(blob)
        )

    async def file(self, commit: str, path: str) -> tuple[str, str] | None:
        """A file's own path and its text, following symbolic links that stay inside the commit."""

        def question(repo: Repo) -> tuple[int, str, bytes | None] | None:
            try:
                mode, sha = tree_lookup_path(repo.__getitem__, _tree(repo, commit), os.fsencode(path))
            except (KeyError, NotTreeError, ValueError):
                return None
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                return None
            return mode, sha.decode(), repo[sha].as_raw_string() if sha in repo.object_store else None

        for _ in range(MAX_LINKS):
            if (found := await self._ask(question)) is None:
                break
            mode, sha, data = found
            text = (await self._fetch(sha) if data is None else data).decode("utf-8-sig", errors="replace")
            if not stat.S_ISLNK(mode):
                return path, text
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
        return None


def _id(sha: str) -> ObjectID:
    return ObjectID(sha.encode())


def _tree(repo: Repo, sha: str) -> ObjectID:
    commit = repo[_id(sha)]
    assert isinstance(commit, Commit)
    return ObjectID(commit.tree)
