"""Searches for secrets in every commit that is about to be pushed. One that a later commit deletes is still there."""

import os
from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import trio

from sequantd.git import file_types
from sequantd.git.history import History
from sequantd.git.worktree import Worktree
from sequantd.secret_patterns import KEY, is_secret_file, kind_of_key

OWN_TOKEN = "one of the daemon's own tokens"
KEY_BODY_CHARACTERS = 300
COMPARED_SIZES = range(16, 1 << 20)  # of the `copy` files whose content is looked for, in bytes


@dataclass(frozen=True)
class SecretScan:
    """Finds secrets that the base does not already hold. A finding says where and what, but never the value."""

    worktree: Worktree
    history: History
    base: str
    tokens: Collection[str]  # the daemon's, which nothing allows
    secrets: Collection[str]  # of the repository's variables and `copy` files
    allowed: tuple[str, ...]  # patterns for the files that may hold anything else

    async def in_commits(self, commits: list[str]) -> AsyncIterator[str]:
        """Yield the findings in the commits' messages and files."""
        seen = set()
        for sha in commits:
            commit = await self.history.commit(sha)
            finding = await self._in_text(commit.message.encode(), allowed=False)
            if finding:
                yield f"the message of {sha[:7]}, {finding}; that commit has to be reworded"
            for path, blob in await self.history.introduced(sha):
                if (path, blob) in seen:
                    continue
                seen.add((path, blob))
                finding = await self.in_file(path, blob)
                if finding:
                    yield f"{path}, {finding} (commit {sha[:7]})"

    async def in_file(self, path: str, blob: str) -> str | None:
        """Return the first finding in one version of a file, in its name or its content."""
        in_base = await self.history.file(self.base, path) is not None
        if not in_base and any(secret in path for secret in [*self.tokens, *self.secrets]):
            return "in its name: the value of a secret"
        copies = await trio.to_thread.run_sync(lambda: self._copies)
        data = await self.history.content(blob)
        allowed = bool(file_types.matching([path], self.allowed))
        if not (allowed or in_base):
            has_name_of_copy = os.fsencode(path) in self.worktree.left_out.copied
            if has_name_of_copy or (data in copies and not await self._base_has_blob(blob)):
                return f"line 1: a copy of {copies.get(data, path)} from your checkout"
            if is_secret_file(path):
                return "line 1: a file whose name says that it is secret"
        return await self._in_text(data, allowed=allowed)

    async def _in_text(self, data: bytes, *, allowed: bool) -> str | None:
        text = data.decode("latin-1")
        for offset, kind, value in await trio.to_thread.run_sync(lambda: sorted(self._candidates(text))):
            if kind == OWN_TOKEN or not (allowed or await self._base_has_text(value)):
                line = text.count("\n", 0, offset) + 1
                return f"line {line}: {kind}"
        return None

    def _candidates(self, text: str) -> Iterator[tuple[int, str, str]]:
        """Yield the offset, the kind and the value of each possible secret."""
        known = dict.fromkeys(self.secrets, "the value of a secret variable") | dict.fromkeys(self.tokens, OWN_TOKEN)
        for secret, kind in known.items():
            value = secret.encode(errors="replace").decode("latin-1")
            offset = text.find(value)
            if offset >= 0:
                yield offset, kind, value
        for match in KEY.finditer(text):
            value = match[0]
            if value in known:
                continue
            if value.startswith("-"):  # every private key has the same first line, so its body stands for it
                following = text[match.end() : match.end() + KEY_BODY_CHARACTERS]
                value = max(following.split(), key=len, default="")
            yield match.start(), f"what looks like {kind_of_key(match)}", value

    @cached_property
    def _copies(self) -> dict[bytes, str]:
        """The names of the `copy` files, by their content."""
        copies = {}
        for name in map(os.fsdecode, self.worktree.left_out.copied):
            path = self.worktree.path / name
            if path.is_file() and not path.is_symlink() and path.stat().st_size in COMPARED_SIZES:
                copies[path.read_bytes()] = name
        return copies

    async def _base_has_text(self, value: str) -> bool:
        pattern = max(value.splitlines(), key=len).encode("latin-1")
        command = ("grep", "-qF", "-f", "-", self.base)
        done = await self.worktree.git.run(self.worktree.path, *command, stdin=pattern, check=False)
        return done.returncode == 0

    async def _base_has_blob(self, blob: str) -> bool:
        return blob in await self.worktree.git.output(self.worktree.path, "ls-tree", "-r", self.base)
