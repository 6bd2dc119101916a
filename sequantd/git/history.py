"""Answers questions about commits, by SHA, with dulwich."""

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
    """What a commit holds, as far as it takes to recreate it."""

    tree: str
    parents: list[str]
    author: str
    date: str
    message: str
    signed: bool


class History:
    """A clone's commits. Each question opens the repository anew, since dulwich's `Repo` is not thread-safe."""

    def __init__(self, common_dir: Path, fetch: Callable[[str], Awaitable[bytes]]) -> None:
        """`fetch` gets a file's content that a partial clone lacks."""
        self._common_dir = common_dir
        self._fetch = fetch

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
        if not found:
            return None
        return found[0].decode()

    async def has(self, commit: str) -> bool:
        return await self._ask(lambda repo: _id(commit) in repo.object_store)

    async def contains(self, commit: str, ancestor: str) -> bool:
        """Return whether `ancestor` is the commit itself, or in its history."""
        if commit == ancestor:
            return True
        return await self.has(ancestor) and await self.merge_base(commit, ancestor) == ancestor

    async def has_merges(self, head: str, base: str) -> bool:
        """Return whether any of the commits after `base` is a merge."""

        def question(repo: Repo) -> bool:
            return any(len(entry.commit.parents) > 1 for entry in repo.get_walker([_id(head)], [_id(base)]))

        return await self._ask(question)

    async def commit(self, sha: str) -> CommitInfo:
        found = await self._ask(lambda repo: repo[_id(sha)])
        assert isinstance(found, Commit)
        encoding = (found.encoding or b"utf-8").decode()
        return CommitInfo(
            tree=found.tree.decode(),
            parents=[parent.decode() for parent in found.parents],
            author=found.author.decode(encoding, "replace"),
            date=f"@{found.author_time} {format_timezone(found.author_timezone).decode()}",
            message=found.message.decode(encoding, "replace"),
            signed=bool(found.gpgsig),
        )

    async def names(self, commit: str, directory: str) -> list[str]:
        """Return the names in one directory of a commit."""

        def question(repo: Repo) -> list[str]:
            try:
                _, sha = tree_lookup_path(repo.__getitem__, _tree(repo, commit), directory.encode())
                tree = repo[sha]
            except (KeyError, NotTreeError):
                return []
            if not isinstance(tree, Tree):
                return []
            return [name.decode(errors="replace") for name in tree]

        return await self._ask(question)

    async def paths(self, commit: str) -> list[str]:
        """Return the path of each file and symbolic link of a commit, in no order."""

        def question(repo: Repo) -> list[str]:
            paths = []
            waiting = [(b"", _tree(repo, commit))]
            while waiting:
                directory, sha = waiting.pop()
                try:
                    tree = repo[sha]
                except KeyError:  # a partial clone may lack what it has not checked out
                    continue
                assert isinstance(tree, Tree)
                for name, mode, child in tree.iteritems():
                    if stat.S_ISDIR(mode):
                        waiting.append((directory + name + b"/", child))
                    elif not S_ISGITLINK(mode):
                        paths.append(os.fsdecode(directory + name))
            return paths

        return await self._ask(question)

    async def tree(self, commit: str) -> str:
        return (await self._ask(lambda repo: _tree(repo, commit))).decode()

    async def changed_paths(self, old: str, new: str, *, deleted_too: bool = True) -> list[str]:
        return await self._ask(lambda repo: paths_between(repo, old, new, deleted_too=deleted_too))

    async def introduced(self, commit: str) -> list[tuple[str, str]]:
        """Return the path and the blob of each file that differs from what every parent has there."""

        def question(repo: Repo) -> list[tuple[str, str]]:
            found = repo[_id(commit)]
            assert isinstance(found, Commit)
            parent_trees: list[ObjectID | None] = [_tree(repo, parent.decode()) for parent in found.parents]
            if not parent_trees:
                parent_trees = [None]  # a root commit introduces all of its files
            by_parent = []
            for parent_tree in parent_trees:
                changes = tree_changes(repo.object_store, parent_tree, found.tree)
                by_parent.append({change.new for change in changes if change.new})
            new = set.intersection(*by_parent)
            return sorted((os.fsdecode(each.path), each.sha.decode()) for each in new if not S_ISGITLINK(each.mode))

        return await self._ask(question)

    async def content(self, blob: str) -> bytes:
        """Return a blob's bytes, which a partial clone may have to fetch."""
        if await self.has(blob):
            return await self._ask(lambda repo: repo[_id(blob)].as_raw_string())
        return await self._fetch(blob)

    async def has_file(self, commit: str, path: str) -> bool:
        """Return whether a commit has a file or a symbolic link there, without reading it."""
        found = await self._entry(commit, path)
        return found is not None and (stat.S_ISREG(found[0]) or stat.S_ISLNK(found[0]))

    async def regular_file(self, commit: str, path: str) -> bytes | None:
        """Return a file's bytes, or None if the commit has no regular file there."""
        found = await self._entry(commit, path)
        if found is None or not stat.S_ISREG(found[0]):
            return None
        return await self.content(found[1].decode())

    async def file(self, commit: str, path: str) -> tuple[str, str] | None:
        """Return a file's own path and its text, following symbolic links that stay inside the commit."""
        for _ in range(MAX_LINKS):
            found = await self._entry(commit, path)
            if found is None:
                return None
            mode, blob = found
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                return None
            data = await self.content(blob.decode())
            text = data.decode("utf-8-sig", errors="replace")
            if stat.S_ISREG(mode):
                return path, text
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
        return None

    async def _entry(self, commit: str, path: str) -> tuple[int, ObjectID] | None:
        """Return the mode and the object of a path in a commit."""

        def question(repo: Repo) -> tuple[int, ObjectID] | None:
            try:
                return tree_lookup_path(repo.__getitem__, _tree(repo, commit), os.fsencode(path))
            except (KeyError, NotTreeError, ValueError):
                return None

        return await self._ask(question)


def paths_between(repo: Repo, old: str, new: str, *, deleted_too: bool = True) -> list[str]:
    """Return the paths that differ between two commits, in order."""
    paths = set()
    for change in tree_changes(repo.object_store, _tree(repo, old), _tree(repo, new)):
        if change.new:
            paths.add(os.fsdecode(change.new.path))
        elif change.old and deleted_too:
            paths.add(os.fsdecode(change.old.path))
    return sorted(paths)


def _id(sha: str) -> ObjectID:
    return ObjectID(sha.encode())


def _tree(repo: Repo, sha: str) -> ObjectID:
    commit = repo[_id(sha)]
    assert isinstance(commit, Commit)
    return ObjectID(commit.tree)
