"""Searching for secrets in every commit that is about to be pushed: one that a later commit deletes is still there."""

import os
from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import trio

from sequantd.git import file_types
from sequantd.git.history import History
from sequantd.git.worktree import Worktree
from sequantd.secret_patterns import KEY, is_secret_file, kind_of_key

OWN = "one of the daemon's own tokens"


@dataclass(frozen=True)
class SecretScan:
    worktree: Worktree
    history: History
    base: str
    tokens: Collection[str]  # the daemon's, which nothing allows
    secrets: Collection[str]  # of the repository's variables and `copy` files
    allowed: tuple[str, ...]

    async def in_commits(self, commits: list[str]) -> AsyncIterator[str]:
        """Where each is and what it looks like, but never its value. What the base holds too is no news."""
        seen = set()
        for commit in commits:
            async for finding in self._in_text(None, (await self.history.commit(commit)).message.encode()):
                yield f"the message of {commit[:7]}, {finding}; that commit has to be reworded"
            for path, blob in await self.history.introduced(commit):
                if (path, blob) not in seen:
                    seen.add((path, blob))
                    for finding in await self.in_file(path, blob):
                        yield f"{path}, {finding} (commit {commit[:7]})"

    async def in_file(self, path: str, blob: str) -> list[str]:
        """What one version of a file holds, in its content or in its name."""
        if any(secret in path for secret in (*self.tokens, *self.secrets)) and not await self._in_base(path):
            return ["in its name: the value of a secret"]
        copied = await trio.to_thread.run_sync(lambda: self._copied)
        return [finding async for finding in self._in_content(path, await self.history.content(blob), blob, copied)]

    async def _in_base(self, path: str) -> bool:
        return await self.history.file(self.base, path) is not None

    async def _in_content(self, path: str, data: bytes, blob: str, copied: dict[bytes, str]) -> AsyncIterator[str]:
        is_new = not file_types.matching([path], self.allowed) and not await self._in_base(path)
        is_copy = os.fsencode(path) in self.worktree.left_out.copied
        if is_new and (is_copy or (data in copied and not await self._base_has(blob))):
            yield f"line 1: a copy of {copied.get(data, path)} from your checkout"
        elif is_new and is_secret_file(path):
            yield "line 1: a file whose name says that it is secret"
        else:
            async for finding in self._in_text(path, data):
                yield finding

    async def _in_text(self, path: str | None, data: bytes) -> AsyncIterator[str]:
        text, allowed = data.decode("latin-1"), bool(path and file_types.matching([path], self.allowed))
        for at, kind, value in await trio.to_thread.run_sync(lambda: sorted(self._candidates(text))):
            if kind == OWN or not (allowed or await self._base_says(value)):
                yield f"line {text.count(chr(10), 0, at) + 1}: {kind}"
                return

    def _candidates(self, text: str) -> Iterator[tuple[int, str, str]]:
        known = {**dict.fromkeys(self.secrets, "the value of a secret variable"), **dict.fromkeys(self.tokens, OWN)}
        for value, kind in known.items():
            if (at := text.find(value := value.encode(errors="replace").decode("latin-1"))) >= 0:
                yield at, kind, value
        for found in KEY.finditer(text):
            # Every private key starts the same.
            body = max(text[found.end() : found.end() + 300].split(), key=len, default="")
            if found[0] not in known:
                yield found.start(), f"what looks like {kind_of_key(found)}", body if found[0][0] == "-" else found[0]

    @cached_property
    def _copied(self) -> dict[bytes, str]:
        """The names of the `copy` files, by their content."""
        paths = {name: self.worktree.path / name for name in map(os.fsdecode, self.worktree.left_out.copied)}
        files = {name: path for name, path in paths.items() if path.is_file() and not path.is_symlink()}
        return {path.read_bytes(): name for name, path in files.items() if 16 <= path.stat().st_size < 1 << 20}

    async def _base_says(self, value: str) -> bool:
        pattern = max(value.splitlines(), key=len).encode("latin-1")
        return not (
            await self.worktree.git.run(self.worktree.path, "grep", "-qF", "-f", "-", self.base, stdin=pattern, check=False)
        ).returncode

    async def _base_has(self, blob: str) -> bool:
        return blob in await self.worktree.git.output(self.worktree.path, "ls-tree", "-r", self.base)
